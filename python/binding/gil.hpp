// Once the interpreter is finalising, Python up to 3.13 ends any other thread that asks for the GIL
// by unwinding its stack. That aborts the process if it meets a destructor, nanobind's dispatcher
// or the library's entry point. So such a thread stops where it is, as in Python 3.14.
#pragma once

#include <Python.h>
#include <cxxabi.h>
#include <unistd.h>

namespace binding {

// For a function that takes the GIL, or runs code that may release it for a while.
template <class Function>
auto or_hang_at_exit(const Function& function) {
  try {
    return function();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

void restore_gil(PyThreadState* thread);

// Makes other threads wait in restore_gil until this time has passed. See
// hotloop/_runtime/shutdown.py.
void hold_other_threads(double seconds);
bool is_thread_held();

}  // namespace binding
