// The gradients of filters. For the weights, a task takes a piece of one row of the filter through
// a slice of the image's tiles. It sums a few taps at a time in registers, along a row of pixels,
// and adds up the lanes once a tile.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/filter/gradient.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/filter/padded_rows.hpp"
#include "backends/cpu/simd-inl.hpp"
#include "formulas/scalar.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

#include "formulas/filter/formulas.inc"

constexpr i64 kTileRows = 16;
constexpr i64 kTileColumns = 1024;
constexpr i64 kPieceTaps = 128;
constexpr int kTapsTogether = tuning::kGradientTaps;

template <bool kSkipsZeros, class T>
HWY_INLINE void sum_taps(const T* upstream, const T* pixels, i64 columns,
                         Vec<T> (&sums)[kTapsTogether]) {
  using V = Vec<T>;
  HL_UNROLLED
  for (V& sum : sums) sum = V(0);
  for (i64 x = 0; x < columns; x += V::kLanes) {
    const V factor = V::load(upstream + x);
    HL_UNROLLED
    for (int k = 0; k < kTapsTogether; ++k) {
      const V more = multiply_add(factor, V::load(pixels + x + k), sums[k]);
      sums[k] = kSkipsZeros ? choose(factor == V(0), sums[k], more) : more;
    }
  }
}

// sums[j] += upstream[x] * pixels[x + j], for `taps` rounded up. An output that the loss does not
// use adds nothing, even if it has a NaN pixel. That takes a second, slower sum.
template <class T>
HWY_INLINE void add_row(const T* upstream, const T* pixels, i64 columns, i64 taps, Vec<T>* sums) {
  using V = Vec<T>;
  for (i64 j = 0; j < taps; j += kTapsTogether) {
    V own[kTapsTogether];
    sum_taps<false>(upstream, pixels + j, columns, own);
    V all(0);
    HL_UNROLLED
    for (const V& sum : own) all = all + sum;
    if (!hn::AllTrue(typename V::Tag(), all == all))
      sum_taps<true>(upstream, pixels + j, columns, own);
    HL_UNROLLED
    for (int k = 0; k < kTapsTogether; ++k) sums[j + k] = sums[j + k] + own[k];
  }
}

// Those of one filter.
i64 count_tiles(const WeightsGradientPlan& plan) {
  const FilterShape& shape = plan.shape;
  return shape.loop.count / plan.filters * ceil_div(shape.out.rows, kTileRows) *
         ceil_div(shape.out.columns, kTileColumns);
}

i64 count_pieces(const FilterShape& shape) {
  return shape.filter_rows * ceil_div(shape.filter_columns, kPieceTaps);
}

// The transformed sums from tap (i, j) on, or null unless `count` of them pass their check.
template <class T>
const T* kept_taps(const WeightsGradientPlan& plan, i64 filter, i64 i, i64 j, i64 count) {
  using Formulas = FilterFormulas<T>;
  if (plan.transformed.base == nullptr) return nullptr;
  const i64 planes = plan.shape.loop.count / plan.filters;
  const typename Formulas::GradientArrays arrays = {
      plan.image.as<char>(),
      plan.upstream.as<char>(),
      plan.transformed.as<T>() + filter * (plan.taps() + 1),
      filter * planes,
      planes,
      static_cast<T>(plan.cval)};
  for (i64 tap = j; tap < j + count; ++tap) {
    for (int set = 0; set < Formulas::kSampleSets; ++set) {
      if (!Formulas::is_tap_kept(&plan.shape, &arrays, i, tap, set)) return nullptr;
    }
  }
  return arrays.transformed + i * plan.shape.filter_columns + j;
}

