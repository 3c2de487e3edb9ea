#include "interpreter.hpp"

#include <hotloop/hotloop.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace binding {
namespace {

using Clock = std::chrono::steady_clock;

PyObject* device_error = nullptr;  // the module holds the reference
std::atomic<std::thread::id> holder;
std::atomic<Clock::time_point> held_until;

void hold_other_threads(double seconds) {
  held_until = Clock::now() +
               std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
  holder = std::this_thread::get_id();
}

// The references are never given up.
void connect(nb::handle module) {
  const auto hook = [&](const char* name) { return nb::getattr(module, name).release(); };
  hooks = {hook("Array"),         hook("DTYPE_NAMES"),     hook("adapt"),
           hook("adapt_numbers"), hook("check_agreement"), hook("explanation"),
           hook("narrowed"),      hook("deliver"),         hook("new_tensor"),
           hook("mark_written"),  hook("new_cupy_array"),  hook("find_hidden_overlap"),
           hook("is_capturing"),  hook("empty_caches"),    hook("worker_threads")};
}

}  // namespace

Hooks hooks;

void check(int status) {
  if (status == HL_OK) return;
  // If a signal cancelled the call, its handler has raised already.
  if (PyErr_Occurred() == nullptr) {
    PyErr_SetString(status == HL_ERROR_VALUE         ? PyExc_ValueError
                    : status == HL_ERROR_TYPE        ? PyExc_TypeError
                    : status == HL_ERROR_MEMORY      ? PyExc_MemoryError
                    : status == HL_ERROR_UNSUPPORTED ? PyExc_NotImplementedError
                    : status == HL_ERROR_DEVICE      ? device_error
                                                     : PyExc_RuntimeError,
                    hl_last_error());
  }
  throw nb::python_error();
}

bool has_made_room(int status) {
  return status == HL_ERROR_MEMORY && call_python(hooks.empty_caches).is(nb::handle(Py_True));
}

bool is_thread_held() {
  const std::thread::id id = holder;
  return id != std::thread::id() && id != std::this_thread::get_id();
}

void restore_gil(PyThreadState* thread) {
  if (is_thread_held()) std::this_thread::sleep_until(held_until.load());
  or_hang_at_exit([&] { PyEval_RestoreThread(thread); });
}

void bind_interpreter(nb::module_& module) {
  device_error =
      PyErr_NewExceptionWithDoc("hotloop.DeviceError", "A device is missing, or its driver failed.",
                                PyExc_RuntimeError, nullptr);
  module.attr("DeviceError") = nb::handle(device_error);
  module.def("connect", connect);
  module.def("hold_other_threads", hold_other_threads);
  // The library hears of an exit soonest from a main thread that has loaded or called it. Another
  // thread may have done both, so the main one makes a call as the interpreter ends.
  Py_AtExit([] {
    int count = 0;
    hl_device_count(HL_DEVICE_CPU, &count);
  });
}

}  // namespace binding
