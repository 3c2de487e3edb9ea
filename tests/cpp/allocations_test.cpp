// Each allocation of a call fails in turn. Under AddressSanitizer this also shows any leak.
#include "allocations.hpp"

#include <dlfcn.h>

#include <atomic>

#include "jobs.hpp"

namespace tests {
namespace {

std::atomic<int> allowed;  // negative once an allocation has been refused

const void* library_of(const void* code) {
  Dl_info info = {};
  dladdr(code, &info);
  return info.dli_fbase;
}

// Drivers do not survive a failed allocation, so beside one only hotloop's own are counted.
template <bool kOnlyOurs, bool kLasts>
bool refuses(std::size_t /*bytes*/, const void* caller) {
  if (kOnlyOurs && library_of(caller) != library_of(hl_version())) return false;
  const int left = allowed--;
  return kLasts ? left <= 0 : left == 0;
}

class FailedAllocations : public OnEachDevice {
 protected:
  void check_each_job(Refuses scarce) {
    Jobs jobs(3, device);
    hotloop::Options options(GetParam().c_str());
    options.threads = 3;
    int failures = 0;
    for (const i64 limit : {0, 4 << 20}) {  // which makes a GPU work in chunks
      options.memory_limit = limit;
      for (const Jobs::Job& job : jobs.all()) check_job(jobs, job, options, scarce, failures);
    }
    EXPECT_GT(failures, 2 * std::ssize(jobs.all()));
    RecordProperty("failures", failures);
  }

 private:
  static void check_job(Jobs& jobs, const Jobs::Job& job, const hl_options& options, Refuses scarce,
                        int& failures) {
    for (int first = 0;; ++first) {
      allowed = first;
      const int status = (Scarcity(scarce), jobs.run(job, options));
      SCOPED_TRACE(testing::Message() << job.name << " without its allocation " << first);
      if (status != HL_OK) {
        ++failures;
        ASSERT_LT(allowed, 0) << hl_last_error();
        ASSERT_EQ(status, HL_ERROR_MEMORY) << hl_last_error();
        ASSERT_EQ(jobs.run(job, options), HL_OK) << hl_last_error();
      }
      ASSERT_TRUE(jobs.has_answer(job));
      if (allowed >= 0) return;
    }
  }
};

TEST_P(FailedAllocations, OneIsAMemoryErrorAndTheNextCallIsRight) {
  check_each_job(device.kind == HL_DEVICE_CPU ? refuses<false, false> : refuses<true, false>);
}

TEST_P(FailedAllocations, AllFromOneOnAreAMemoryErrorAndTheNextCallIsRight) {
  check_each_job(device.kind == HL_DEVICE_CPU ? refuses<false, true> : refuses<true, true>);
}

INSTANTIATE_TEST_SUITE_P(On, FailedAllocations, testing::Values("cpu", "opencl"),
                         [](const auto& device) { return device.param; });

}  // namespace
}  // namespace tests
