#include "api/passes.hpp"

#include "api/bands.hpp"
#include "api/devices.hpp"
#include "api/halo.hpp"
#include "api/method.hpp"
#include "api/walks.hpp"

namespace hl {
namespace {

// An axis shorter than this does not fill a vector.
constexpr i64 kNarrow = 16;
constexpr i64 kMostChannels = 4;
// A direct sum rounds less, so it wins a near tie.
constexpr double kWorthSeparating = 0.97;
// A transform rounds more still, and its time is lost on an image full of NaN.
constexpr double kWorthTransforming = 0.96;
// For the temporary between two trips.
constexpr double kSecondTripFactor = 1.2;
// A transform knows a no-data value by its size, which each earlier step has made smaller. It looks
// this many powers of two lower still, for the difference of two such values. Past the second
// figure it would take ordinary pixels for them, so the step is summed instead.
constexpr int kLogDilutionMargin = 10;
constexpr int kLogMostDilution = 40;
// A band that is thinner than this spends much of its transfer on the halo.
constexpr i64 kLeastBandInHalos = 4;

// Kernels run along the later axis, unless it is narrow. Strides play no part in this, so that
// every layout of an image is summed in the same order.
bool runs_along(const Axis& axis, const Axis& other) {
  if (axis.index < other.index) return !runs_along(other, axis);
  return axis.outputs >= kNarrow || other.outputs < 4 * kNarrow;
}

// A 1-D filter's second axis: the innermost other one that is not narrow, else the longest that
// does not look like channels, else a new last one.
Axis partner_of(const Axis& axis, Shape image) {
  Axis partner = {static_cast<int>(image.size()), 1, 0, 1};
  for (int index = partner.index - 1; index >= 0 && partner.outputs < kNarrow; --index) {
    const i64 length = image[index];
    const bool is_channels = index > axis.index && length <= kMostChannels;
    if (index != axis.index && !is_channels && length > partner.outputs)
      partner = {index, 1, 0, length};
  }
  return partner;
}

// The shape and dtype of what a pass makes of `image`.
View result_of(const Pass& pass, const View& image, hl_dtype dtype) {
  std::array<i64, kMaxAxes> shape = image.extents;
  shape[pass.down.index] = pass.down.outputs;
  shape[pass.across.index] = pass.across.outputs;
  return View::dense(Shape(shape.data(), image.ndim), dtype);
}

// The filter's row and then its column. The second pass sees a border that the first has filtered.
std::array<Pass, 2> halves_of(const Pass& pass, const View& image) {
  const Weights& weights = *pass.weights;
  double cval = 0;
  for (const double weight : weights.row()) cval += weight == 0 ? 0 : weight * pass.cval;
  const Pass first = pass_for(pass.across, {}, image.shape(), {weights.row(), {1}}, pass.cval);
  const View between = result_of(first, image, HL_F32);
  return {first, pass_for(pass.down, {}, between.shape(), {weights.column(), {1}}, cval)};
}

struct Step {
  Pass pass;
  Choice choice;
};

struct Planner {
  const FilterCosts& costs;
  hl_dtype real;
  hl_method method;
  i64 scratch_bytes;
  double share = 1;  // the least of a pixel that has come through the earlier steps

