// A caller always works on its own job, and idle workers join in. So concurrent calls never wait
// for each other, and a forked child, which has no workers, only needs a new pool.
#include "core/thread_pool.hpp"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cfenv>
#include <charconv>
#include <climits>
#include <condition_variable>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <system_error>
#include <vector>

#include "core/process_limits.hpp"

namespace hl {
namespace {

// About 50 microseconds of work: what waking a thread costs.
constexpr double kWorkPerThread = 5e5;
constexpr std::chrono::milliseconds kWaitBetweenPolls(20);

// Waking a thread takes about as long, so one that expects more to do stays awake for this time.
constexpr std::chrono::microseconds kAwakeTime(100);

template <class Condition>
void stay_awake_until(const Condition& holds) {
  const auto end = std::chrono::steady_clock::now() + kAwakeTime;
  while (!holds() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
}

class Job {
 public:
  Job(CallControl& control, i64 count, int threads, TaskRef task)
      : control_(control), count_(count), threads_(threads), task_(task) {
    std::fegetenv(&environment_);
  }

  // Takes runs of tasks that shrink as the job nears its end. Long runs keep threads off each
  // other's memory pages, and short ones let them finish together.
  void work() {
    attempt([&] {
      i64 first = next_;
      while (first < count_) {
        const i64 end = first + ceil_div(count_ - first, i64{2} * threads_);
        if (!next_.compare_exchange_weak(first, end)) continue;
        for (; first < end && !failed_; ++first) {
          control_.poll();
          task_.call(task_.callable, first);
        }
        first = next_;
      }
    });
  }

  // Rounding and flush-to-zero are per thread, and results must not depend on who computed them.
  void help() {
    std::fesetenv(&environment_);
    work();
  }

  void poll() {
    attempt([&] { control_.poll(); });
  }

  void rethrow() const {
    if (failed_) std::rethrow_exception(error_);
  }

  // Changed under the pool's mutex.
  int vacancies = 0;
  std::atomic<int> helpers = 0;

 private:
  template <class Body>
  void attempt(const Body& body) {
    try {
      body();
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  CallControl& control_;
  i64 count_;
  int threads_;
  TaskRef task_;
  std::fenv_t environment_{};
  std::atomic<i64> next_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
};

// glibc allocates a thread's own variables when they are first used, and ends the process if it
// cannot. So a new worker checks that there is memory, and uses them all at once.
bool settle_in() {
  constexpr std::size_t kAmple = std::size_t{1} << 20;
  void* trial = mmap(nullptr, kAmple, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (trial == MAP_FAILED) return false;
  munmap(trial, kAmple);
  thread_scratch(0);
  return std::uncaught_exceptions() == 0;  // which is among the C++ runtime's
}

class Pool {
 public:
  void run(Job& job, int helpers) {
    std::unique_lock lock(mutex_);
    hire(helpers);
    job.vacancies = helpers;
    open_jobs_.push_back(&job);
    ++posts_;
    const int asleep = helpers - awake_;
    lock.unlock();
    // Each worker wakes two more, so that the caller need not wake them all.
    if (asleep > 0) posted_.notify_one();

    job.work();

    lock.lock();
    std::erase(open_jobs_, &job);
    lock.unlock();
    stay_awake_until([&] { return job.helpers == 0; });
    lock.lock();
    while (!left_.wait_for(lock, kWaitBetweenPolls, [&] { return job.helpers == 0; })) {
      lock.unlock();
      job.poll();
      lock.lock();
    }
  }

 private:
  void hire(int wanted) {
    try {
      while (workers_ < wanted && start_worker()) ++workers_;
    } catch (const std::system_error&) {
      // The system allows no more threads, so the job runs on those that there are.
    }
  }

  bool start_worker() {
    enum State { kStarting, kServing, kGone };
    std::atomic<State> state = kStarting;
    std::thread([this, &state] {
      const bool serves = settle_in();
      state = serves ? kServing : kGone;
      if (serves) serve();
    }).detach();
    while (state == kStarting) std::this_thread::yield();
    return state == kServing;
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      if (open_jobs_.empty()) await_job(lock);
      Job& job = *open_jobs_.front();
      if (--job.vacancies == 0) open_jobs_.erase(open_jobs_.begin());
      ++job.helpers;
      const int asleep = (open_jobs_.empty() ? 0 : open_jobs_.front()->vacancies) - awake_;
      lock.unlock();
      for (int woken = 0; woken < std::min(asleep, 2); ++woken) posted_.notify_one();
      job.help();
      lock.lock();
      if (--job.helpers == 0) left_.notify_all();
    }
  }

  void await_job(std::unique_lock<std::mutex>& lock) {
    const std::uint64_t seen = posts_;
    ++awake_;
    lock.unlock();
    stay_awake_until([&] { return posts_ != seen; });
    lock.lock();
    --awake_;
    posted_.wait(lock, [&] { return !open_jobs_.empty(); });
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable left_;
  std::vector<Job*> open_jobs_;
  int workers_ = 0;
  int awake_ = 0;  // with no job
  std::atomic<std::uint64_t> posts_ = 0;
};

// The count that a variable holds, or 0. OpenMP's may go on with a count for each nested level.
int count_in(const char* variable, bool is_strict) {
  const char* setting = std::getenv(variable);
  const std::string_view text = setting != nullptr ? setting : "";
  int count = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  if (is_strict && !text.empty() && (*end != '\0' || count <= 0))
    fail(HL_ERROR_VALUE, variable, " is '", text, "'; use a positive whole number");
  return std::max(count, 0);
}

int find_threads() {
  if (const int own = count_in("HOTLOOP_NUM_THREADS", true); own > 0) return own;
  const int openmp = count_in("OMP_NUM_THREADS", false);
  return std::min(openmp > 0 ? openmp : INT_MAX, usable_cores());
}

// Each is 0 until it has been set, or found.
std::atomic<int> set_threads = 0;
std::atomic<int> found_threads = 0;

// Pools are never destroyed: workers wait in them until the process ends.
Pool* pool = new Pool;

// A child is often given an affinity or an environment of its own.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] {
  pool = new Pool;
  found_threads = 0;
});

}  // namespace

int default_threads() {
  if (const int count = set_threads; count > 0) return count;
  int count = found_threads;
  if (count == 0) found_threads = count = find_threads();
  return count;
}

void set_default_threads(int count) {
  set_threads = count;
  found_threads = 0;
}

int threads_for(const CallControl& control) {
  return control.threads() > 0 ? control.threads() : default_threads();
}

void run_tasks(CallControl& control, i64 count, double work, TaskRef task) {
  const double allowed = threads_for(control);
  const int threads =
      static_cast<int>(std::min({allowed, static_cast<double>(count), work / kWorkPerThread}));
  if (threads <= 1) {
    for (i64 index = 0; index < count; ++index) {
      if (index > 0) control.poll();
      task.call(task.callable, index);
    }
    return;
  }
  Job job(control, count, threads, task);
  pool->run(job, threads - 1);
  job.rethrow();
}

std::byte* thread_scratch(i64 bytes, int which) {
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  thread_local std::array<std::vector<Line>, 2> buffers;
  std::vector<Line>& lines = buffers[which];
  const auto needed = static_cast<std::size_t>(ceil_div(bytes, sizeof(Line)));
  if (lines.size() < needed) lines = std::vector<Line>(needed);
  return reinterpret_cast<std::byte*>(lines.data());
}

}  // namespace hl
