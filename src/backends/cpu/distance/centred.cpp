// Large float32 matrices of the Euclidean metric's relatives, by the plain Euclidean formula.
//
// Rows are centred and weighted in float64, and then rounded. That moves a distance by at most
// 2^-24 of the two rows' lengths, so pairs that are near beside those lengths are computed again by
// the ordinary formula. If a sample shows that many would be, the ordinary tiles do all of them.
//
// Cosine's unit rows need no change. If they lie close round their centre, most dot products would
// cancel, so half the squared chord is taken at once.
#include <numeric>
#include <vector>

#include "backends/cpu/distance/sample.hpp"
#include "backends/cpu/distance/tiled_engine.hpp"
#include "backends/cpu/distance/tuning.hpp"

namespace hl::cpu {
namespace {

// Unit rows lie close round a centre whose squared length is above this.
constexpr double kLeastCentreNorm = 0.995;

double norm_of(std::span<const double> row) {
  return std::transform_reduce(row.begin(), row.end(), row.begin(), 0.0);
}

std::vector<double> centre_of(const CdistPlan& plan) {
  std::vector<double> centre;
  for (const Bulk& bulk : sample_features(plan)) centre.push_back(bulk.median);
  return centre;
}

// A negative weight stands for one that is out of range, and gives NaN.
std::vector<double> weights_of(const Measure& measure, i64 features) {
  std::vector<double> weights(features, 1);
  if (measure.weights.base != nullptr)
    load_run(measure.real, measure.weights.as(), size_of(measure.real), features, weights.data());
  std::ranges::replace_if(
      weights, [](double it) { return it < 0; }, NAN);
  return weights;
}

// A result stands if it is at least the sum of its two rows' limits. The rounding then takes at
// most 1e-6 of the distance, and underflow nothing. The limit is NaN for a row out of range.
float limit_for(double norm, double floor, Metric metric) {
  if (!(norm < 0x1p100)) return NAN;
  const double square = norm / 128 + floor + 0x1p-80;
  return static_cast<float>(metric == metric_sqeuclidean ? square : std::sqrt(square / 2));
}

struct Rounded {
  Address rows;
  const float* limits;
};

Rounded round_rows(const CdistPlan& plan, bool of_x, std::span<const double> centre,
                   Backend& backend, Context& context) {
  constexpr i64 kTaskRows = 32;
  const i64 features = plan.shape.features;
  const i64 count = of_x ? plan.shape.x_rows : plan.shape.y_rows;
  const hl_dtype dtype = of_x ? plan.measure.x_dtype : plan.measure.y_dtype;
  const bool has_limits = info_of(plan.measure.formula).has(kHasLimits);
  const std::vector<double> weights = weights_of(plan.measure, features);
  const Address rows = context.scratch(backend, count * features * size_of(HL_F32));
  auto* limits = context.scratch(backend, count * size_of(HL_F32)).as<float>();
  const auto work = static_cast<double>(16 * count * features);
  parallel_for(context, ceil_div(count, kTaskRows), work, [&](i64 task) {
    auto* values = reinterpret_cast<double*>(thread_scratch(features * size_of(HL_F64)));
    for (i64 row = task * kTaskRows; row < std::min((task + 1) * kTaskRows, count); ++row) {
      const Address from =
          of_x ? plan.x + row * plan.shape.x_step : plan.y + row * plan.shape.y_step;
      float* to = rows.as<float>() + row * features;
      load_run(dtype, from.as(), size_of(dtype), features, values);
      for (i64 k = 0; k < features; ++k) values[k] = (values[k] - centre[k]) * weights[k];
      store_run(values, features, HL_F32, reinterpret_cast<std::byte*>(to), size_of(HL_F32));
      const double floor = has_limits ? 2 * from.as<double>()[limit_place(features)] : 0;
      limits[row] = limit_for(norm_of({values, values + features}), floor, plan.measure.metric);
    }
  });
  return {rows, limits};
}

// Whether few pairs fail among evenly spaced rows. Those of x lie between those of y.
bool suits(const TilePlan& rounded, const Rounded& x, const Rounded& y, Context& context) {
  const i64 down = rounded.shape.x_rows / kSampledRows;
  const i64 across = rounded.shape.y_rows / kSampledRows;
  TilePlan sample = rounded.with(rounded.part(down / 2, kSampledRows, 0, kSampledRows, {}, 0));
  sample.shape.x_step *= down;
  sample.shape.y_step *= across;
  i64 failed = 0;
  run_tile(sample, {0, kSampledRows, 0, kSampledRows}, context, {[&](const Strip& strip) {
             for (i64 r = 0; r < strip.place.rows; ++r) {
               const float limit = x.limits[down / 2 + (strip.place.row + r) * down];
               for_each_distance(strip, r, sample.measure, [&](i64 column, double distance) {
                 failed += distance >= limit + y.limits[column * across] ? 0 : 1;
               });
             }
           }});
  return failed * tuning::kPairsForRecomputed <= kSampledRows * kSampledRows;
}

template <class T>
void recompute_near_pairs(const CdistPlan& plan, const Strip& strip, const Rounded& x,
                          const Rounded& y) {
  constexpr i64 kRun = tuning::kTileColumns;
  const Tile& place = strip.place;
  for (i64 r = 0; r < place.rows; ++r) {
    for (i64 first = 0; first < place.columns; first += kRun) {
      const i64 count = std::min(kRun, place.columns - first);
      float* values = static_cast<float*>(strip.values) + r * strip.pitch + first;
      const float* limits = y.limits + place.column + first;
      const auto fails = [&, own = x.limits[place.row + r]](i64 k) {
        return values[k] >= own + limits[k] ? 0 : 1;
      };
      int failed = 0;
      for (i64 k = 0; k < count; ++k) failed += fails(k);
      if (failed == 0) continue;
      i64 columns[kRun];
      T exact[kRun];
      i64* end = columns;
      for (i64 k = 0; k < count; end += fails(k++)) *end = k;
      measure_columns(plan.part(place.row + r, 1, place.column + first, count, {}, 0), 0,
                      {columns, end}, exact);
      for (const i64 k : std::span(columns, end)) values[k] = static_cast<float>(exact[k]);
    }
  }
}

// For float32 rows.
TilePlan plainly(const CdistPlan& plan) {
  TilePlan plain = {plan, false, false};
  Measure& measure = plain.measure;
  measure.formula = Formula::euclidean_checked;  // which ignores subnormals
  measure.x_dtype = measure.y_dtype = measure.real = HL_F32;
  measure.weights = measure.factor = {};
  return plain;
}

void store_chords(const CdistPlan& plan, Context& context) {
  TilePlan squares = plainly(plan);
  squares.measure.metric = metric_sqeuclidean;
  store_tiles(squares, context, [](const Strip& strip) {
    for (float& value :
         std::span(static_cast<float*>(strip.values), strip.place.rows * strip.pitch))
      value = std::min(value / 2, 2.0F);
  });
}

}  // namespace

void CpuBackend::cdist_centred(const CdistPlan& plan, const CdistPlan& /*source*/,
                               Context& context) {
  const CdistShape& shape = plan.shape;
  if (std::min(shape.x_rows, shape.y_rows) < 2 * kSampledRows) return cdist(plan, context);
  const std::vector<double> centre = centre_of(plan);
  if (plan.measure.formula == Formula::dot) {
    const bool are_close = plan.measure.real == HL_F32 && norm_of(centre) > kLeastCentreNorm;
    return are_close ? store_chords(plan, context) : cdist(plan, context);
  }
  const i64 step = shape.features * size_of(HL_F32);
  if ((shape.x_rows + shape.y_rows) * step > context.scratch_left() / 2)
    return cdist(plan, context);
  const Context::Scope scope(context);
  const Rounded x = round_rows(plan, true, centre, *this, context);
  const Rounded y = plan.is_condensed ? x : round_rows(plan, false, centre, *this, context);
  TilePlan rounded = plainly(plan);
  rounded.x = x.rows;
  rounded.y = y.rows;
  rounded.shape.x_step = rounded.shape.y_step = step;
  if (!suits(rounded, x, y, context)) return cdist(plan, context);
  store_tiles(rounded, context, [&](const Strip& strip) {
    (plan.measure.real == HL_F32 ? recompute_near_pairs<float>
                                 : recompute_near_pairs<double>)(plan, strip, x, y);
  });
}

}  // namespace hl::cpu
