// The gradients of correlate and convolve.
#include "ops/gradient.hpp"
#include "ops/filter/adjoint.hpp"
#include "ops/filter/missing.hpp"
#include "ops/filter/steps.hpp"
#include "ops/filter/weights_gradient.hpp"

namespace hl {
namespace {

void of_image(const Argument& weights, const std::vector<Axis>& axes,
              const hl_filter_options& filter, bool flip, const Argument& upstream, const View& sum,
              Call& call) {
  // Where filters share a pixel, each gives it a term.
  View each = upstream;
  for (const Axis& axis : axes)
    each.extents[axis.index] = sum.extents[axis.index + sum.ndim - upstream.ndim];
  const bool is_shared = each.count() > sum.count();
  const View terms = is_shared ? temporary(each.shape(), sum.dtype, sum.device, call.context())
                               : with_leading_axes(sum, each.ndim);
  hl_filter_options zeros = {};
  zeros.border = HL_BORDER_CONSTANT;
  zeros.method = filter.method;
  const auto spread = [&](std::vector<Axis> along, const hl_array* out, const hl_options* options) {
    correlate_along(upstream, weights, std::move(along), zeros, !flip, out, options);
  };
  spread_upstream(axes, filter.border, spread, terms, call);
  if (is_shared) sum_repeats(terms, sum, call);
}

void filter_gradient(const Argument& image, const Argument& weights,
                     const hl_filter_options& filter, bool flip, const Argument& upstream, int of,
                     const hl_array* out, const hl_options* options) {
  std::vector<Axis> axes = read_axes(image, weights, filter, flip);
  check_no_missing(read_missing(filter.nan_policy, filter.has_nodata, filter.nodata));
  View pixels = image;
  add_bank_axes(pixels, weights, axes);
  const Arrangement given = arrange(pixels, weights, axes, flip);
  View result = broadcast_against(pixels, given.numbers);
  for (const Axis& axis : axes) result.extents[axis.index] = axis.outputs;
  check_like_result(upstream, result.shape());
  const hl_dtype real = fits_float32(image.dtype) && fits_float32(upstream.dtype) ? HL_F32 : HL_F64;
  const bool is_of_weights = is_of_second(of);
  const View gradient = View::dense((is_of_weights ? weights : image).shape(), real);
  Call call({{&image, &weights, &upstream}, {out, gradient, "out", true}, "gradient"}, options);
  if (!call.has_work()) return;
  const View sum = call.dense_output(real);
  if (upstream.count() == 0) {
    fill(sum, 0, call.context());
  } else if (is_of_weights) {
    weights_gradient(pixels, upstream, arrange(pixels, sum, axes, flip), filter, call);
  } else {
    of_image(weights, axes, filter, flip, upstream, sum, call);
  }
  call.finish();
}

}  // namespace
}  // namespace hl

using namespace hl;

int hl_correlate_gradient(const hl_array* image, const hl_array* weights,
                          const hl_filter_options* filter, const hl_array* upstream, int of,
                          const hl_array* out, const hl_options* options) {
  return entry("correlate", [&] {
    filter_gradient({image, "image"}, {weights, "weights"}, read_filter_options(filter), false,
                    {upstream, "upstream"}, of, out, options);
  });
}

int hl_convolve_gradient(const hl_array* image, const hl_array* weights,
                         const hl_filter_options* filter, const hl_array* upstream, int of,
                         const hl_array* out, const hl_options* options) {
  return entry("convolve", [&] {
    filter_gradient({image, "image"}, {weights, "weights"}, read_filter_options(filter), true,
                    {upstream, "upstream"}, of, out, options);
  });
}
