#include "captures.hpp"

#include <utility>
#include <vector>

#include "interpreter.hpp"

namespace binding {
namespace {

std::vector<std::function<void()>> waiting;

bool is_capturing() {
  const nb::error_scope pending;
  try {
    return call_python(hooks.is_capturing).is(nb::handle(Py_True));
  } catch (const nb::python_error& error) {
    // A destructor cannot raise. Any other error comes from a library that is half imported, or
    // half torn down, and so is capturing nothing.
    if (!error.matches(PyExc_KeyboardInterrupt)) return false;
    PyErr_SetInterrupt();
    return true;
  }
}

}  // namespace

void free_outside_capture(std::function<void()> free) noexcept {
  waiting.push_back(std::move(free));
  free_what_waits();
}

void free_what_waits() noexcept {
  if (waiting.empty() || is_capturing()) return;
  for (const std::function<void()>& free : std::exchange(waiting, {})) free();
}

}  // namespace binding
