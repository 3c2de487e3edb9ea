#include "ops/filter/planner.hpp"

#include "ops/filter/box.hpp"
#include "ops/filter/flatten.hpp"
#include "runtime/devices.hpp"

namespace hl {
namespace {

// Direct sums have the least rounding error, so they win a near tie.
constexpr double kWorthSeparating = 0.97;
// An FFT has more rounding error still, and may need repair.
constexpr double kWorthTransforming = 0.96;
// For the temporary between two trips.
constexpr double kSecondTripFactor = 1.2;
// A float64 fallback takes several launches even when it is not needed, and may itself need repair.
// It is chosen only if it is this many times as quick as direct sums.
constexpr double kWorthWidening = 2;
// A fallback within these factors of the transform is better started at once: the first for any
// outliers that a sample finds, and the second for many, or for dark regions. float64 has the range
// to tell most of those without repair.
constexpr double kCheapFactor = 2.6;
constexpr double kFairFactor = 10;
constexpr double kDoubleFairFactor = 3;
// Under a smaller filter of both signs, a tile's range of values seldom proves all its outputs
// accurate, so they are examined one by one.
constexpr i64 kLeastClearedTaps = 140;

// A box that is too thin or too wide for one pass is worth two, if it is longer than this.
constexpr i64 kLongestSummedBox = 96;

// The weights with a row for each tap of the outermost axis.
Weights by_outermost(const Pass& pass) {
  const Weights& weights = *pass.weights;
  return weights.reshaped(weights.rows() * weights.columns() / pass.outer.front().taps);
}

// The factors of `matrix`, one after the other. It is the pass's weights or, for a volume,
// by_outermost. A difference goes first, while flat regions are still exactly flat. The second pass
// sees a border that the first has filtered.
std::array<Pass, 2> halves_of(const Pass& pass, const Weights& matrix, const View& image,
                              hl_dtype precision) {
  const bool swaps = matrix.are_difference(precision) && !matrix.row_is_difference(precision);
  const auto pass_of = [&](Weights half, bool is_row, Shape shape, double cval) -> Pass {
    if (pass.outer.empty())
      return pass_for(is_row ? pass.across : pass.down, {}, shape, std::move(half), cval);
    if (!is_row) return pass_for(pass.outer.front(), {}, shape, std::move(half), cval);
    return {pass.down,
            pass.across,
            std::make_shared<Weights>(half.reshaped(pass.across.taps)),
            cval,
            {pass.outer.begin() + 1, pass.outer.end()}};
  };
  auto [first, second] = swaps ? matrix.transposed().halves(precision) : matrix.halves(precision);
  const double cval = border_after(first, pass.cval, precision);
  const Pass along = pass_of(std::move(first), !swaps, image.shape(), pass.cval);
  return {along, pass_of(std::move(second), swaps, result_of(along, image, HL_F32).shape(), cval)};
}

bool has_twins(const Pass& pass, const View& image) {
  const View planes = as_planes(image, pass);
  return std::ranges::any_of(planes.shape().first(planes.ndim - 2 - pass.outer.size()),
                             [](i64 length) { return length % 2 == 0; });
}

FilterSize work_of(const Pass& pass, const View& image) {
  const i64 plane = std::max<i64>(pass.down.outputs * pass.across.outputs, 1);
  return {result_of(pass, image, HL_F32).count() / plane,
          pass.down.outputs,
          pass.across.outputs,
          pass.down.taps,
          pass.across.taps,
          pass.outer.empty() ? 1 : pass.outer.front().taps,
          1,
          count_of(image.shape().subspan(
              std::min(std::max(pass.down.index, pass.across.index) + 1, image.ndim))) > 1,
          1,
          has_twins(pass, image)};
}

struct Planner {
  hl_device device;
  Precision precision;
  hl_method method;
  i64 scratch_bytes;

