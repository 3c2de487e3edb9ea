#include "api/passes.hpp"

#include "api/call.hpp"
#include "api/devices.hpp"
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
  const Pass first = pass_along(pass.across, image.shape(), {weights.row(), {1}}, pass.cval);
  const View between = result_of(first, image, HL_F32);
  return {first, pass_along(pass.down, between.shape(), {weights.column(), {1}}, cval)};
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
    } else if (method == HL_METHOD_AUTO && weights.are_finite()) {
      best = fft_cost(size, costs, left, kWorthTransforming * best.cost).value_or(best);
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
    const Planner half = {costs, real, method, (scratch_bytes - between.dense_bytes()) / 2};
    const double cost = half.plan(first, image, steps);
    return {HL_METHOD_SEPARABLE, kSecondTripFactor * (cost + half.plan(second, between, steps))};
  }
};

struct Plan {
  std::vector<Step> steps;
  double cost = 0;
};

Plan plan_for(const Filtering& filtering, hl_device device, hl_dtype real, i64 scratch_bytes) {
  const DeviceInfo& info = info_of(device);
  // Only a Gaussian has several passes, and those keep the image's shape.
  const i64 passes = std::ssize(filtering.passes);
  const i64 between = std::min<i64>(passes - 1, 2) * filtering.image.count() * size_of(real);
  const Planner planner = {real == HL_F32 ? info.float_costs : info.double_costs, real,
                           filtering.method, (scratch_bytes - between) / passes};
  Plan plan;
  for (const Pass& pass : filtering.passes)
    plan.cost += planner.plan(pass, filtering.image, plan.steps);
  return plan;
}

// As Cost counts them. A small filter is summed directly, and planning would show in a small call.
double operations_for(const Filtering& filtering, const View& result, hl_dtype real) {
  constexpr i64 kSmallSide = 7;
  const Weights& weights = *filtering.passes.front().weights;
  if (filtering.passes.size() > 1 || std::max(weights.rows(), weights.columns()) > kSmallSide) {
    return plan_for(filtering, kHost, real, INT64_MAX).cost * 1e-12 * kCoreOperations;
  }
  const i64 each = weights.rows() * weights.columns() * (real == HL_F32 ? 1 : 2);
  return static_cast<double>(result.count()) * static_cast<double>(each);
}

void explain(const Filtering& filtering, const Plan& plan, Call& call) {
  constexpr const char* kNames[] = {"auto", "direct", "separable", "fft"};  // as hl_method
  if (filtering.method != HL_METHOD_AUTO) {
    return call.explain_method(kNames[filtering.method], "the call names it");
  }
  const Step& first = plan.steps.front();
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

// The view with the two axes last. It gains an axis of length 1, which partner_of may have named.
View as_planes(const View& view, const Pass& pass) {
  const int across = pass.across.index - (pass.across.index > pass.down.index ? 1 : 0);
  return view.with_axis(view.ndim).moved_to_end(pass.down.index).moved_to_end(across);
}

Plane plane_of(const View& view) {
  const i64 column_step = view.last_extent() > 1 ? view.last_stride() : size_of(view.dtype);
  return {view.dtype, view.extents[view.ndim - 2], view.last_extent(), view.strides[view.ndim - 2],
          column_step};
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
    const bool is_usable = given->dtype == real && given->is_dense() && given->is_aligned();
    plan.weights =
        (is_usable ? *given : copy_of(*given, real, given->device, call.context())).address;
  } else {
    prepared = pass.weights->prepared(plan);
    plan.weights = {prepared.data()};
    plan.weights_on_host = true;
  }
  const std::array planes = {as_planes(image, pass), as_planes(out, pass)};
  for_each_walk(planes, 2, [&](const Walk& walk, const auto& part) {
    plan.image = part[0].address;
    plan.out = part[1].address;
    plan.shape.walk = walk;
    plan.shape.image = plane_of(part[0]);
    plan.shape.out = plane_of(part[1]);
    call.backend().filter(plan, call.context());
  });
}

void run_steps(const Filtering& filtering, hl_dtype real, Call& call) {
  View image = call.input(filtering.image, filtering.image.dtype, Rows::any);
  // Weights on the host have been copied by now, so the output may lie over them.
  const View out =
      call.output(Rows::any, image, filtering.weights.on_host() ? image : View(filtering.weights));
  const Plan plan = plan_for(filtering, call.device(), real, call.context().scratch_left());
  // More than two steps are a Gaussian's, which keep the shape, so two temporaries can take turns.
  std::optional<View> between[2];
  for (std::size_t index = 0; index + 1 < plan.steps.size(); ++index) {
    std::optional<View>& next = between[index % 2];
    const View layout = result_of(plan.steps[index].pass, image, real);
    if (!next) next = temporary(layout.shape(), real, call.device(), call.context());
    run_step(plan.steps[index], image, *next, filtering.border, real, call);
    image = *next;
  }
  run_step(plan.steps.back(), image, out, filtering.border, real, call);
  call.finish();
}

}  // namespace

Pass pass_over(const Axis& first, const Axis& second, Weights weights, double cval) {
  if (runs_along(second, first))
    return {first, second, std::make_shared<Weights>(std::move(weights)), cval};
  return {second, first, std::make_shared<Weights>(weights.transposed()), cval};
}

Pass pass_along(const Axis& axis, Shape image, Weights weights, double cval) {
  return pass_over(axis, partner_of(axis, image), std::move(weights), cval);
}

int axis_index(int given, const View& image) {
  if (given < -image.ndim || given >= image.ndim) {
    fail(HL_ERROR_VALUE, "axes holds ", given, " but image has ", image.ndim, " axes");
  }
  return given < 0 ? given + image.ndim : given;
}

void check_border(int border) {
  if (border < HL_BORDER_REFLECT || border > HL_BORDER_WRAP)
    fail(HL_ERROR_VALUE, "unknown border ", border);
}

void run_filtering(Filtering filtering, const hl_array* out, const hl_options* options) {
  const Argument& image = filtering.image;
  const hl_dtype widened = fits_float32(image.dtype) ? HL_F32 : HL_F64;
  const View result =
      result_of(filtering.passes.front(), image, is_float(image.dtype) ? image.dtype : widened);
  Call call(
      {image, filtering.weights, result, operations_for(filtering, result, widened), "auto", true},
      out, options);

  const hl_dtype real = real_for(filtering, call.out_dtype());
  if (filtering.method == HL_METHOD_SEPARABLE)
    require_rank_one(filtering.passes.front(), real, call);
  if (call.has_work()) return run_steps(filtering, real, call);
  explain(filtering, plan_for(filtering, call.device(), real, call.context().scratch_left()), call);
}

}  // namespace hl
