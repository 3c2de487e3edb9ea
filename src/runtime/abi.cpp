#include "runtime/abi.hpp"

#include <cctype>
#include <cstdio>
#include <new>

#include "runtime/devices.hpp"

namespace hl {
namespace {

// A fixed buffer, so that running out of memory can be reported.
thread_local std::array<char, 2048> last_error;

int record(int status, const char* operation, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s: %s", operation, message);
  return status;
}

void check_layout(int dtype, int ndim, const i64* shape, const char* name) {
  if (find_dtype(dtype) == nullptr) fail(HL_ERROR_TYPE, name, " has the unknown dtype ", dtype);
  if (ndim < 0 || ndim > HL_MAX_DIMS) {
    fail(HL_ERROR_VALUE, name, " has ", ndim, " axes, and hotloop takes 0 to ", HL_MAX_DIMS);
  }
  if (ndim > 0) required(shape, "shape");
  const Shape extents(shape, ndim);
  if (std::ranges::any_of(extents, [](i64 extent) { return extent < 0; })) {
    fail(HL_ERROR_VALUE, name, " has the negative shape ", text_of(extents));
  }
}

// Takes the offset and the strides of an array that is not empty.
void read_places(const hl_array& given, Argument& argument) {
  // An axis of length 1 may have any stride, but kernels work out where its next element would be.
  constexpr double kLongestUnusedStride = 0x1p32;
  double reach = std::abs(static_cast<double>(given.offset));
  for (int axis = 0; axis < given.ndim; ++axis) {
    const double stride = std::abs(static_cast<double>(given.strides[axis]));
    reach += stride * static_cast<double>(given.shape[axis] - 1);
    if (given.shape[axis] > 1 || stride <= kLongestUnusedStride)
      argument.strides[axis] = given.strides[axis];
  }
  if (reach > static_cast<double>(kMostBytes)) {
    fail(HL_ERROR_VALUE, argument.name, " has the offset ", given.offset, " and the strides ",
         text_of(Shape(given.strides, given.ndim)), ", which reach beyond any memory");
  }
  argument.address.offset = given.offset;
}

}  // namespace

int report_failure(const char* operation) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(error.status, operation, error.what());
  } catch (const std::bad_alloc&) {
    return record(HL_ERROR_MEMORY, operation, "out of host memory");
  } catch (const std::exception& error) {
    return record(HL_ERROR_INTERNAL, operation, error.what());
  } catch (...) {
    return record(HL_ERROR_INTERNAL, operation, "unknown exception");
  }
}

std::string lower_case(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(letter & 0xff));
  return text;
}

hl_options read_options(const hl_options* options) {
  hl_options ours = read_sized(options, "options");
  ours.size = sizeof ours;  // since an inner call may read this copy again
  if (ours.threads < 0) fail(HL_ERROR_VALUE, "threads is negative: ", ours.threads);
  if (ours.memory_limit < 0) fail(HL_ERROR_VALUE, "memory_limit is negative: ", ours.memory_limit);
  if ((ours.allocate == nullptr) != (ours.release == nullptr))
    fail(HL_ERROR_VALUE, "options has only one of allocate and release");
  return ours;
}

View read_layout(int dtype, int ndim, const i64* shape, const char* name) {
  check_layout(dtype, ndim, shape, name);
  return View::dense(Shape(shape, ndim), static_cast<hl_dtype>(dtype));
}

Argument::Argument(const hl_array* array, const char* argument_name) : name(argument_name) {
  const hl_array& given = required(array, name);
  check_layout(given.dtype, given.ndim, given.shape, name);
  make_dense(Shape(given.shape, given.ndim), static_cast<hl_dtype>(given.dtype));
  check_device(given.device, name);
  if (given.data == nullptr && count() > 0) fail(HL_ERROR_VALUE, name, " has NULL data");
  device = given.device;
  address.base = given.data;
  if (count() > 0) read_places(given, *this);
}

hl_array to_array(const View& view) {
  hl_array array{
      view.address.base, view.address.offset, view.device, view.dtype, view.ndim, {}, {}};
  for (int axis = 0; axis < view.ndim; ++axis) {
    array.shape[axis] = view.extents[axis];
    array.strides[axis] = view.strides[axis];
  }
  return array;
}

View broadcast_result(const Argument& a, const Argument& b, int kept, hl_dtype dtype) {
  const int ndim = std::max(a.ndim, b.ndim) - kept;
  std::array<i64, kMaxAxes> shape{};
  for (int axis = 0; axis < ndim; ++axis) {
    const int back = ndim + kept - axis;
    const i64 of_a = back <= a.ndim ? a.extents[a.ndim - back] : 1;
    const i64 of_b = back <= b.ndim ? b.extents[b.ndim - back] : 1;
    if (of_a != of_b && of_a != 1 && of_b != 1) {
      fail(HL_ERROR_VALUE, a.name, " of shape ", text_of(a.shape()), " and ", b.name, " of shape ",
           text_of(b.shape()), " do not broadcast");
    }
    shape[axis] = of_a == 1 ? of_b : of_a;
  }
  return View::dense(Shape(shape.data(), ndim), dtype);
}

}  // namespace hl

const char* hl_version() { return HL_VERSION; }
const char* hl_last_error() { return hl::last_error.data(); }

void hl_options_init(hl_options* options, size_t size) { hl::init_sized(options, size); }
void hl_plan_init(hl_plan* plan, size_t size) { hl::init_sized(plan, size); }