  // Appends the quickest steps that `method` allows, and returns their cost.
  double plan(const Pass& pass, const View& image, std::vector<Step>& steps) const {
    if (!pass.outer.empty()) return plan_volume(pass, image, steps);
    const Weights& weights = *pass.weights;
    const FilterCosts& costs = costs_on(device, precision.real);
    const FilterSize size = work_of(pass, image);
    const bool is_forced = method == HL_METHOD_SEPARABLE;
    const bool separates = method != HL_METHOD_DIRECT && weights.rows() > 1 &&
                           weights.columns() > 1 &&
                           (is_forced ? weights.have_rank_one(precision.promised)
                                      : weights.separate_unseen(precision.promised));
    Choice sums = direct_cost(size, costs);
    if (method == HL_METHOD_AUTO && takes_boxes(pass, size)) {
      const std::optional<Choice> box = box_cost(size, costs);
      const double others = separates && weights.columns() <= costs.tiles.widest_separable
                                ? separable_cost(size, costs).cost
                                : sums.cost;
      if (box && box->cost < others) return steps.emplace_back(Step{pass, *box}).choice.cost;
    }
    // A box's long side may be a long box by itself.
    const bool is_split = weights.columns() > costs.tiles.widest_separable ||
                          (method == HL_METHOD_AUTO && is_box(weights, precision.promised) &&
                           std::max(weights.rows(), weights.columns()) > kLongestSummedBox);
    if (separates && !is_split) {
      const Choice separable = separable_cost(size, costs);
      if (is_forced || separable.cost < kWorthSeparating * sums.cost) sums = separable;
    } else if (separates && method != HL_METHOD_FFT) {
      // One transform of both axes may be quicker, but its repairs would cost rows x columns.
      std::vector<Step> halves;
      const double cost = plan_halves(pass, weights, image, halves);
      if (is_forced || cost < kWorthSeparating * sums.cost) {
        steps.insert(steps.end(), halves.begin(), halves.end());
        return cost;
      }
    }
    std::optional<Choice> transform = transform_for(weights, size, sums);
    if (method == HL_METHOD_FFT && !transform) {
      // Nothing fits, and asking for the memory will say how much it takes.
      transform = fft_cost(size, costs, INT64_MAX, INFINITY);
      if (!transform) fail(HL_ERROR_MEMORY, "weights are too large for a transform");
    }
    steps.push_back(transform ? Step{pass, *transform, fallback_for(size, sums)}
                              : Step{pass, sums});
    return steps.back().choice.cost;
  }

  double plan_volume(const Pass& pass, const View& image, std::vector<Step>& steps) const {
    const FilterCosts& costs = costs_on(device, precision.real);
    const bool has_sums = pass.outer.size() == 1 && method != HL_METHOD_FFT;
    Step best = {pass, has_sums ? direct_cost(work_of(pass, image), costs)
                                : Choice{HL_METHOD_DIRECT, INFINITY}};
    if (!has_sums || (method == HL_METHOD_AUTO && pass.weights->are_finite())) {
      const View outputs = as_planes(result_of(pass, image, precision.real), pass);
      const Choice flat =
          choose_slabs(pass, outputs.shape(), method, costs, kWorthTransforming * best.choice.cost)
              .choice;
      if (!has_sums || flat.cost < best.choice.cost) best = {pass, flat, {}, true};
    }
    if (method == HL_METHOD_AUTO || method == HL_METHOD_SEPARABLE) {
      const bool is_forced = method == HL_METHOD_SEPARABLE;
      const Weights matrix = by_outermost(pass);
      if (is_forced ? matrix.have_rank_one(precision.promised)
                    : matrix.separate_unseen(precision.promised)) {
        std::vector<Step> halves;
        const double cost = plan_halves(pass, matrix, image, halves);
        if (is_forced || cost < kWorthSeparating * best.choice.cost) {
          steps.insert(steps.end(), halves.begin(), halves.end());
          return cost;
        }
      }
    }
    return steps.emplace_back(std::move(best)).choice.cost;
  }

  [[nodiscard]] bool takes_boxes(const Pass& pass, const FilterSize& size) const {
    return is_long_box(pass, precision.promised) &&
           box_scratch_bytes(size, precision.real) <= scratch_bytes;
  }

