#include "core/view.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "core/error.hpp"

namespace hl {
namespace {

// A number for the first element's place: its address, or its offset in an OpenCL buffer.
i64 position_of(const View& view) {
  const bool is_pointer = view.device.kind != HL_DEVICE_OPENCL;
  return view.address.offset + (is_pointer ? reinterpret_cast<i64>(view.address.base) : 0);
}

std::pair<i64, i64> span_of(const View& view) {
  i64 begin = position_of(view);
  i64 end = begin + size_of(view.dtype);
  for (int axis = 0; axis < view.ndim; ++axis) {
    const i64 reach = (view.extents[axis] - 1) * view.strides[axis];
    (reach < 0 ? begin : end) += reach;
  }
  return {begin, end};
}

bool in_one_space(const View& a, const View& b) {
  return a.device == b.device &&
         (a.device.kind != HL_DEVICE_OPENCL || a.address.base == b.address.base);
}

}  // namespace

View View::dense(Shape shape, hl_dtype dtype, hl_device device, Address address) {
  View view{address, device};
  view.make_dense(shape, dtype);
  return view;
}

void View::make_dense(Shape shape, hl_dtype new_dtype) {
  dtype = new_dtype;
  ndim = static_cast<int>(shape.size());
  i64 stride = size_of(dtype);
  for (int axis = ndim - 1; axis >= 0; --axis) {
    extents[axis] = shape[axis];
    strides[axis] = stride;
    if (__builtin_mul_overflow(stride, std::max<i64>(shape[axis], 1), &stride) ||
        stride > kMostBytes) {
      fail(HL_ERROR_MEMORY, "an array of shape ", text_of(shape), " is too large for any memory");
    }
  }
}

bool View::is_dense() const {
  i64 expected = size_of(dtype);
  for (int axis = ndim - 1; axis >= 0; --axis) {
    if (extents[axis] > 1 && strides[axis] != expected) return false;
    expected *= extents[axis];
  }
  return true;
}

bool View::is_aligned() const {
  i64 bits = position_of(*this);
  for (int axis = 0; axis < ndim; ++axis) bits |= extents[axis] > 1 ? strides[axis] : 0;
  return (bits & (size_of(dtype) - 1)) == 0;
}

bool View::may_overlap_itself() const {
  // Each stride must clear all that the axes with smaller strides reach.
  for (int axis = 0; axis < ndim; ++axis) {
    if (extents[axis] <= 1) continue;
    const i64 stride = std::abs(strides[axis]);
    i64 reach = size_of(dtype);
    for (int other = 0; other < ndim; ++other) {
      const i64 smaller = std::abs(strides[other]);
      if (other != axis && smaller <= stride) reach += (extents[other] - 1) * smaller;
    }
    if (stride < reach) return true;
  }
  return false;
}

View View::with_axis(int position, i64 extent, i64 stride) const {
  View view = *this;
  for (int axis = view.ndim++; axis > position; --axis) {
    view.extents[axis] = extents[axis - 1];
    view.strides[axis] = strides[axis - 1];
  }
  view.extents[position] = extent;
  view.strides[position] = stride;
  return view;
}

View View::without_axis(int axis) const {
  View view = *this;
  for (--view.ndim; axis < view.ndim; ++axis) {
    view.extents[axis] = extents[axis + 1];
    view.strides[axis] = strides[axis + 1];
  }
  return view;
}

View View::moved_to_end(int axis) const {
  return without_axis(axis).with_axis(ndim - 1, extents[axis], strides[axis]);
}

View View::flipped(int axis) const {
  View view = *this;
  view.address.offset += (extents[axis] - 1) * strides[axis];
  view.strides[axis] = -strides[axis];
  return view;
}

View View::sliced(int axis, i64 first, i64 length) const {
  View view = *this;
  view.address.offset += first * strides[axis];
  view.extents[axis] = length;
  return view;
}

View View::broadcast_to(Shape target) const {
  View view{address, device, dtype, static_cast<int>(target.size())};
  for (int axis = 0; axis < view.ndim; ++axis) {
    const int own = axis - (view.ndim - ndim);
    view.extents[axis] = target[axis];
    view.strides[axis] = own >= 0 && extents[own] == target[axis] ? strides[own] : 0;
  }
  return view;
}

View View::as_bytes() const {
  View view = with_axis(ndim, size_of(dtype), 1);
  view.dtype = HL_U8;
  return view;
}

bool may_overlap(const View& a, const View& b) {
  if (!in_one_space(a, b) || a.count() == 0 || b.count() == 0) return false;
  const auto [a_begin, a_end] = span_of(a);
  const auto [b_begin, b_end] = span_of(b);
  return a_begin < b_end && b_begin < a_end;
}

bool same_elements(const View& a, const View& b) {
  if (!in_one_space(a, b) || position_of(a) != position_of(b) || a.dtype != b.dtype ||
      !std::ranges::equal(a.shape(), b.shape())) {
    return false;
  }
  for (int axis = 0; axis < a.ndim; ++axis) {
    if (a.extents[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

void coalesce(std::span<View> views, int kept) {
  const View& first = views.front();
  for (int axis = first.ndim - kept - 1; axis >= 0; --axis) {
    const i64 extent = first.extents[axis];
    const int inner = axis + 1;
    const auto continues = [&](const View& view) {
      return view.strides[axis] == view.strides[inner] * view.extents[inner];
    };
    const bool merges = inner < first.ndim - kept && std::ranges::all_of(views, continues);
    if (extent != 1 && !merges) continue;
    for (View& view : views) {
      if (merges) view.extents[inner] *= extent;
      view = view.without_axis(axis);
    }
  }
}

AxisOrder order_in_memory(const View& view, int kept) {
  AxisOrder order{};
  std::iota(order.begin(), order.end(), 0);
  if (view.is_dense()) return order;
  std::sort(order.begin(), order.begin() + (view.ndim - kept), [&](int first, int second) {
    return std::pair(-std::abs(view.strides[first]), first) <
           std::pair(-std::abs(view.strides[second]), second);
  });
  return order;
}

View with_leading_axes(View view, int ndim) {
  while (view.ndim < ndim) view = view.with_axis(0);
  return view;
}

View in_order(const View& view, int ndim, const AxisOrder& order) {
  const View given = with_leading_axes(view, ndim);
  View turned = given;
  for (int axis = 0; axis < ndim; ++axis) {
    turned.extents[axis] = given.extents[order[axis]];
    turned.strides[axis] = given.strides[order[axis]];
  }
  return turned;
}

std::string text_of(Shape shape) {
  std::string text;
  for (const i64 extent : shape) text += (text.empty() ? "" : ", ") + std::to_string(extent);
  return "(" + text + (shape.size() == 1 ? ",)" : ")");
}

}  // namespace hl