// `number` counts the slices of all filters.
template <class T>
void sum_piece(const WeightsGradientPlan& plan, i64 number, i64 piece, Context& context) {
  using V = Vec<T>;
  const FilterShape& shape = plan.shape;
  const i64 i = piece % shape.filter_rows;
  const i64 j = piece / shape.filter_rows * kPieceTaps;
  const i64 taps = std::min(kPieceTaps, shape.filter_columns - j);
  const i64 slice = number / plan.filters;
  const i64 filter = number % plan.filters;
  T* out = plan.out.as<T>() + number * plan.taps() + i * shape.filter_columns + j;
  if (const T* kept = kept_taps<T>(plan, filter, i, j, taps)) {
    slice == 0 ? std::copy_n(kept, taps, out) : std::fill_n(out, taps, T{0});
    return;
  }
  const i64 across = ceil_div(shape.out.columns, kTileColumns);
  const i64 down = ceil_div(shape.out.rows, kTileRows);
  const PixelReader<T> reader(shape, plan.cval, 1);
  T upstream[kTileColumns];
  T pixels[kTileColumns + kPieceTaps];
  double totals[kPieceTaps] = {};
  const i64 tiles = count_tiles(plan);
  const i64 end = filter * tiles + slice_start(slice + 1, plan.slices, tiles);
  for (i64 tile = filter * tiles + slice_start(slice, plan.slices, tiles); tile < end; ++tile) {
    const Offsets at = offsets_at(&shape.loop, tile / across / down);
    const i64 top = tile / across % down * kTileRows;
    const i64 x = tile % across * kTileColumns;
    const i64 columns = std::min(kTileColumns, shape.out.columns - x);
    const i64 padded = round_up(columns, V::kLanes);
    std::fill(upstream + columns, upstream + padded, T{0});
    V sums[kPieceTaps];
    for (i64 k = 0; k < round_up(taps, kTapsTogether); ++k) sums[k] = V(0);
    for (i64 y = top; y < std::min(top + kTileRows, shape.out.rows); ++y) {
      load_run(plan.real,
               plan.upstream.as() + at.of[1] + y * shape.out.row_step + x * shape.out.column_step,
               shape.out.column_step, columns, upstream);
      reader.read(plan.image.as() + at.of[0], y + i - shape.top, x + j - shape.left,
                  padded + round_up(taps, kTapsTogether), pixels);
      add_row(upstream, pixels, padded, taps, sums);
    }
    for (i64 k = 0; k < taps; ++k) totals[k] += sum_of_lanes(sums[k]);
    context.poll();
  }
  std::copy_n(totals, taps, out);
}

i64 count_tap_slices(const WeightsGradientPlan& plan) {
  return std::min(kEnoughTasks / (plan.filters * count_pieces(plan.shape)), count_tiles(plan));
}

void run_taps(const WeightsGradientPlan& plan, Context& context) {
  const FilterShape& shape = plan.shape;
  const i64 pieces = count_pieces(shape);
  const double work = static_cast<double>(shape.loop.count * shape.out.rows * shape.out.columns) *
                      static_cast<double>(shape.filter_rows * (shape.filter_columns + 8));
  const auto sum = plan.real == HL_F32 ? sum_piece<float> : sum_piece<double>;
  parallel_for(context, plan.slices * plan.filters * pieces, work,
               [&](i64 task) { sum(plan, task / pieces, task % pieces, context); });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(count_tap_slices);
HWY_EXPORT(run_taps);

i64 CpuBackend::slices_for(const WeightsGradientPlan& plan) const {
  return HWY_DYNAMIC_DISPATCH(count_tap_slices)(plan);
}

void CpuBackend::weights_gradient(const WeightsGradientPlan& plan, Context& context) {
  HWY_DYNAMIC_DISPATCH(run_taps)(plan, context);
}

using scalar::add_compensated;

template <class real>
struct Adjoint {
#define HL_FUNCTION static
#define HL_GLOBAL
#include "formulas/filter/border_adjoint.h"
};

void CpuBackend::border_adjoint(const BorderAdjointPlan& plan, Context& context) {
  const BorderShape& shape = plan.shape;
  constexpr i64 kTaskElements = 4096;
  const i64 rows = shape.outer * shape.edges, step = ceil_div(kTaskElements, shape.inner);
  const auto work = static_cast<double>(64 * shape.outer *
                                        (shape.edges + shape.before + shape.after) * shape.inner);
  visit_real(plan.real, [&]<class T>(T) {
    parallel_for(context, ceil_div(rows, step), work, [&](i64 task) {
      for (i64 row = task * step; row < std::min((task + 1) * step, rows); ++row) {
        for (i64 k = 0; k < shape.inner; ++k)
          Adjoint<T>::collect_copies(&shape, plan.padded.as<T>(), row / shape.edges,
                                     row % shape.edges, k);
      }
    });
  });
}

}  // namespace hl::cpu
#endif
