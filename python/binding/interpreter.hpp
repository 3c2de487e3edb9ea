// How the binding raises errors, calls Python code and hands over the GIL.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace binding {

namespace nb = nanobind;

// What the binding asks of Python. hotloop/_runtime/hooks.py has each one under the same name.
struct Hooks {
  nb::handle array_type, dtype_names, adapt, adapt_numbers, check_agreement, explanation, narrowed,
      deliver;
  nb::handle new_tensor, mark_written, new_cupy_array, find_hidden_overlap;
  nb::handle is_capturing, empty_caches, worker_threads;
};
extern Hooks hooks;

// Raises the Python exception for a status other than HL_OK.
void check(int status);

// Once the interpreter is finalising, Python up to 3.13 ends any other thread that asks for the GIL
// by unwinding its stack. That aborts the process if it meets a destructor, nanobind's dispatcher
// or the library's entry point. So such a thread stops where it is, as in Python 3.14. This is for
// any function that takes the GIL, or runs code that may release it for a while.
template <class Function>
auto or_hang_at_exit(const Function& function) {
  try {
    return function();
  } catch (const abi::__forced_unwind&) {
    for (;;) pause();
  }
}

template <class... Arguments>
nb::object call_python(nb::handle function, const Arguments&... arguments) {
  const std::array<nb::object, sizeof...(arguments)> objects = {nb::cast(arguments)...};
  std::array<PyObject*, sizeof...(arguments)> pointers;
  std::ranges::transform(objects, pointers.begin(), &nb::object::ptr);
  PyObject* result = or_hang_at_exit([&] {
    return PyObject_Vectorcall(function.ptr(), pointers.data(), pointers.size(), nullptr);
  });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// Whether a call that gave this status is worth repeating, now that other libraries have given back
// the memory that they had cached.
bool has_made_room(int status);

// Whether this thread is to wait in restore_gil. See hotloop/_runtime/shutdown.py.
bool is_thread_held();
void restore_gil(PyThreadState* thread);

// For a function of the C interface, which throws nothing.
template <class Function>
void call_without_gil(const Function& function) {
  PyThreadState* thread = PyEval_SaveThread();
  const int status = function();
  restore_gil(thread);
  check(status);
}

void bind_interpreter(nb::module_& module);

}  // namespace binding
