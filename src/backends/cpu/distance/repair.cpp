// Checks the results of the tiled engine's fast formulas. A scan finds whether any input is
// extreme. Pairs whose results fail their formula's check are computed again one by one, so a
// pair's distance never depends on the other pairs of its tile.
#include <utility>

#include "backends/cpu/distance/tiled_engine.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/distance/repair.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/distance/metrics-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class T>
bool holds_extreme_as(const CdistPlan& plan, bool of_x, Context& context) {
  using V = Vec<T>;
  constexpr i64 kPiece = 4096;
  const Address rows = of_x ? plan.x : plan.y;
  const hl_dtype dtype = of_x ? plan.measure.x_dtype : plan.measure.y_dtype;
  const i64 step = of_x ? plan.shape.x_step : plan.shape.y_step;
  const T* weights = plan.measure.weights.as<T>();
  i64 count = plan.shape.entries * (of_x ? plan.shape.x_rows : plan.shape.y_rows);
  if (count == 0) return false;
  i64 length = plan.shape.features;
  if (weights == nullptr && step == length * size_of(dtype)) length *= std::exchange(count, 1);
  // The second operand's offset is the index of the feature.
  const Runs runs = {{count, 1, {count}, {{step}}}, length, {0, 1}};
  std::atomic<bool> found = false;
  for_each_piece(runs, sizeof(T), context, [&](const Offsets& at, i64 size) HWY_ATTR {
    T buffer[kPiece];
    V seen(0);
    for (i64 first = at.of[1]; first < at.of[1] + size && !found; first += kPiece) {
      const i64 piece = std::min(kPiece, at.of[1] + size - first);
      const T* values = values_of(rows + at.of[0], dtype, first, piece, buffer);
      for (i64 k = 0; k < piece; k += V::kLanes) {
        const V value = V::load(values + k, piece - k);
        seen = larger_size(
            seen, weights == nullptr
                      ? extremity(value)
                      : weighted_extremity(value, V::load(weights + first + k, piece - k)));
      }
    }
    if (sum_of_lanes(seen) > 0) found = true;
  });
  return found;
}

bool holds_extreme(const CdistPlan& plan, bool of_x, Context& context) {
  return (plan.measure.real == HL_F32 ? holds_extreme_as<float>
                                      : holds_extreme_as<double>)(plan, of_x, context);
}

// measure_columns for the chord. Under cosine every pair of a data set can be near, so this has its
// own loop, in which several rows of y share the loads of x and hide each other's latency.
template <class T>
void measure_chords(const CdistPlan& plan, i64 row, std::span<const i64> columns, T* out) {
  using V = Vec<T>;
  constexpr int kTogether = 4;
  constexpr i64 kBlock = V::kLanes * kPlainTerms;
  const i64 features = plan.shape.features;
  const T* x = (plan.x + row * plan.shape.x_step).template as<T>();
  for (std::size_t first = 0; first < columns.size(); first += kTogether) {
    i64 own[kTogether];
    const T* ys[kTogether];
    double totals[kTogether] = {};
    for (int j = 0; j < kTogether; ++j) {
      own[j] = columns[std::min(first + j, columns.size() - 1)];
      ys[j] = (plan.y + own[j] * plan.shape.y_step).template as<T>();
    }
    for (i64 start = 0; start < features; start += kBlock) {
      V sums[kTogether] = {V(0), V(0), V(0), V(0)};
      const auto step = [&](i64 k, i64 count) HWY_ATTR __attribute__((always_inline)) {
        const V xs = V::load(x + k, count);
        HL_UNROLLED
        for (int j = 0; j < kTogether; ++j) {
          const V y = V::load(ys[j] + k, count);
          chord_step(&sums[j], &xs, &y, V(1), V(0));
        }
      };
      const i64 end = std::min(start + kBlock, features);
      i64 k = start;
      for (; k + V::kLanes <= end; k += V::kLanes) step(k, V::kLanes);
      if (k < end) step(k, end - k);
      HL_UNROLLED
      for (int j = 0; j < kTogether; ++j) totals[j] += sum_of_lanes(sums[j]);
    }
    for (int j = 0; j < kTogether; ++j) {
      const V total(static_cast<T>(totals[j]));
      out[own[j]] = hn::GetLane(chord_finish(&total, plan.measure.metric, V(0)).raw);
    }
  }
}

// Calls repair(columns) with the columns of one row for which check(values) is positive.
template <class T, class Check, class Repair>
HWY_INLINE void for_each_failure(const T* values, i64 count, const Check& check,
                                 const Repair& repair) {
  using V = Vec<T>;
  const typename V::Tag tag;
  i64 columns[tuning::kTileColumns + V::kLanes];
  std::size_t found = 0;
  for (i64 k = 0; k < count; k += V::kLanes) {
    const Mask<T> fails = check(V::load(values + k)) > V(0);
    if (hn::AllFalse(tag, fails)) continue;
    std::uint8_t bytes[8] = {};
    hn::StoreMaskBits(tag, hn::And(fails, hn::FirstN(tag, std::min(count - k, V::kLanes))), bytes);
    for (unsigned lanes = bytes[0] | bytes[1] << 8U; lanes != 0; lanes &= lanes - 1) {
      columns[found++] = k + __builtin_ctz(lanes);
    }
    if (found >= tuning::kTileColumns) repair(std::span(columns, std::exchange(found, 0)));
  }
  if (found > 0) repair(std::span(columns, found));
}

