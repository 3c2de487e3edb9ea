// The threads that CPU kernels share.
#pragma once

#include "backends/context.hpp"

namespace hl::cpu {

struct TaskRef {
  const void* callable;
  void (*call)(const void* callable, i64 index);
};

// The most threads that a call may use.
int threads_for(const Context& context);

void run_tasks(Context& context, i64 count, double work, TaskRef task);

// Calls task(0) ... task(count - 1) on the caller's thread and on as many others as `work`, a rough
// count of bytes moved or element operations, repays. Polls for cancellation between tasks, and
// rethrows the first exception.
template <class Task>
void parallel_for(Context& context, i64 count, double work, const Task& task) {
  run_tasks(context, count, work, {&task, [](const void* callable, i64 index) {
                                     (*static_cast<const Task*>(callable))(index);
                                   }});
}

// One of this thread's two reusable buffers, aligned for any vector. Valid until the thread asks
// for that one again.
std::byte* thread_scratch(i64 bytes, int which = 0);

}  // namespace hl::cpu
