#include "ops/filter/flatten.hpp"

#include <utility>

#include "ops/filter/halo.hpp"

namespace hl {
namespace {

// The padded copy and its sums take about this much, unless that is too little for one tile.
constexpr i64 kMostHostBytes = i64{128} << 20;
constexpr i64 kMostDeviceBytes = i64{2} << 30;
constexpr i64 kLeastPartInTaps = 4;
// The copies in and out are of short runs, and together take as long as this many plain ones.
constexpr double kCopies = 3;

// A part of the outputs, as planes. Its axes are those of as_planes.
struct Flat {
  Flat(const Pass& pass, Shape outputs, i64 slab) {
    const auto filtered = pass.outer.size() + 2;
    size.planes = count_of(outputs.first(outputs.size() - filtered));
    size.columns = outputs.back();
    size.filter_columns = pass.across.taps;
    slabs = ceil_div(outputs[outputs.size() - 2], slab);
    size.planes *= slabs;
    const Shape lengths = outputs.last(filtered);
    for (auto k = static_cast<int>(pass.outer.size()); k >= 0; --k) {
      const bool is_down = k == std::ssize(pass.outer);
      const i64 taps = is_down ? pass.down.taps : pass.outer[k].taps;
      pitches[k] = rows;
      size.filter_rows += (taps - 1) * rows;
      rows *= (is_down ? slab : lengths[k]) + taps - 1;
    }
    size.rows = rows - size.filter_rows + 1;
  }

