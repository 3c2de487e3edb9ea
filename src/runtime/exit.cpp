#include "runtime/exit.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "core/error.hpp"
#include "runtime/devices.hpp"

namespace hl {
namespace {

using Clock = std::chrono::steady_clock;

// A cancelled call ends within a second. But a compiler or a queued kernel cannot be stopped, and
// the exit goes on without them after this time.
constexpr std::chrono::seconds kLongestWait(10);
// A stopped call does not return while the process is ending, since its caller might abort on the
// error. If the process outlives this time, an exit handler must be waiting for that thread.
constexpr std::chrono::seconds kLongestHold(5);
constexpr std::chrono::milliseconds kPollInterval(1);

struct Caller {
  int depth = 0;  // a callback may make calls of its own
  bool uses_driver = false;
  bool runs_exit = false;
};
thread_local Caller caller;

std::atomic<int> driver_users = 0;
std::atomic<bool> is_exiting = false;
std::atomic<Clock::time_point> hold_until = Clock::time_point::max();

bool must_stop() { return is_exiting && caller.uses_driver && !caller.runs_exit; }

// clFinish has no time limit, so another thread waits in it.
void start_draining() {
  if (!has_queues_on_host()) return;
  ++driver_users;
  try {
    std::thread([] {
      finish_queues_on_host();
      --driver_users;
    }).detach();
  } catch (const std::exception&) {
    --driver_users;  // the system allows no more threads
  }
}

void stop_driver_users() {
  if (is_exiting.exchange(true)) return;
  caller.runs_exit = true;
  pause_driver_use();  // a callback or a signal handler may exit in the middle of a call
  const Clock::time_point limit = Clock::now() + kLongestWait;
  const auto wait = [&] {
    while (driver_users > 0 && Clock::now() < limit) std::this_thread::sleep_for(kPollInterval);
  };
  wait();
  start_draining();
  wait();
  hold_until = Clock::now() + kLongestHold;
}

// Exit handlers run last to first, and a driver registers more as it starts and compiles, so none
// of ours is sure to come first. But exit() begins with its thread's own variables, and the main
// thread's are destroyed at no other time.
struct ExitWatch {
  ~ExitWatch() {
    if (syscall(SYS_gettid) == getpid()) stop_driver_users();
  }
};

void watch_for_exit() { [[maybe_unused]] thread_local const ExitWatch watch; }

// The child has only the thread that forked.
void after_fork() {
  driver_users = caller.uses_driver ? 1 : 0;
  is_exiting = false;
  hold_until = Clock::time_point::max();
}

// The main thread usually loads the library, and may never call it.
[[maybe_unused]] const int kHandlers = [] {
  watch_for_exit();
  return pthread_atfork(nullptr, nullptr, after_fork);
}();

}  // namespace

CallScope::CallScope() noexcept {
  watch_for_exit();
  ++caller.depth;
}

CallScope::~CallScope() {
  if (--caller.depth > 0 || !caller.uses_driver) return;
  const bool is_stopped = must_stop();
  pause_driver_use();
  while (is_stopped && Clock::now() < hold_until.load()) std::this_thread::sleep_for(kPollInterval);
}

void begin_driver_use() {
  if (caller.uses_driver || caller.depth == 0) return;
  caller.uses_driver = true;
  ++driver_users;  // first, so that either the exit sees this thread or this thread sees the exit
  if (must_stop()) fail(HL_ERROR_CANCELLED, "the process is exiting");
}

void pause_driver_use() {
  if (caller.uses_driver) --driver_users;
  caller.uses_driver = false;
}

// This serves an exit from any other thread. If it cannot be registered, only that is lost.
void guard_driver_at_exit() { static_cast<void>(std::atexit(stop_driver_users)); }

hl_options cancelled_by_exit(hl_options& options) {
  hl_options wrapped = options;
  wrapped.cancel_context = &options;
  wrapped.cancel = [](void* context) {
    const auto& given = *static_cast<const hl_options*>(context);
    if (must_stop()) return 1;
    return given.cancel != nullptr ? given.cancel(given.cancel_context) : 0;
  };
  if (options.allocate == nullptr) return wrapped;
  wrapped.allocator_context = &options;
  wrapped.allocate = [](void* context, hl_device device, int64_t bytes, void* stream) {
    const auto& given = *static_cast<const hl_options*>(context);
    pause_driver_use();
    void* memory = given.allocate(given.allocator_context, device, bytes, stream);
    begin_driver_use();
    return memory;
  };
  wrapped.release = [](void* context, hl_device device, void* memory, void* stream) {
    const auto& given = *static_cast<const hl_options*>(context);
    given.release(given.allocator_context, device, memory, stream);
  };
  return wrapped;
}

}  // namespace hl
