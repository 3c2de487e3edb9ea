#include "ops/filter/weights_gradient.hpp"

#include "core/strided_loop.hpp"
#include "ops/filter/halo.hpp"
#include "ops/filter/planner.hpp"
#include "ops/gradient.hpp"

namespace hl {
namespace {

constexpr int kLogLeastPitch = 5;
// A slice adds up no more pairs than this, which bounds its rounding error.
constexpr i64 kMostSlicePairs = 64;
constexpr double kTransformLaunches = 3;

// A filter that is large beside a tile is cut into pieces, each with transforms of its own.
struct Pieces {
  i64 rows, columns;
  FftTiling fft;  // with no pairs, for direct sums
  i64 slices;
};

// The length of equal pieces that leave a third of a tile's side for the outputs.
i64 piece_of(i64 taps, i64 side) { return ceil_div(taps, ceil_div(taps, ceil_div(2 * side, 3))); }

Pieces choose_pieces(const FilterShape& shape, i64 filters, int method, const FilterCosts& all) {
  const GradientCosts& costs = all.gradient;
  Pieces best = {shape.filter_rows, shape.filter_columns, {}, 0};
  if (method == HL_METHOD_DIRECT || costs.log_points == 0) return best;
  double least =
      method == HL_METHOD_FFT
          ? INFINITY
          : costs.tap * static_cast<double>(shape.loop.count * shape.out.rows * shape.out.columns) *
                static_cast<double>(round_up(best.rows, costs.patch_rows) *
                                    round_up(best.columns, costs.patch_columns));
  for (int log_pitch = kLogLeastPitch; log_pitch <= costs.log_points; ++log_pitch) {
    const i64 width = i64{1} << log_pitch, height = i64{1} << (costs.log_points - log_pitch);
    if (width > costs.widest && height > 1) continue;
    Pieces it = {piece_of(shape.filter_rows, height), piece_of(shape.filter_columns, width), {}, 0};
    FftTiling& fft = it.fft;
    fft.log_points = costs.log_points;
    fft.log_pitch = log_pitch;
    fft.rows = height - it.rows + 1;
    fft.columns = width - it.columns + 1;
    fft.across = ceil_div(shape.out.columns, fft.columns);
    fft.pairs =
        ceil_div(shape.loop.count / filters * ceil_div(shape.out.rows, fft.rows) * fft.across, 2);
    it.slices = std::max(std::min(costs.least_slices / filters, fft.pairs / 2),
                         ceil_div(fft.pairs, kMostSlicePairs));
    // A slice's one inverse transform is half of a pair's work.
    const double points =
        static_cast<double>(filters * (2 * fft.pairs + it.slices) * width * height) / 2;
    const i64 count =
        ceil_div(shape.filter_rows, it.rows) * ceil_div(shape.filter_columns, it.columns);
    const double cost =
        static_cast<double>(count) * (costs.point * points + kTransformLaunches * all.launch);
    if (cost >= least) continue;
    least = cost;
    best = it;
  }
  return best;
}

// `sum` is dense, with an axis for the filters.
void sum_piece(WeightsGradientPlan plan, i64 transformed_slices, const View& sum, Call& call) {
  Backend& backend = call.backend();
  const auto by_slices = [&](auto kernel, const View& totals, i64 wanted) {
    sum_slices(totals, wanted, call, [&](Address slices, i64 count) {
      plan.out = slices;
      plan.slices = count;
      (backend.*kernel)(plan, call.context());
    });
  };
  if (plan.fft.pairs > 0) {
    const View transformed = temporary(std::array{plan.filters, plan.taps() + 1}, plan.real,
                                       call.device(), call.context());
    by_slices(&Backend::transform_weights_gradient, transformed, transformed_slices);
    plan.transformed = transformed.address;
  }
  by_slices(&Backend::weights_gradient, sum, backend.slices_for(plan));
}

void sum_taps(const WeightsGradientPlan& whole, int method, const View& sum, Call& call) {
  const FilterShape& shape = whole.shape;
  const Pieces pieces =
      choose_pieces(shape, whole.filters, method, costs_on(call.device(), whole.real));
  for (i64 i = 0; i < shape.filter_rows; i += pieces.rows) {
    for (i64 j = 0; j < shape.filter_columns; j += pieces.columns) {
      const Context::Scope scope(call.context());
      WeightsGradientPlan plan = whole;
      plan.fft = pieces.fft;
      plan.shape.filter_rows = std::min(pieces.rows, shape.filter_rows - i);
      plan.shape.filter_columns = std::min(pieces.columns, shape.filter_columns - j);
      plan.shape.top -= i;
      plan.shape.left -= j;
      if (plan.taps() == whole.taps()) return sum_piece(plan, pieces.slices, sum, call);
      const View part =
          sum.sliced(1, i, plan.shape.filter_rows).sliced(2, j, plan.shape.filter_columns);
      const View dense = temporary(part.shape(), part.dtype, call.device(), call.context());
      sum_piece(plan, pieces.slices, dense, call);
      transfer(dense, part, call.context());
    }
  }
}

// The image on the device. The kernels know the borders of a plane, so it is given any others.
View with_outer_borders(const View& image, const Pass& pass, const hl_filter_options& options,
                        hl_dtype real, Call& call) {
  if (pass.outer.empty()) return call.input(image, real, Rows::any);
  View shaped = image;
  std::array<i64, kMaxAxes> first{};
  for (const Axis& axis : pass.outer) {
    first[axis.index] = -axis.before;
    shaped.extents[axis.index] = axis.outputs + axis.taps - 1;
  }
  const View padded = temporary(shaped.shape(), real, call.device(), call.context());
  copy_with_border(image, first, options.border, options.cval, padded, call.context());
  return padded;
}

// The planes of the image and of the upstream gradient, with each filter's next to each other. Each
// layer of a filter of more than two axes counts as one filter, which sees the image shifted.
std::array<View, 2> planes_by_filter(View image, View upstream, const Arrangement& filters) {
  const Pass& pass = filters.pass;
  image = as_planes(image, pass);
  upstream = as_planes(upstream, pass);
  const View numbers = as_planes(filters.numbers, pass);
  const int plane = image.ndim - 2, outer = plane - static_cast<int>(pass.outer.size());
  std::array views = {image, upstream};
  views[0].ndim = views[1].ndim = 0;
  const auto append = [&](View& view, i64 extent, i64 stride) {
    if (view.ndim == kMaxAxes) fail(HL_ERROR_VALUE, "the filter has too many axes for a gradient");
    view.extents[view.ndim] = extent;
    view.strides[view.ndim++] = stride;
  };
  const auto take = [&](int axis, i64 extent, i64 upstream_stride) {
    if (extent == 1) return;
    append(views[0], extent, image.extents[axis] > 1 ? image.strides[axis] : 0);
    append(views[1], extent, upstream_stride);
  };
  for (int axis = 0; axis < outer; ++axis)
    take(axis, numbers.extents[axis], upstream.strides[axis]);
  for (int axis = outer; axis < plane; ++axis) take(axis, pass.outer[axis - outer].taps, 0);
  for (int axis = 0; axis < plane; ++axis)
    take(axis, upstream.extents[axis] / numbers.extents[axis], upstream.strides[axis]);
  for (const int axis : {plane, plane + 1}) {
    append(views[0], image.extents[axis], image.strides[axis]);
    append(views[1], upstream.extents[axis], upstream.strides[axis]);
  }
  return views;
}

}  // namespace

void weights_gradient(const View& image, const View& upstream, const Arrangement& filters,
                      const hl_filter_options& options, Call& call) {
  const Pass& pass = filters.pass;
  const hl_dtype real = filters.taps.dtype;
  const std::array views = planes_by_filter(with_outer_borders(image, pass, options, real, call),
                                            call.input(upstream, real, Rows::any), filters);
  const View dense = temporary(filters.taps.shape(), real, call.device(), call.context());
  const i64 count = dense.count() / (pass.down.taps * pass.across.taps);
  const View sums = View::dense(std::array{count, pass.down.taps, pass.across.taps}, real,
                                dense.device, dense.address);
  const i64 planes = count_of(views[0].shape().first(views[0].ndim - 2)) / count;  // of a filter
  i64 done = 0;
  // With very many axes there are several loops, each of some filters or of a part of one.
  for_each_loop(views, 2, [&](const StridedLoop& loop, const auto& part) {
    const Context::Scope scope(call.context());
    WeightsGradientPlan plan = {};
    plan.image = part[0].address;
    plan.upstream = part[1].address;
    plan.shape = shape_of(pass, options.border);
    plan.shape.depth = kNoDepth;
    set_arrays(plan.shape, loop, part[0], part[1], false);
    plan.cval = options.cval;
    plan.filters = ceil_div(loop.count, planes);
    plan.real = real;
    const View own = sums.sliced(0, done / planes, plan.filters);
    const bool is_first = done % planes == 0;
    const View terms = is_first ? own : temporary(own.shape(), real, own.device, call.context());
    sum_taps(plan, options.method, terms, call);
    if (!is_first) add_into(own, terms, call);
    done += loop.count;
  });
  transfer(dense, filters.taps, call.context());
}

}  // namespace hl
