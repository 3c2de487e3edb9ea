// A strided array that owns nothing, and the rearrangements that need no copy.
#pragma once

#include <hotloop/hotloop.h>

#include <array>
#include <span>
#include <string>

#include "core/kernel_types.hpp"

inline bool operator==(hl_device a, hl_device b) { return a.kind == b.kind && a.index == b.index; }

namespace hl {

constexpr hl_device kHost = {HL_DEVICE_CPU, 0};

// Two more than a caller may pass, for the axes that normalising adds.
constexpr int kMaxAxes = HL_MAX_DIMS + 2;

// No array is larger, or reaches further: no process can address more. A 64-bit sum can still hold
// the sizes of several arrays, each in its widest dtype.
constexpr i64 kMostBytes = i64{1} << 56;

using Shape = std::span<const i64>;

inline i64 count_of(Shape shape) {
  i64 product = 1;
  for (const i64 extent : shape) product *= extent;
  return product;
}

struct View {
  Address address;
  hl_device device = kHost;
  hl_dtype dtype = HL_F64;
  int ndim = 0;
  std::array<i64, kMaxAxes> extents{};
  std::array<i64, kMaxAxes> strides{};

  // Row-major. Throws if the size is past kMostBytes.
  static View dense(Shape shape, hl_dtype dtype, hl_device device = kHost, Address address = {});
  void make_dense(Shape shape, hl_dtype new_dtype);

  [[nodiscard]] Shape shape() const { return {extents.data(), static_cast<std::size_t>(ndim)}; }
  [[nodiscard]] i64 count() const { return count_of(shape()); }
  [[nodiscard]] i64 dense_bytes() const { return count() * size_of(dtype); }
  [[nodiscard]] i64 last_extent() const { return ndim > 0 ? extents[ndim - 1] : 1; }
  [[nodiscard]] i64 last_stride() const { return ndim > 0 ? strides[ndim - 1] : 0; }

  [[nodiscard]] bool on_host() const { return device.kind == HL_DEVICE_CPU; }
  [[nodiscard]] bool is_dense() const;
  [[nodiscard]] bool is_aligned() const;
  [[nodiscard]] bool may_overlap_itself() const;

  [[nodiscard]] View with_axis(int position, i64 extent = 1, i64 stride = 0) const;
  [[nodiscard]] View without_axis(int axis) const;
  [[nodiscard]] View moved_to_end(int axis) const;
  [[nodiscard]] View flipped(int axis) const;
  [[nodiscard]] View sliced(int axis, i64 first, i64 length) const;
  [[nodiscard]] View broadcast_to(Shape target) const;
  [[nodiscard]] View as_bytes() const;  // uint8, with one more axis
};

// Whether the ranges of memory that two views span meet.
bool may_overlap(const View& a, const View& b);
bool same_elements(const View& a, const View& b);

// In views of one shape, drops axes of length 1, and merges neighbours that are contiguous in all.
// The last `kept` axes stay as they are.
void coalesce(std::span<View> views, int kept = 0);

// A view's axes, from the outermost in memory on. The last `kept` stay last.
using AxisOrder = std::array<int, kMaxAxes>;
AxisOrder order_in_memory(const View& view, int kept = 0);

// With leading axes of length 1 added, up to `ndim` axes in all.
View with_leading_axes(View view, int ndim);
// The same, and then with its axes in that order.
View in_order(const View& view, int ndim, const AxisOrder& order);

// As Python prints a tuple: "(3,)", "(2, 3)".
std::string text_of(Shape shape);

}  // namespace hl