  // An FFT that fits, if `method` names it or leaves it to be quicker than `sums`.
  [[nodiscard]] std::optional<Choice> transform_for(const Weights& weights, const FilterSize& size,
                                                    const Choice& sums) const {
    const FilterCosts& costs = costs_on(device, precision.real);
    const i64 left = left_for(size, precision.real);
    if (method == HL_METHOD_FFT) return fft_cost(size, costs, left, INFINITY);
    if (method != HL_METHOD_AUTO || !weights.are_finite()) return std::nullopt;
    const bool is_examined =
        weights.totals().has_negatives && weights.rows() * weights.columns() < kLeastClearedTaps;
    const double look =
        is_examined
            ? costs.examined_output * static_cast<double>(size.planes * size.rows * size.columns)
            : 0;
    return fft_cost(size, costs, left, kWorthTransforming * sums.cost - look);
  }

  [[nodiscard]] i64 left_for(const FilterSize& size, hl_dtype real) const {
    const i64 prepared =
        size.filters * (padded_taps(size.filter_columns) * size.filter_rows + kFirstTap + 8);
    return scratch_bytes - prepared * (size_of(precision.real) + (real != precision.real ? 8 : 0));
  }

  [[nodiscard]] Choice fallback_for(FilterSize size, const Choice& sums) const {
    if (precision.real == HL_F64 || sums.method == HL_METHOD_SEPARABLE ||
        !info_of(device).has_float64) {
      return sums;
    }
    size.has_twins = false;
    return fft_cost(size, costs_on(device, HL_F64), left_for(size, HL_F64),
                    sums.cost / kWorthWidening)
        .value_or(sums);
  }