  // Appends the quickest steps that `method` allows, and returns their cost.
  double plan(const Pass& pass, const View& image, std::vector<Step>& steps) const {
    const Weights& weights = *pass.weights;
    const i64 plane = std::max<i64>(pass.down.outputs * pass.across.outputs, 1);
    const FilterSize size = {result_of(pass, image, real).count() / plane, pass.down.outputs,
                             pass.across.outputs, weights.rows(), weights.columns()};
    Choice best = direct_cost(size, costs);
    std::vector<Step> halves;
    const bool is_forced = method == HL_METHOD_SEPARABLE;
    const bool separates = is_forced || (method == HL_METHOD_AUTO && weights.factors_keep_signs());
    if (separates && weights.rows() > 1 && weights.columns() > 1 && weights.have_rank_one(real)) {
      const Choice separable = weights.columns() <= costs.tiles.widest_separable
                                   ? separable_cost(size, costs)
                                   : plan_halves(pass, image, halves);
      if (is_forced || separable.cost < kWorthSeparating * best.cost) best = separable;
    }
    const i64 left =
        scratch_bytes - (padded_taps(weights.columns()) * weights.rows() + 12) * size_of(real);
    if (method == HL_METHOD_FFT) {
      // If nothing fits, asking for the memory will say how much it takes.
      auto choice = fft_cost(size, costs, left, INFINITY);
      if (!choice) choice = fft_cost(size, costs, INT64_MAX, INFINITY);
      if (!choice) fail(HL_ERROR_MEMORY, "weights are too large for a transform");
      best = *choice;
    } else if (method == HL_METHOD_AUTO && weights.are_finite() &&
               share >= std::ldexp(1, kLogDilutionMargin - kLogMostDilution)) {
      best = fft_cost(size, costs, left, kWorthTransforming * best.cost).value_or(best);
      if (share < 1) best.fft.log_dilution = kLogDilutionMargin - std::ilogb(share);
    }
    if (best.method == HL_METHOD_SEPARABLE && !halves.empty()) {
      steps.insert(steps.end(), halves.begin(), halves.end());
    } else {
      steps.push_back({pass, best});
    }
    return best.cost;
  }

