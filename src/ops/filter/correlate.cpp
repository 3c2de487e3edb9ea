// correlate and convolve.
#include "ops/filter/correlate.hpp"

#include "ops/filter/missing.hpp"

namespace hl {
namespace {

void check_options(const hl_filter_options& filter) {
  check_code(filter.border, HL_BORDER_WRAP, "border");
  check_code(filter.extent, HL_EXTENT_FULL, "extent");
  check_code(filter.method, HL_METHOD_FFT, "method");
}

void check_ranks(const View& image, const View& weights, const hl_filter_options& filter) {
  if (weights.ndim < 1 || weights.ndim > 2 || weights.count() == 0) {
    fail(HL_ERROR_VALUE, "weights must be 1-D or 2-D and not empty, but have shape ",
         text_of(weights.shape()));
  }
  if (image.ndim < weights.ndim) {
    fail(HL_ERROR_VALUE, "image of shape ", text_of(image.shape()),
         " has fewer axes than weights of shape ", text_of(weights.shape()));
  }
  if (filter.num_axes == 0 && image.ndim > weights.ndim) {
    fail(HL_ERROR_VALUE, "image of shape ", text_of(image.shape()),
         " has more axes than the weights, so axes is required: ",
         weights.ndim == 2 ? "(0, 1) for H x W x C, or (-2, -1) for a batch of images"
                           : "0 to filter along the first axis, or -1 along the last");
  }
  if (filter.num_axes != 0 && filter.num_axes != weights.ndim) {
    fail(HL_ERROR_VALUE, "axes has ", filter.num_axes, " values, but weights has ", weights.ndim,
         " axes");
  }
}

Axis read_axis(const View& image, const View& weights, const hl_filter_options& filter, int which,
               bool flip) {
  const int index = axis_index(filter.num_axes != 0 ? filter.axes[which] : which, image);
  const i64 length = image.extents[index];
  const i64 taps = weights.extents[which];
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

void filter_image(const Argument& image, const Argument& weights, const hl_filter_options& filter,
                  bool flip, const hl_array* out, const hl_options* options) {
  const auto [first, second] = read_axes(image, weights, filter, flip);
  const double cval = filter.border == HL_BORDER_CONSTANT ? filter.cval : 0;
  run_filtering({image,
                 &weights,
                 {pass_for(first, second, image.shape(), Weights(as_taps(weights, flip)), cval)},
                 filter.border,
                 static_cast<hl_method>(filter.method),
                 read_missing(filter.nan_policy, filter.has_nodata, filter.nodata)},
                out, options);
}

}  // namespace

std::pair<Axis, std::optional<Axis>> read_axes(const View& image, const View& weights,
                                               const hl_filter_options& filter, bool flip) {
  check_options(filter);
  check_ranks(image, weights, filter);
  const Axis first = read_axis(image, weights, filter, 0, flip);
  if (weights.ndim == 1) return {first, std::nullopt};
  const Axis second = read_axis(image, weights, filter, 1, flip);
  if (first.index == second.index) fail(HL_ERROR_VALUE, "axes names axis ", first.index, " twice");
  return {first, second};
}

View as_taps(const View& weights, bool flip) {
  const View taps = weights.ndim == 2 ? weights : weights.with_axis(1);
  return flip ? taps.flipped(0).flipped(1) : taps;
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
