#include "ops/filter/passes.hpp"

namespace hl {
namespace {

// An axis shorter than this does not fill a vector.
constexpr i64 kNarrow = 16;
constexpr i64 kMostChannels = 4;

// Kernels run along the later axis, unless it is narrow. Strides play no part in this, so that
// every layout of an image is summed in the same order.
bool runs_along(const Axis& axis, const Axis& other) {
  if (axis.index < other.index) return !runs_along(other, axis);
  return axis.outputs >= kNarrow || other.outputs < 4 * kNarrow;
}

// A 1-D filter's second axis: the innermost other one that is not narrow, else the longest that
// does not look like channels, else a new last one.
Axis partner_of(const Axis& axis, Shape image) {
  Axis partner = {static_cast<int>(image.size()), 1, 0, 1};
  for (int index = partner.index - 1; index >= 0 && partner.outputs < kNarrow; --index) {
    const i64 length = image[index];
    const bool is_channels = index > axis.index && length <= kMostChannels;
    if (index != axis.index && !is_channels && length > partner.outputs)
      partner = {index, 1, 0, length};
  }
  return partner;
}

}  // namespace

std::pair<Axis, Axis> plane_axes(const Axis& first, const std::optional<Axis>& second,
                                 Shape image) {
  const Axis other = second ? *second : partner_of(first, image);
  return runs_along(other, first) ? std::pair(first, other) : std::pair(other, first);
}

Pass pass_for(const Axis& first, const std::optional<Axis>& second, Shape image, Weights weights,
              double cval) {
  const auto [down, across] = plane_axes(first, second, image);
  return {down, across,
          std::make_shared<Weights>(down.index == first.index ? std::move(weights)
                                                              : weights.transposed()),
          cval};
}

double border_after(const Weights& weights, double cval, hl_dtype precision) {
  const Weights::Totals& totals = weights.totals();
  if (!std::isfinite(cval) && totals.gain > std::abs(totals.sum)) return NAN;
  if (weights.are_average(precision)) return cval;
  return totals.gain == 0 || weights.are_difference(precision) ? 0 : totals.sum * cval;
}

View result_of(const Pass& pass, const View& image, hl_dtype dtype) {
  std::array<i64, kMaxAxes> shape = image.extents;
  for_each_axis(pass, [&](const Axis& axis) { shape[axis.index] = axis.outputs; });
  return View::dense(Shape(shape.data(), image.ndim), dtype);
}

View as_planes(const View& view, const Pass& pass) {
  const View padded = view.with_axis(view.ndim);
  View planes = padded;
  unsigned named = 0;
  for_each_axis(pass, [&](const Axis& axis) { named |= 1U << axis.index; });
  int place = 0;
  const auto take = [&](int index) {
    planes.extents[place] = padded.extents[index];
    planes.strides[place++] = padded.strides[index];
  };
  for (int index = 0; index < padded.ndim; ++index) {
    if ((named >> index & 1) == 0) take(index);
  }
  for_each_axis(pass, [&](const Axis& axis) { take(axis.index); });
  return planes;
}

Plane plane_of(const View& planes) {
  const i64 column_step = planes.last_extent() > 1 ? planes.last_stride() : size_of(planes.dtype);
  return {planes.dtype, planes.extents[planes.ndim - 2], planes.last_extent(),
          planes.strides[planes.ndim - 2], column_step};
}

FilterShape shape_of(const Pass& pass, int border) {
  FilterShape shape = {
      {},     {},      {}, pass.down.taps, pass.across.taps, pass.down.before, pass.across.before,
      border, kNoDepth};
  for (const Axis& axis : pass.outer) shape.depth = {axis.taps, axis.before, 0, axis.outputs, 0, 0};
  return shape;
}

void set_arrays(FilterShape& shape, const StridedLoop& loop, const View& image, const View& out,
                bool are_volumes) {
  shape.loop = loop;
  shape.image = plane_of(image);
  shape.out = plane_of(out);
  if (!are_volumes) return;
  shape.depth.length = image.extents[image.ndim - 3];
  shape.depth.image_step = image.strides[image.ndim - 3];
  shape.depth.out_step = out.strides[image.ndim - 3];
}

i64 taps_before(i64 size, i64 origin) {
  if (size < 1 || size > kMostBytes)
    fail(HL_ERROR_VALUE, "size must be from 1 to 2^56, but is ", size);
  if (origin < -(size / 2) || origin > (size - 1) / 2) {
    fail(HL_ERROR_VALUE, "origin is ", origin, " but must be from ", -(size / 2), " to ",
         (size - 1) / 2, " for a size of ", size);
  }
  return size / 2 + origin;
}

int axis_index(int given, const View& image) {
  if (given < -image.ndim || given >= image.ndim) {
    fail(HL_ERROR_VALUE, "axes holds ", given, " but image has ", image.ndim, " axes");
  }
  return given < 0 ? given + image.ndim : given;
}

}  // namespace hl
