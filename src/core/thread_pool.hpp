// The threads that CPU kernels share.
#pragma once

#include <cstddef>

#include "core/call_control.hpp"
#include "core/portable.hpp"

namespace hl {

struct TaskRef {
  const void* callable;
  void (*call)(const void* callable, i64 index);
};

int default_threads();
void set_default_threads(int count);

// The most threads that a call may use.
int threads_for(const CallControl& control);

void run_tasks(CallControl& control, i64 count, double work, TaskRef task);

// Calls task(0) ... task(count - 1) on the caller's thread and on as many others as `work`, a rough
// count of bytes moved or element operations, repays. Polls for cancellation between tasks, and
// rethrows the first exception.
template <class Task>
void parallel_for(CallControl& control, i64 count, double work, const Task& task) {
  run_tasks(control, count, work, {&task, [](const void* callable, i64 index) {
                                     (*static_cast<const Task*>(callable))(index);
                                   }});
}

// One of this thread's two reusable buffers, aligned for any vector. Valid until the thread asks
// for that one again.
std::byte* thread_scratch(i64 bytes, int which = 0);

}  // namespace hl
