// Many callers at once, each of which also has the pool's help.
#include <latch>
#include <thread>

#include "jobs.hpp"

namespace tests {
namespace {

constexpr int kCallers = 8;

class Threads : public OnEachDevice {
 protected:
  static void on_each_caller(const std::function<void(int)>& work) {
    std::latch start(kCallers);
    std::vector<std::jthread> callers;
    callers.reserve(kCallers);
    for (int caller = 0; caller < kCallers; ++caller) {
      callers.emplace_back([&, caller] {
        start.arrive_and_wait();
        work(caller);
      });
    }
  }
};

TEST_P(Threads, EightCallersEachGetTheirOwnAnswers) {
  on_each_caller([&](int caller) {
    Jobs jobs(static_cast<float>(2 + caller), device);
    hotloop::Options options(GetParam().c_str());
    options.threads = 1 + caller % 4;
    options.memory_limit = caller % 2 == 0 ? 0 : 4 << 20;  // which makes a GPU work in chunks
    // Pairs of callers keep in step, and meet the others in different calls.
    const std::vector<Jobs::Job>& all = jobs.all();
    for (std::size_t step = 0; step < 2 * all.size(); ++step) {
      const Jobs::Job& job = all[(step + caller / 2) % all.size()];
      ASSERT_EQ(jobs.run(job, options), HL_OK) << hl_last_error();
      EXPECT_TRUE(jobs.has_answer(job));
    }
  });
}

TEST_P(Threads, FailuresAndNewThreadCountsDisturbNoOtherCaller) {
  on_each_caller([&](int caller) {
    Jobs jobs(static_cast<float>(2 + caller), device);
    const std::string missing = "cpu:" + std::to_string(1 + caller);
    for (const Jobs::Job& job : jobs.all()) {
      ASSERT_EQ(hl_set_num_threads(caller), HL_OK);
      ASSERT_EQ(hl_add_i32(nullptr, nullptr, nullptr, 0, missing.c_str()), HL_ERROR_DEVICE);
      ASSERT_EQ(jobs.run(job, hotloop::Options(GetParam().c_str())), HL_OK) << hl_last_error();
      EXPECT_TRUE(jobs.has_answer(job));
      EXPECT_NE(std::string(hl_last_error()).find(missing), std::string::npos);
    }
  });
  hl_set_num_threads(0);
}

INSTANTIATE_TEST_SUITE_P(On, Threads, testing::Values("cpu", "cuda", "opencl"),
                         [](const auto& device) { return device.param; });

}  // namespace
}  // namespace tests
