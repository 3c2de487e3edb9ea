// A caller's allocator gives a call its temporary arrays on a device, and gets them all back.
#include <map>

#include "jobs.hpp"

namespace tests {
namespace {

class CallersAllocator : public OnEachDevice {
 protected:
  hotloop::Options options() {
    hotloop::Options options(GetParam().c_str());
    options.allocator_context = this;
    options.allocate = [](void* self, hl_device on, i64 bytes, void* stream) {
      return static_cast<CallersAllocator*>(self)->allocate(on, bytes, stream);
    };
    options.release = [](void* self, hl_device /*on*/, void* memory, void* stream) {
      auto block = static_cast<CallersAllocator*>(self)->lent.extract(memory);
      ASSERT_FALSE(block.empty());
      EXPECT_EQ(hl_free(&block.mapped(), stream), HL_OK);
    };
    return options;
  }

  std::map<void*, hl_array> lent;
  int requests = 0;
  int refused_request = -1;

 private:
  void* allocate(hl_device on, i64 bytes, void* stream) {
    EXPECT_TRUE(on.kind == device.kind && on.index == device.index);
    if (requests++ == refused_request) return nullptr;
    hl_array block = hotloop::view<std::uint8_t>(nullptr, {bytes}, on);
    EXPECT_EQ(hl_allocate(&block, stream), HL_OK);
    lent[block.data] = block;
    return block.data;
  }
};

TEST_P(CallersAllocator, ServesEachKindOfCallAndMayRefuse) {
  Jobs jobs(3, device);
  int served = 0;
  for (const Jobs::Job& job : jobs.all()) {
    SCOPED_TRACE(job.name);
    requests = 0;
    refused_request = -1;
    ASSERT_EQ(jobs.run(job, options()), HL_OK) << hl_last_error();
    EXPECT_TRUE(jobs.has_answer(job));
    EXPECT_TRUE(lent.empty());
    served += requests > 0 ? 1 : 0;

    const int needed = requests;
    for (refused_request = 0; refused_request < needed; ++refused_request) {
      requests = 0;
      EXPECT_EQ(jobs.run(job, options()), HL_ERROR_MEMORY);
      EXPECT_TRUE(lent.empty());
    }
  }
  // All but the plain copy bring their host arrays to the device.
  EXPECT_EQ(served, std::ssize(jobs.all()) - 1);
}

INSTANTIATE_TEST_SUITE_P(On, CallersAllocator, testing::Values("cuda", "opencl"),
                         [](const auto& device) { return device.param; });

}  // namespace
}  // namespace tests
