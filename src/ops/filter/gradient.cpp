// The gradients of correlate and convolve.
#include "ops/gradient.hpp"
#include "core/strided_loop.hpp"
#include "ops/filter/correlate.hpp"

namespace hl {
namespace {

// The filter whose gradient is wanted.
struct Forward {
  const Argument& image;
  const Argument& weights;
  const Argument& upstream;
  const hl_filter_options& filter;
  bool flip;
  Axis first;
  std::optional<Axis> second;
  hl_dtype real;
};

// Adds the border of `padded` along an axis to the pixels that it is a copy of.
View border_adjoint(const View& padded, const Axis& axis, const Forward& forward, const View* to,
                    Call& call) {
  const i64 length = forward.image.extents[axis.index];
  const View shaped = padded.sliced(axis.index, 0, length);
  const View out =
      to != nullptr ? *to : temporary(shaped.shape(), forward.real, call.device(), call.context());
  const i64 inner = padded.strides[axis.index] / size_of(forward.real);
  const BorderShape shape = {out.count() / length / inner,
                             length,
                             inner,
                             axis.before,
                             padded.extents[axis.index] - length - axis.before,
                             forward.filter.border};
  call.backend().border_adjoint({padded.address, out.address, shape, forward.real}, call.context());
  return out;
}

// The flipped filter spreads each upstream value over the pixels that made it. Those of the border
// are then added to the pixels that they copy.
void of_image(const Forward& forward, const View& out, Call& call) {
  View spread = out;
  std::vector<Axis> bordered;
  const auto backwards = [&](const Axis& axis) {
    const i64 length = forward.image.extents[axis.index];
    const i64 padded = axis.outputs + axis.taps - 1;
    if (forward.filter.border == HL_BORDER_CONSTANT || padded == length) {
      return Axis{axis.index, axis.taps, axis.taps - 1 - axis.before, length};
    }
    bordered.push_back(axis);
    spread.extents[axis.index] = padded;
    return Axis{axis.index, axis.taps, axis.taps - 1, padded};
  };
  const Axis first = backwards(forward.first);
  const auto second = forward.second ? std::optional(backwards(*forward.second)) : std::nullopt;
  if (!bordered.empty())
    spread = temporary(spread.shape(), forward.real, call.device(), call.context());

  const Pass pass = pass_for(first, second, forward.upstream.shape(),
                             Weights(as_taps(forward.weights, !forward.flip)), 0);
  const hl_array array = to_array(spread);
  const hl_options options = call.inner_options();
  run_filtering({forward.upstream,
                 &forward.weights,
                 {pass},
                 HL_BORDER_CONSTANT,
                 static_cast<hl_method>(forward.filter.method)},
                &array, &options);
  for (const Axis& axis : bordered) {
    spread =
        border_adjoint(spread, axis, forward, &axis == &bordered.back() ? &out : nullptr, call);
  }
}

void of_weights(const Forward& forward, const View& out, Call& call) {
  const hl_dtype real = forward.real;
  const auto [down, across] = plane_axes(forward.first, forward.second, forward.image.shape());
  View taps = as_taps(out, forward.flip);
  if (down.index != forward.first.index) taps = taps.moved_to_end(0);
  const View sum = temporary(taps.shape(), real, call.device(), call.context());

  const auto planes_of = [&, &down = down, &across = across](const View& given) {
    // Dense arrays coalesce, so that one strided loop covers their planes.
    const View view =
        given.ndim > kLoopAxes ? call.dense_input(given, real) : call.input(given, real, Rows::any);
    return as_planes(view, {down, across, nullptr, 0});
  };
  WeightsGradientPlan plan = {};
  plan.shape = {
      {},      {}, {}, down.taps, across.taps, down.before, across.before, forward.filter.border,
      kNoDepth};
  plan.cval = forward.filter.cval;
  plan.real = real;
  for_each_loop(std::array{planes_of(forward.image), planes_of(forward.upstream)}, 2,
                [&](const StridedLoop& loop, const auto& part) {
                  plan.image = part[0].address;
                  plan.upstream = part[1].address;
                  plan.shape.loop = loop;
                  plan.shape.image = plane_of(part[0]);
                  plan.shape.out = plane_of(part[1]);
                });
  sum_slices(sum, call.backend().slices_for(plan), call, [&](Address slices, i64 count) {
    plan.out = slices;
    plan.slices = count;
    call.backend().weights_gradient(plan, call.context());
  });
  transfer(sum, taps, call.context());
}

void filter_gradient(const Argument& image, const Argument& weights,
                     const hl_filter_options& filter, bool flip, const Argument& upstream, int of,
                     const hl_array* out, const hl_options* options) {
  const std::vector<Axis> axes = read_axes(image, weights, filter, flip);
  if (weights.ndim > 2 || std::ssize(axes) < weights.ndim)
    fail(HL_ERROR_UNSUPPORTED, "the gradient is for one filter of one or two axes");
  const Axis first = axes.front();
  const auto second = axes.size() > 1 ? std::optional(axes.back()) : std::nullopt;
  if (filter.nan_policy != HL_NAN_PROPAGATE || filter.has_nodata != 0) {
    fail(HL_ERROR_UNSUPPORTED, "the gradient takes neither nan_policy nor nodata");
  }
  View result = image;
  result.extents[first.index] = first.outputs;
  if (second) result.extents[second->index] = second->outputs;
  check_like_result(upstream, result.shape());
  const hl_dtype real = fits_float32(image.dtype) && fits_float32(upstream.dtype) ? HL_F32 : HL_F64;
  const bool is_of_weights = is_of_second(of);
  const View gradient = View::dense((is_of_weights ? weights : image).shape(), real);
  Call call({{&image, &weights, &upstream}, {out, gradient, "out", true}, "direct"}, options);
  if (!call.has_work()) return;
  const View sum = call.dense_output(real);
  if (upstream.count() == 0) {
    fill(sum, 0, call.context());
  } else {
    (is_of_weights ? of_weights : of_image)(
        {image, weights, upstream, filter, flip, first, second, real}, sum, call);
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
