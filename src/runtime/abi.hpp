// The boundary of the library: reading what C callers pass, and turning exceptions into statuses.
#pragma once

#include <hotloop/hotloop.h>

#include <algorithm>
#include <cstring>

#include "core/error.hpp"
#include "core/view.hpp"
#include "runtime/exit.hpp"

namespace hl {

// Records the exception being handled as this thread's last error, and gives its status.
int report_failure(const char* operation) noexcept;

template <class Body>
int entry(const char* operation, Body body) noexcept {
  const CallScope scope;
  try {
    body();
    return HL_OK;
  } catch (...) {
    return report_failure(operation);
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(HL_ERROR_VALUE, name, " is NULL");
  return *pointer;
}

// A caller's struct may be older and shorter than ours, or newer and longer. In all of them a
// field's default is zero, which is also what the fields that a caller lacks read as. A new field
// must start past the struct's old size, and not in its padding, or older libraries will miss it.
template <class Sized>
void init_sized(Sized* given, std::size_t size) {
  if (given == nullptr || size < sizeof given->size) return;
  std::memset(given, 0, size);
  given->size = size;
}

template <class Sized>
std::size_t shared_size(const Sized* given, const char* name) {
  constexpr std::size_t kImplausible = 4096;
  const std::size_t size = required(given, name).size;
  // A size that no struct has could end in the middle of a pointer.
  if (size == 0 || size % alignof(Sized) != 0 || size > kImplausible) {
    fail(HL_ERROR_VALUE, name, " has size ", size, "; fill it with its _init function");
  }
  return std::min(size, sizeof(Sized));
}

template <class Sized>
Sized read_sized(const Sized* given, const char* name) {
  Sized ours{};
  if (given == nullptr) return ours;
  if (given->size == sizeof ours) return *given;
  std::memcpy(&ours, given, shared_size(given, name));
  const auto* bytes = reinterpret_cast<const char*>(given);
  for (std::size_t place = sizeof ours; place < given->size; ++place) {
    if (bytes[place] != 0) {
      fail(HL_ERROR_VALUE, name, " sets a field at byte ", place,
           ", which hotloop " HL_VERSION
           " does not know; use the library that the header came with");
    }
  }
  return ours;
}

template <class Sized>
void write_sized(Sized* given, Sized ours, const char* name) {
  const std::size_t size = shared_size(given, name);
  ours.size = given->size;
  std::memcpy(given, &ours, size);
}

// The filter options of release 0.1.0 had two axes and another layout, which must not be misread.
inline hl_filter_options read_filter_options(const hl_filter_options* given) {
  if (given != nullptr && shared_size(given, "filter") < offsetof(hl_filter_options, nan_policy)) {
    fail(HL_ERROR_VALUE, "filter has size ", given->size,
         "; rebuild the program with this library's hotloop.h");
  }
  return read_sized(given, "filter");
}

// Throws unless `code` is one of an enumeration's, which are 0 to `last`.
inline void check_code(int code, int last, const char* what) {
  if (code < 0 || code > last) fail(HL_ERROR_VALUE, "unknown ", what, " ", code);
}

std::string lower_case(std::string text);

hl_options read_options(const hl_options* options);

// A dense view with no memory, from a checked dtype and shape.
View read_layout(int dtype, int ndim, const i64* shape, const char* name);

// A checked array, and its name for messages.
struct Argument : View {
  Argument(const hl_array* array, const char* argument_name);
  const char* name;
};

hl_array to_array(const View& view);

// A dense view whose shape is the broadcast of the arguments' shapes, less their last `kept` axes.
View broadcast_result(const Argument& a, const Argument& b, int kept, hl_dtype dtype);

}  // namespace hl
