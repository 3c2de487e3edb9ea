// correlate and convolve.
#include "ops/filter/correlate.hpp"

#include "ops/filter/filter_set.hpp"
#include "ops/filter/missing.hpp"

namespace hl {
namespace {

void check_options(const hl_filter_options& filter) {
  check_code(filter.border, HL_BORDER_WRAP, "border");
  check_code(filter.extent, HL_EXTENT_FULL, "extent");
  check_code(filter.method, HL_METHOD_FFT, "method");
  if (!(filter.margin >= 0 && filter.margin < 1))
    fail(HL_ERROR_VALUE, "margin must be from 0 up to 1, but is ", filter.margin);
  if ((filter.offset != 0 || filter.truncates != 0) &&
      (filter.nan_policy != HL_NAN_PROPAGATE || filter.has_nodata != 0)) {
    fail(HL_ERROR_VALUE, "offset and truncates do not go with nodata, or with omitting NaN");
  }
}

// Gives the number of axes that are filtered.
int check_ranks(const View& image, const View& weights, const hl_filter_options& filter) {
  if (weights.ndim < 1 || weights.count() == 0) {
    fail(HL_ERROR_VALUE, "weights must have an axis and not be empty, but have shape ",
         text_of(weights.shape()));
  }
  if (filter.num_axes == 0 && image.ndim < weights.ndim) {
    fail(HL_ERROR_VALUE, "image of shape ", text_of(image.shape()),
         " has fewer axes than weights of shape ", text_of(weights.shape()),
         "; for a bank of filters, pass the axes to filter along");
  }
  if (filter.num_axes == 0 && image.ndim > weights.ndim) {
    fail(HL_ERROR_VALUE, "image of shape ", text_of(image.shape()),
         " has more axes than the weights, so axes is required: ",
         weights.ndim == 1 ? "0 to filter along the first axis, or -1 along the last"
         : weights.ndim == 2
             ? "(0, 1) for H x W x C, or (-2, -1) for a batch of images"
             : "(-3, -2, -1) for a batch of volumes, or (-2, -1) for a filter for each channel");
  }
  if (filter.num_axes < 0 || filter.num_axes > weights.ndim) {
    fail(HL_ERROR_VALUE, "axes has ", filter.num_axes, " values, but weights has ", weights.ndim,
         " axes");
  }
  return filter.num_axes != 0 ? filter.num_axes : weights.ndim;
}

Axis read_axis(const View& image, i64 taps, const hl_filter_options& filter, int which, bool flip) {
  const int index = axis_index(filter.num_axes != 0 ? filter.axes[which] : which, image);
  const i64 length = image.extents[index];
  const i64 origin = filter.origin[which];
  if (filter.extent != HL_EXTENT_SAME) {
    if (origin != 0) fail(HL_ERROR_VALUE, "origin applies only to the extent 'same'");
    if (filter.extent == HL_EXTENT_VALID) {
      return {index, taps, 0, std::max<i64>(length - taps + 1, 0)};
    }
    return {index, taps, taps - 1, length > 0 ? length + taps - 1 : 0};
  }
  if (origin < -(taps / 2) || origin > (taps - 1) / 2) {
    fail(HL_ERROR_VALUE, "origin is ", origin, " but must be from ", -(taps / 2), " to ",
         (taps - 1) / 2, " for ", taps, " weights");
  }
  const i64 anchor = taps / 2 + origin;
  return {index, taps, flip ? taps - 1 - anchor : anchor, length};
}

// Lines the weights' leading axes up with the image's other ones, as FilterSet::numbers has them.
View number_filters(const View& image, const View& weights, std::span<const Axis> axes) {
  View numbers = {{}, kHost, HL_U8, image.ndim};
  int leading = weights.ndim - static_cast<int>(axes.size());
  i64 step = 1;
  for (int index = image.ndim - 1; index >= 0; --index) {
    const bool is_other = std::ranges::count(axes, index, &Axis::index) == 0;
    const i64 count = is_other && leading > 0 ? weights.extents[--leading] : 1;
    if (count > 1 && image.extents[index] != 1 && image.extents[index] != count) {
      fail(HL_ERROR_VALUE, "weights of shape ", text_of(weights.shape()), " has ", count,
           " filters along an axis on which image has length ", image.extents[index]);
    }
    numbers.extents[index] = count;
    numbers.strides[index] = count > 1 ? step : 0;
    step *= count;
  }
  return numbers;
}

// A pass with no weights yet. `taps` is turned to suit it: its last axes become those of the pass.
Pass pass_along(std::vector<Axis> axes, Shape shared, View& taps) {
  const int leading = taps.ndim - static_cast<int>(axes.size());
  for (int k = static_cast<int>(axes.size()) - 1; k >= 0 && axes.size() > 2; --k) {
    if (axes[k].taps > 1) continue;
    axes.erase(axes.begin() + k);
    taps = taps.without_axis(leading + k);
  }
  Pass pass = {};
  if (axes.size() <= 2) {
    std::tie(pass.down, pass.across) =
        plane_axes(axes[0], axes.size() == 2 ? std::optional(axes[1]) : std::nullopt, shared);
  } else {
    pass.outer = axes;
    std::ranges::sort(pass.outer, {}, &Axis::index);
    std::tie(pass.down, pass.across) =
        plane_axes(pass.outer[axes.size() - 2], pass.outer.back(), shared);
    pass.outer.resize(axes.size() - 2);
  }
  const View given = taps.with_axis(taps.ndim);
  taps.ndim = leading;
  for_each_axis(pass, [&](const Axis& axis) {
    const auto own = leading + (std::ranges::find(axes, axis.index, &Axis::index) - axes.begin());
    taps.extents[taps.ndim] = given.extents[own];
    taps.strides[taps.ndim++] = given.strides[own];
  });
  return pass;
}

void filter_image(const Argument& image, const Argument& weights, hl_filter_options filter,
                  bool flip, const hl_array* out, const hl_options* options) {
  std::vector<Axis> axes = read_axes(image, weights, filter, flip);
  if (filter.extent == HL_EXTENT_VALID) filter.cval = 0;
  correlate_along(image, weights, std::move(axes), filter, flip, out, options);
}

}  // namespace

std::vector<Axis> read_axes(const View& image, const View& weights, const hl_filter_options& filter,
                            bool flip) {
  check_options(filter);
  const int count = check_ranks(image, weights, filter);
  std::vector<Axis> axes;
  axes.reserve(count);
  for (int which = 0; which < count; ++which) {
    const Axis axis =
        read_axis(image, weights.extents[weights.ndim - count + which], filter, which, flip);
    if (std::ranges::count(axes, axis.index, &Axis::index) > 0)
      fail(HL_ERROR_VALUE, "axes names axis ", axis.index, " twice");
    axes.push_back(axis);
  }
  return axes;
}

void add_bank_axes(View& image, const View& weights, std::span<Axis> axes) {
  while (image.ndim < weights.ndim) {
    image = image.with_axis(0);
    for (Axis& axis : axes) ++axis.index;
  }
}

Arrangement arrange(const View& image, const View& weights, std::vector<Axis> axes, bool flip) {
  Arrangement made = {{}, weights, number_filters(image, weights, axes)};
  for (int axis = weights.ndim - static_cast<int>(axes.size()); flip && axis < weights.ndim; ++axis)
    made.taps = made.taps.flipped(axis);
  // The rows of a plane share a filter, so a 1-D pass cannot pair its axis with one where they
  // differ.
  std::array shared = image.extents;
  for (int index = 0; index < image.ndim; ++index) {
    if (made.numbers.extents[index] > 1) shared[index] = 1;
  }
  made.pass = pass_along(std::move(axes), Shape(shared.data(), image.ndim), made.taps);
  return made;
}

void correlate_along(Argument image, const Argument& weights, std::vector<Axis> axes,
                     const hl_filter_options& filter, bool flip, const hl_array* out,
                     const hl_options* options) {
  const int leading = weights.ndim - static_cast<int>(axes.size());
  add_bank_axes(image, weights, axes);
  auto [pass, taps, numbers] = arrange(image, weights, std::move(axes), flip);
  pass.cval = filter.border == HL_BORDER_CONSTANT ? filter.cval : 0;
  std::optional<FilterSet> set;
  if (numbers.count() > 1) set.emplace(taps, leading, numbers);
  pass.weights = set ? set->at(0) : std::make_shared<Weights>(taps);
  run_filtering({image,
                 &weights,
                 {std::move(pass)},
                 filter.border,
                 static_cast<hl_method>(filter.method),
                 read_missing(filter.nan_policy, filter.has_nodata, filter.nodata),
                 set ? &*set : nullptr,
                 {filter.offset, filter.truncates != 0, filter.margin}},
                out, options);
}

}  // namespace hl

using namespace hl;

void hl_filter_options_init(hl_filter_options* filter, size_t size) { init_sized(filter, size); }

int hl_correlate(const hl_array* image, const hl_array* weights, const hl_filter_options* filter,
                 const hl_array* out, const hl_options* options) {
  return entry("correlate", [&] {
    filter_image({image, "image"}, {weights, "weights"}, read_filter_options(filter), false, out,
                 options);
  });
}

int hl_convolve(const hl_array* image, const hl_array* weights, const hl_filter_options* filter,
                const hl_array* out, const hl_options* options) {
  return entry("convolve", [&] {
    filter_image({image, "image"}, {weights, "weights"}, read_filter_options(filter), true, out,
                 options);
  });
}