  double plan_halves(const Pass& pass, const Weights& matrix, const View& image,
                     std::vector<Step>& steps) const {
    const auto [first, second] = halves_of(pass, matrix, image, precision.promised);
    const View between = result_of(first, image, precision.real);
    if (method == HL_METHOD_AUTO && between.dense_bytes() > scratch_bytes) return INFINITY;
    const Planner half = {device, precision, method, (scratch_bytes - between.dense_bytes()) / 2};
    const double cost = half.plan(first, image, steps);
    return kSecondTripFactor * (cost + half.plan(second, between, steps));
  }
};

}  // namespace

const FilterCosts& costs_on(hl_device device, hl_dtype real) {
  const DeviceInfo& info = info_of(device);
  return real == HL_F32 ? info.float_costs : info.double_costs;
}

bool is_outer_product(const Pass& pass, hl_dtype precision) {
  const Weights& weights = *pass.weights;
  if (pass.outer.empty())
    return weights.rows() == 1 || weights.columns() == 1 || weights.have_rank_one(precision);
  const Weights matrix = by_outermost(pass);
  if (!matrix.have_rank_one(precision)) return false;
  const auto rest =
      std::make_shared<Weights>(matrix.halves(precision).first.reshaped(pass.across.taps));
  return is_outer_product(
      {pass.down, pass.across, rest, 0, {pass.outer.begin() + 1, pass.outer.end()}}, precision);
}

std::optional<Step> plan_together(const Pass& pass, i64 filters, i64 bank, hl_method method,
                                  const View& image, const View& one, hl_device device,
                                  Precision precision, i64 scratch_bytes) {
  const bool is_line = pass.down.taps == 1 || pass.across.taps == 1;
  if (pass.outer.size() > 1 || (method == HL_METHOD_SEPARABLE && !is_line)) return std::nullopt;
  const FilterCosts& costs = costs_on(device, precision.real);
  const Planner planner = {device, precision, method, scratch_bytes};
  FilterSize size = work_of(pass, image);
  size.filters = filters;
  size.bank = bank;
  size.has_twins = bank == 1 && has_twins(pass, one);
  Step together = {pass, direct_cost(size, costs)};
  const std::optional<Choice> transform =
      pass.outer.empty() ? planner.transform_for(*pass.weights, size, together.choice)
                         : std::nullopt;
  if (transform) together = {pass, *transform, planner.fallback_for(size, together.choice)};
  if (method == HL_METHOD_FFT && !transform) return std::nullopt;
  if (method != HL_METHOD_AUTO) return together;
  std::vector<Step> steps;
  const double apart =
      static_cast<double>(filters) * (planner.plan(pass, one, steps) + costs.launch);
  return together.choice.cost <= apart ? std::optional(together) : std::nullopt;
}

// Only Gaussians and boxes have several passes, and those make the image no larger.
i64 bytes_between(std::span<const Pass> passes, hl_dtype real) {
  return std::min<i64>(std::ssize(passes) - 1, 2) * size_of(real);
}

Plan plan_for(std::span<const Pass> passes, hl_method method, View image, hl_device device,
              Precision precision, i64 scratch_bytes) {
  const i64 between = bytes_between(passes, precision.real) * image.count();
  const Planner planner = {device, precision, method,
                           (scratch_bytes - between) / std::ssize(passes)};
  Plan plan;
  for (const Pass& pass : passes) {
    plan.cost += planner.plan(pass, image, plan.steps);
    if (&pass == &passes.back()) break;
    image = result_of(pass, image, precision.real);
  }
  return plan;
}

// On the CPU the filter's spectrum is made by one thread, and so is each tile.
Cost cost_of(const Plan& plan, hl_dtype real) {
  constexpr i64 kLargestOwnKernel = 7;  // each size up to this has a kernel of its own
  const double in_picosecond = 1e-12 * info_of(kHost).speed.operations;
  const FilterCosts& costs = costs_on(kHost, real);
  Cost cost = {plan.cost * in_picosecond, 0, 0, real};
  for (const Step& step : plan.steps) {
    const bool is_fft = step.choice.method == HL_METHOD_FFT;
    const auto log_points = static_cast<int>(step.choice.fft.log_points);
    cost.launches += is_fft ? 3 : 1;
    cost.add_to_kernels(step.choice.method, std::min(step.pass.across.taps, kLargestOwnKernel + 1),
                        step.pass.outer.size(), step.choice.is_box);
    if (is_fft)
      cost.serial += std::ldexp(costs.transforms[log_points].point, log_points) * in_picosecond;
  }
  return cost;
}

Fallback fallback_of(const Step& step, i64 outputs, hl_device device, hl_dtype real) {
  const Choice& fallback = step.fallback;
  const double each = fallback.cost / static_cast<double>(outputs);
  const double factor = fallback.cost / step.choice.cost;
  const int cost = fallback.method == HL_METHOD_FFT                               ? kWideFallback
                   : factor <= kCheapFactor                                       ? kCheapFallback
                   : factor <= (real == HL_F32 ? kFairFactor : kDoubleFairFactor) ? kFairFallback
                                                                                  : kDearFallback;
  return {fallback.method, fallback.fft, {}, each / costs_on(device, real).sums.direct_tap, cost};
}

std::pair<const char*, const char*> explain(const Plan& plan, hl_method asked) {
  constexpr const char* kNames[] = {"auto", "direct", "separable", "fft"};  // as hl_method
  if (asked != HL_METHOD_AUTO) return {kNames[asked], "the call names it"};
  const Step& first = plan.steps.front();
  const auto transforms = [](const Step& step) { return step.choice.method == HL_METHOD_FFT; };
  if (plan.steps.size() > 1 && std::ranges::any_of(plan.steps, transforms)) {
    return {"fft", "the filter has rank one, and some of its factors are long"};
  }
  if (std::ranges::any_of(plan.steps, [](const Step& step) { return step.choice.is_box; }))
    return {"separable", "the filter is a long box, whose cost does not grow with its size"};
  if (plan.steps.size() > 1 || first.choice.method == HL_METHOD_SEPARABLE) {
    return {"separable", "the filter has rank one, and this is expected to be quickest"};
  }
  return {kNames[first.choice.method],
          first.pass.weights->resident()
              ? "it is expected to be quickest for the shape of the weights, which are not read on "
                "a GPU"
              : "it is expected to be quickest"};
}

}  // namespace hl