  FilterSize size = {0, 0, 0, 1, 0};
  i64 slabs;
  i64 rows = 1;                            // of a padded plane
  std::array<i64, kMaxAxes> pitches = {};  // in rows, of the outer axes and of `down`
};

Weights spread_on_host(const Pass& pass, const Flat& flat) {
  std::vector<i64> places = {0};
  for (std::size_t k = 0; k <= pass.outer.size(); ++k) {
    const i64 taps = k < pass.outer.size() ? pass.outer[k].taps : pass.down.taps;
    for (const i64 first : std::exchange(places, {})) {
      for (i64 tap = 0; tap < taps; ++tap) places.push_back(first + tap * flat.pitches[k]);
    }
  }
  return pass.weights->spread_over(std::move(places));
}

Weights spread_on_device(const Pass& pass, const Flat& flat, View taps, hl_dtype real,
                         Context& context) {
  if (!taps.is_dense()) taps = copy_of(taps, real, taps.device, context);
  std::vector<i64> shape;
  for_each_axis(pass, [&](const Axis& axis) { shape.push_back(axis.taps); });
  taps = View::dense(shape, taps.dtype, taps.device, taps.address);

  const View matrix =
      temporary(std::array{flat.size.filter_rows, pass.across.taps}, real, taps.device, context);
  fill(matrix, 0, context);
  View places = View::dense(shape, matrix.dtype, matrix.device, matrix.address);
  for (int k = 0; k < places.ndim - 1; ++k) places.strides[k] = flat.pitches[k] * matrix.strides[0];
  transfer(taps, places, context);
  return Weights(matrix);
}

// The pass on planes, with its weights spread out.
Pass flat_pass(const Pass& pass, const Flat& flat, hl_dtype real, Context& context) {
  const std::optional<View>& resident = pass.weights->resident();
  Axis across = pass.across;
  across.index = 2;
  return {
      {1, flat.size.filter_rows, 0, flat.size.rows},
      across,
      std::make_shared<Weights>(resident ? spread_on_device(pass, flat, *resident, real, context)
                                         : spread_on_host(pass, flat)),
      pass.cval};
}

}  // namespace

Slabs choose_slabs(const Pass& pass, Shape outputs, hl_method method, const FilterCosts& costs,
                   double ceiling) {
  const i64 length = std::max<i64>(outputs[outputs.size() - 2], 1);
  Slabs best = {length, {method == HL_METHOD_FFT ? method : HL_METHOD_DIRECT, INFINITY}};
  for (i64 count = 1; count == 1 || 2 * length / count >= pass.down.taps;
       count += ceil_div(count, 3)) {
    const i64 slab = ceil_div(length, count);
    const Flat flat(pass, outputs, slab);
    const double copies = kCopies * costs.sums.copy * static_cast<double>(flat.size.planes) *
                          static_cast<double>(flat.rows) * static_cast<double>(flat.size.columns);
    const auto consider = [&](std::optional<Choice> choice) {
      if (!choice || choice->cost + copies >= ceiling) return;
      ceiling = choice->cost += copies;
      best = {slab, *choice};
    };
    if (method != HL_METHOD_FFT) consider(direct_cost(flat.size, costs));
    if (method != HL_METHOD_DIRECT)
      consider(fft_cost(flat.size, costs, INT64_MAX, ceiling - copies));
  }
  return best;
}

bool holds_border(hl_dtype dtype, double cval) {
  double held = NAN;
  visit_dtype(dtype,
              [&]<class Stored>(Stored) { held = to_real<double>(from_real<Stored>(cval)); });
  return (held == cval && (is_float(dtype) || std::abs(cval) < 0x1p63)) ||
         (std::isnan(held) && std::isnan(cval));
}

hl_dtype holder_of(hl_dtype stored, double cval, hl_dtype real) {
  if (holds_border(stored, cval)) return stored;
  return !is_float(stored) && size_of(stored) == 4 && holds_border(HL_I64, cval) ? HL_I64 : real;
}

void filter_flattened(const Filtering& filtering, const Pass& pass, const View& image,
                      const View& out, hl_dtype real, const FilterCosts& costs, Call& call,
                      const RunPlanes& run) {
  Context& context = call.context();
  const View pixels = as_planes(image, pass);
  const View outputs = as_planes(out, pass);
  const int down = outputs.ndim - 2;
  const hl_dtype holder = holder_of(image.dtype, pass.cval, real);
  std::array<i64, kMaxAxes> halos{}, befores{}, least{};
  int place = down - static_cast<int>(pass.outer.size());
  for_each_axis(pass, [&](const Axis& axis) {
    const bool is_across = place > down;
    halos[place] = is_across ? 0 : axis.taps - 1;
    befores[place] = is_across ? 0 : axis.before;
    least[place++] = is_across ? axis.outputs : kLeastPartInTaps * axis.taps;
  });
  // Slabs are at least half as tall as the filter, and seldom less than twice.
  const auto bytes = [&](const Box& box) {
    i64 rows = 2;
    for (int axis = 0; axis <= down; ++axis) rows *= box.extents[axis] + halos[axis];
    return rows *
           (pixels.last_extent() * size_of(holder) + outputs.last_extent() * size_of(out.dtype));
  };
  const i64 allowed = std::min(call.device() == kHost ? kMostHostBytes : kMostDeviceBytes,
                               context.scratch_left() / 2);
  Box size = shrunk(Box(outputs.shape()), bytes, allowed, least);
  std::fill_n(least.begin(), down + 1, 1);
  size = shrunk(size, bytes, context.scratch_left() / 2, least);

  for_each_box(outputs.shape(), size, [&](const Box& box) {
    const Context::Scope scope(context);
    const i64 slab = choose_slabs(pass, box.shape(), filtering.method, costs).rows;
    const Flat flat(pass, box.shape(), slab);
    const auto planes = [&](i64 columns, hl_dtype dtype) {
      return temporary(std::array{flat.size.planes, flat.rows, columns}, dtype, call.device(),
                       context);
    };
    const View padded = planes(pixels.last_extent(), holder);
    const View sums = planes(outputs.last_extent(), out.dtype);
    // Calls visit(part of the outputs, its padded part of `all`) for each slab. The last may
    // overlap.
    const auto for_each_slab = [&](const View& all, const auto& visit) {
      Box part = box;
      part.extents[down] = slab;
      std::array shape = part.extents;
      for (int axis = 0; axis <= down; ++axis) shape[axis] += halos[axis];
      shape[down + 1] = all.last_extent();
      for (i64 number = 0; number < flat.slabs; ++number) {
        part.first[down] = box.first[down] + std::min(number * slab, box.extents[down] - slab);
        visit(part, View::dense(Shape(shape.data(), box.ndim), all.dtype, all.device,
                                all.address + number * (all.dense_bytes() / flat.slabs)));
      }
    };
    for_each_slab(padded, [&](Box part, const View& to) {
      for (int axis = 0; axis <= down; ++axis) part.first[axis] -= befores[axis];
      copy_with_border(pixels, part.first, filtering.border, pass.cval, to, context);
    });
    run(flat_pass(pass, flat, real, context), padded, sums.sliced(1, 0, flat.size.rows));
    for_each_slab(sums, [&](const Box& part, View from) {
      from.extents = part.extents;
      transfer(from, part.of(outputs), context);
    });
  });
}

}  // namespace hl
