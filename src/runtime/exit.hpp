// Lets the process exit while other threads are in calls.
//
// exit() tears down the CUDA runtime and OpenCL's compiler under any thread that is using them. So
// before that, hotloop cancels the calls that use a driver, and keeps their threads out. A call on
// the CPU uses nothing that is torn down, and runs on.
#pragma once

#include <hotloop/hotloop.h>

namespace hl {

// Lives as long as one call of the C interface.
class CallScope {
 public:
  CallScope() noexcept;
  ~CallScope();
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
};

// Makes an exit wait for this thread's call. Throws if another thread has begun one.
void begin_driver_use();

// Undoes begin_driver_use, before a callback that may never return.
void pause_driver_use();

// To be called after a driver has started, and so registered its own handlers for the exit.
void guard_driver_at_exit();

// `options`, which must outlive the result, with a `cancel` that an exit also triggers, and an
// `allocate` that it does not wait for.
hl_options cancelled_by_exit(hl_options& options);

}  // namespace hl