  Choice plan_halves(const Pass& pass, const View& image, std::vector<Step>& steps) const {
    const auto [first, second] = halves_of(pass, image);
    const View between = result_of(first, image, real);
    if (method == HL_METHOD_AUTO && between.dense_bytes() > scratch_bytes) {
      return {HL_METHOD_SEPARABLE, INFINITY};
    }
    Planner half = {costs, real, method, (scratch_bytes - between.dense_bytes()) / 2, share};
    const double cost = half.plan(first, image, steps);
    half.share *= first.weights->least_share();
    return {HL_METHOD_SEPARABLE, kSecondTripFactor * (cost + half.plan(second, between, steps))};
  }
};

struct Plan {
  std::vector<Step> steps;
  double cost = 0;
};

const FilterCosts& costs_on(hl_device device, hl_dtype real) {
  const DeviceInfo& info = info_of(device);
  return real == HL_F32 ? info.float_costs : info.double_costs;
}

// For each pixel, in the temporaries between passes. Only a Gaussian has several passes, and those
// make the image no larger.
i64 bytes_between(std::span<const Pass> passes, hl_dtype real) {
  return std::min<i64>(std::ssize(passes) - 1, 2) * size_of(real);
}

Plan plan_for(std::span<const Pass> passes, hl_method method, View image, hl_device device,
              hl_dtype real, i64 scratch_bytes) {
  const i64 between = bytes_between(passes, real) * image.count();
  Planner planner = {costs_on(device, real), real, method,
                     (scratch_bytes - between) / std::ssize(passes)};
  Plan plan;
  for (const Pass& pass : passes) {
    plan.cost += planner.plan(pass, image, plan.steps);
    if (&pass == &passes.back()) break;
    image = result_of(pass, image, real);
    planner.share *= pass.weights->least_share();
  }
  return plan;
}

// For a plan of the CPU's. There the filter's spectrum is made by one thread, and so is each tile.
Cost cost_of(const Plan& plan, hl_dtype real) {
  // In a picosecond. The plan's figures are for AVX2, and Cost's for AVX-512.
  constexpr double kOperations = 0.7e-12 * kCoreOperations;
  const FilterCosts& costs = costs_on(kHost, real);
  Cost cost = {plan.cost * kOperations, 0, 0};
  for (const Step& step : plan.steps) {
    const bool is_fft = step.choice.method == HL_METHOD_FFT;
    const auto log_points = static_cast<int>(step.choice.fft.log_points);
    cost.launches += is_fft ? 3 : 1;
    if (is_fft)
      cost.serial += std::ldexp(costs.transforms[log_points].point, log_points) * kOperations;
  }
  return cost;
}

void explain(const Filtering& filtering, const Plan& plan, Call& call) {
  constexpr const char* kNames[] = {"auto", "direct", "separable", "fft"};  // as hl_method
  if (filtering.method != HL_METHOD_AUTO) {
    return call.explain_method(kNames[filtering.method], "the call names it");
  }
  const Step& first = plan.steps.front();
  const auto transforms = [](const Step& step) { return step.choice.method == HL_METHOD_FFT; };
  if (plan.steps.size() > 1 && std::ranges::any_of(plan.steps, transforms)) {
    return call.explain_method("fft", "the filter has rank one, and some of its factors are long");
  }
  if (plan.steps.size() > 1 || first.choice.method == HL_METHOD_SEPARABLE) {
    return call.explain_method("separable",
                               "the filter has rank one, and this is expected to be quickest");
  }
  call.explain_method(kNames[first.choice.method],
                      first.pass.weights->resident()
                          ? "it is expected to be quickest for the shape of the weights, which are "
                            "not read on a GPU"
                          : "it is expected to be quickest");
}

// float32 sums will do unless a dtype, cval or the host's weights need more.
hl_dtype real_for(const Filtering& filtering, hl_dtype out_dtype) {
  const auto fits = [](const Pass& pass) {
    const double size = std::abs(pass.cval);
    return pass.weights->fit_float32() &&
           !(std::isfinite(size) && size > std::numeric_limits<float>::max());
  };
  const bool is_narrow = fits_float32(filtering.image.dtype) && fits_float32(out_dtype);
  return is_narrow && std::ranges::all_of(filtering.passes, fits) ? HL_F32 : HL_F64;
}

// Reads weights that are on a GPU, which waits for it, except in a dry run.
void require_rank_one(Pass& pass, hl_dtype real, Call& call) {
  if (pass.weights->rows() == 1 || pass.weights->columns() == 1) return;
  if (const std::optional<View> resident = pass.weights->resident()) {
    if (!call.has_work()) return;
    pass.weights = std::make_shared<Weights>(copy_of(*resident, HL_F64, kHost, call.context()));
  }
  if (!pass.weights->have_rank_one(real)) {
    fail(HL_ERROR_VALUE, "method is 'separable', but weights is not an outer product to within ",
         name_of(real), "'s rounding; use 'auto'");
  }
}

void run_step(const Step& step, const View& image, const View& out, int border, hl_dtype real,
              Call& call) {
  const Pass& pass = step.pass;
  FilterPlan plan = {};
  plan.shape = {
      {}, {}, {}, pass.down.taps, pass.across.taps, pass.down.before, pass.across.before, border};
  plan.real = real;
  plan.cval = pass.cval;
  plan.method = step.choice.method;
  plan.fft = step.choice.fft;
  std::vector<std::byte> prepared;
  if (const std::optional<View>& given = pass.weights->resident()) {
    plan.weights = call.dense_input(*given, real).address;
  } else {
    prepared = pass.weights->prepared(plan);
    plan.weights = {prepared.data()};
    plan.weights_on_host = true;
  }
  const std::array planes = {as_planes(image, pass.down, pass.across),
                             as_planes(out, pass.down, pass.across)};
  for_each_walk(planes, 2, [&](const Walk& walk, const auto& part) {
    plan.image = part[0].address;
    plan.out = part[1].address;
    plan.shape.walk = walk;
    plan.shape.image = plane_of(part[0]);
    plan.shape.out = plane_of(part[1]);
    call.backend().filter(plan, call.context());
  });
}

// Both arrays are on the call's device.
void run_steps(const Plan& plan, View image, const View& out, int border, hl_dtype real,
               Call& call) {
  // More than two steps are a Gaussian's, which never grow, so two temporaries can take turns.
  Address between[2];
  for (std::size_t index = 0; index + 1 < plan.steps.size(); ++index) {
    View next = result_of(plan.steps[index].pass, image, real);
    if (index < 2) between[index] = call.context().scratch(call.backend(), next.dense_bytes());
    next.address = between[index % 2];
    next.device = call.device();
    run_step(plan.steps[index], image, next, border, real, call);
    image = next;
  }
  run_step(plan.steps.back(), image, out, border, real, call);
}

void run_in_bands(const Filtering& filtering, hl_dtype real, Call& call) {
  const View target = call.target();
  const std::array halos = halos_of(filtering);
  std::array<i64, kMaxAxes> least{};
  std::ranges::transform(halos, least.begin(), [](i64 halo) { return kLeastBandInHalos * halo; });
  const i64 between = bytes_between(filtering.passes, real);
  const auto bytes = [&](const Box& box) {
    i64 pixels = 1;
    for (int axis = 0; axis < box.ndim; ++axis) {
      const bool is_cut = box.extents[axis] < target.extents[axis];
      pixels *= is_cut ? box.extents[axis] + halos[axis] : filtering.image.extents[axis];
    }
    return pixels * (size_of(filtering.image.dtype) + between) +
           box.count() * size_of(target.dtype);
  };
  in_bands(call, {target.shape(), bytes, least}, [&](const Box& box) {
    const auto [image, passes] = band_with_halo(filtering, target.shape(), box, call);
    const View out = call.output(box.of(target), Rows::any, image, image);
    const Plan plan = plan_for(passes, filtering.method, image, call.device(), real,
                               call.context().scratch_left());
    run_steps(plan, image, out, filtering.border, real, call);
  });
}

}  // namespace

std::pair<Axis, Axis> plane_axes(const Axis& first, const std::optional<Axis>& second,
                                 Shape image) {
  const Axis other = second ? *second : partner_of(first, image);
  return runs_along(other, first) ? std::pair(first, other) : std::pair(other, first);
}

Pass pass_for(const Axis& first, const std::optional<Axis>& second, Shape image, Weights weights,
              double cval) {
  const auto [down, across] = plane_axes(first, second, image);
  return {down, across,
          std::make_shared<Weights>(down.index == first.index ? std::move(weights)
                                                              : weights.transposed()),
          cval};
}

View as_planes(const View& view, const Axis& down, const Axis& across) {
  return view.with_axis(view.ndim)
      .moved_to_end(down.index)
      .moved_to_end(across.index - (across.index > down.index ? 1 : 0));
}

Plane plane_of(const View& planes) {
  const i64 column_step = planes.last_extent() > 1 ? planes.last_stride() : size_of(planes.dtype);
  return {planes.dtype, planes.extents[planes.ndim - 2], planes.last_extent(),
          planes.strides[planes.ndim - 2], column_step};
}

int axis_index(int given, const View& image) {
  if (given < -image.ndim || given >= image.ndim) {
    fail(HL_ERROR_VALUE, "axes holds ", given, " but image has ", image.ndim, " axes");
  }
  return given < 0 ? given + image.ndim : given;
}

void run_filtering(Filtering filtering, const hl_array* out, const hl_options* options) {
  const Argument& image = filtering.image;
  const hl_dtype widened = fits_float32(image.dtype) ? HL_F32 : HL_F64;
  const View result =
      result_of(filtering.passes.front(), image, is_float(image.dtype) ? image.dtype : widened);
  const auto plan_on = [&](hl_device device, hl_dtype real, i64 scratch_bytes) {
    return plan_for(filtering.passes, filtering.method, image, device, real, scratch_bytes);
  };
  std::optional<Plan> plan;
  const auto find_cost = [&] {
    return cost_of(plan.emplace(plan_on(kHost, widened, INT64_MAX)), widened);
  };
  Call call({image, filtering.weights, result, {}, "auto", true, {}, "out", std::ref(find_cost)},
            out, options);

  const hl_dtype real = real_for(filtering, call.out_dtype());
  if (filtering.method == HL_METHOD_SEPARABLE)
    require_rank_one(filtering.passes.front(), real, call);
  const auto final_plan = [&]() -> const Plan& {
    const i64 left = call.context().scratch_left();
    const bool holds = plan && call.device() == kHost && real == widened && left == INT64_MAX;
    return holds ? *plan : plan.emplace(plan_on(call.device(), real, left));
  };
  if (!call.has_work()) return explain(filtering, final_plan(), call);
  if (call.is_banded()) {
    run_in_bands(filtering, real, call);
  } else {
    const View pixels = call.input(image, image.dtype, Rows::any);
    // Weights on the host have been copied by now, so the output may lie over them.
    const View& weights = filtering.weights.on_host() ? pixels : filtering.weights;
    const View to = call.output(call.target(), Rows::any, pixels, weights);
    run_steps(final_plan(), pixels, to, filtering.border, real, call);
  }
  call.finish();
}

}  // namespace hl