// Recomputes the pairs of one projected row that are below its limit (see mahalanobis.h).
template <class T>
void repair_projected(const CdistPlan& plan, i64 row, T* values) {
  using V = Vec<T>;
  const i64 length = plan.shape.features;
  const T* x = (plan.x + row * plan.shape.x_step).template as<T>();
  const V limit(x[length]);
  // Nearly every row passes, and a loop with no branch finds that out sooner.
  Mask<T> passes = limit <= V::load(values);
  for (i64 k = V::kLanes; k < plan.shape.y_rows; k += V::kLanes)
    passes = hn::And(passes, limit <= V::load(values + k));
  if (hn::AllTrue(typename V::Tag(), passes) || std::isnan(x[length])) return;
  for_each_failure(
      values, plan.shape.y_rows, [&](V some) HWY_ATTR { return choose(limit <= some, V(0), V(1)); },
      [&](std::span<const i64> columns) HWY_ATTR {
        for (const i64 column : columns) {
          const T* y = (plan.y + column * plan.shape.y_step).template as<T>();
          if (!is_below_limit(x, y, length)) continue;
          values[column] =
              project_difference<T>(plan.measure.factor.as<T>(), x, y, length / kProjectedWidth);
        }
      });
}

template <class T>
void repair_as(const TilePlan& all, const Strip& strip, const Epilogue& epilogue) {
  using V = Vec<T>;
  const Tile& place = strip.place;
  const bool cancels = info_of(all.measure.formula).has(kCancels);
  const CdistPlan plan = all.part(place.row, place.rows, place.column, place.columns, {}, 0);
  for (i64 r = 0; r < place.rows; ++r) {
    T* values = static_cast<T*>(strip.values) + r * strip.pitch;
    if (info_of(all.measure.formula).has(kHasLimits)) {
      const i64 features = plan.shape.features;
      const double* x = (plan.x + r * plan.shape.x_step).as<double>();
      const auto* factor = plan.measure.factor.as<double>();
      const V limit(static_cast<T>(x[limit_place(features)]));
      for_each_failure(
          values, place.columns, [&](V some) HWY_ATTR { return limit - some; },
          [&](std::span<const i64> columns) HWY_ATTR {
            for (const i64 column : columns) {
              const double* y = (plan.y + column * plan.shape.y_step).as<double>();
              values[column] = static_cast<T>(whiten_difference(factor, x, y, features));
            }
          });
      continue;
    }
    if (all.measure.formula == Formula::mahalanobis_fast) {
      repair_projected(plan, r, values);
      if (!all.is_extreme) continue;
    }
    if (!cancels) {
      for_each_failure(
          values, place.columns, [](V some) HWY_ATTR { return out_of_range(some); },
          [&](std::span<const i64> columns)
              HWY_ATTR { measure_columns(plan, r, columns, values); });
      continue;
    }
    const V bound(static_cast<T>(epilogue.bound_of ? epilogue.bound_of(place.row + r) : NAN));
    for_each_failure(
        values, place.columns,
        [&](V some)
            HWY_ATTR { return choose(bound <= least_chord(some), V(0), cancellation(some)); },
        [&](std::span<const i64> columns) HWY_ATTR { measure_chords(plan, r, columns, values); });
  }
}

void repair(const TilePlan& plan, const Strip& strip, const Epilogue& epilogue) {
  (plan.measure.real == HL_F32 ? repair_as<float> : repair_as<double>)(plan, strip, epilogue);
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(holds_extreme);
HWY_EXPORT(repair);

TilePlan plan_tiles(const CdistPlan& plan, Context& context, std::optional<bool> is_y_extreme) {
  const FormulaInfo& formula = info_of(plan.measure.formula);
  const bool is_projected = plan.measure.formula == Formula::mahalanobis_fast;
  TilePlan tiles = {plan, is_projected || formula.has(kCancels | kHasLimits | kAlwaysChecked),
                    false};
  const auto scan = [&](bool of_x) {
    return HWY_DYNAMIC_DISPATCH(holds_extreme)(plan, of_x, context);
  };
  if (needs_scan(plan.measure.formula) &&
      (scan(true) || (is_y_extreme ? *is_y_extreme : !plan.is_condensed && scan(false)))) {
    tiles.measure.formula = formula.if_extreme;
    tiles.is_checked = tiles.is_extreme = true;
  }
  return tiles;
}

void repair_strip(const TilePlan& plan, const Strip& strip, const Epilogue& epilogue) {
  HWY_DYNAMIC_DISPATCH(repair)(plan, strip, epilogue);
}

}  // namespace hl::cpu
#endif
