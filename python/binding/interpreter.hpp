// How the binding raises errors, calls Python code and hands over the GIL.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

namespace binding {

namespace nb = nanobind;

// What the binding asks of Python. hotloop/_runtime/hooks.py has each one under the same name.
struct Hooks {
  nb::handle array_type, dtype_names, adapt, adapt_numbers, check_agreement, explanation, narrowed,
      deliver;
  nb::handle new_tensor, mark_written, new_cupy_array, find_hidden_overlap;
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
  const nb::object objects[] = {nb::cast(arguments)...};
  PyObject* pointers[sizeof...(arguments)];
  for (std::size_t k = 0; k < sizeof...(arguments); ++k) pointers[k] = objects[k].ptr();
  PyObject* result = or_hang_at_exit(
      [&] { return PyObject_Vectorcall(function.ptr(), pointers, sizeof...(arguments), nullptr); });
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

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
