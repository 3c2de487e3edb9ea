// Runs a filter's passes: settles the precision, plans, and hands each step to the back end.
#include "core/strided_loop.hpp"
#include "ops/filter/halo.hpp"
#include "ops/filter/missing.hpp"
#include "runtime/devices.hpp"
#include "runtime/streaming/chunks.hpp"

namespace hl {
namespace {

// An output's error, as a fraction of its own sum|w x|.
constexpr double kFloatTolerance = 1e-4;
constexpr double kDoubleTolerance = 1e-10;
// A chunk that is thinner than this spends much of its transfer on the halo.
constexpr i64 kLeastChunkInHalos = 4;

// No value of an integer dtype is larger.
double peak_of(hl_dtype dtype) {
  return dtype == HL_BOOL ? 1 : std::ldexp(1.0, 8 * static_cast<int>(size_of(dtype)));
}

bool is_wide_integer(hl_dtype dtype) { return !is_float(dtype) && size_of(dtype) == 8; }

// float32 sums will do unless a dtype, cval, nodata or the host's weights need more.
Precision precision_for(const Filtering& filtering, const Call& call) {
  const bool is_narrow = fits_float32(filtering.image.dtype) && fits_float32(call.out_dtype());
  const auto fits = [&](const Pass& pass) {
    const double size = std::abs(pass.cval);
    return pass.weights->fit_float32() &&
           !(std::isfinite(size) && size > std::numeric_limits<float>::max()) &&
           !(pass.weights->underflow_float32() && info_of(call.device()).has_float64);
  };
  return {is_narrow ? HL_F32 : HL_F64,
          is_narrow && std::ranges::all_of(filtering.passes, fits) ? HL_F32 : HL_F64};
}

// Some calls depend on the values of the weights. Reading them from a GPU waits for it, so a dry
// run leaves them unchecked.
void check_weights(Filtering& filtering, Call& call) {
  Pass& pass = filtering.passes.front();
  const bool must_separate = filtering.method == HL_METHOD_SEPARABLE && pass.weights->rows() > 1 &&
                             pass.weights->columns() > 1;
  const bool must_be_exact = is_wide_integer(filtering.image.dtype) && !is_float(call.out_dtype());
  if (const std::optional<View> resident = pass.weights->resident()) {
    if (!call.has_work() || !(must_separate || must_be_exact || filtering.missing.omits)) return;
    pass.weights = std::make_shared<Weights>(copy_of(*resident, HL_F64, kHost, call.context()));
  }
  const Weights& weights = *pass.weights;
  const hl_dtype promised = precision_for(filtering, call).promised;
  if (must_separate && !weights.have_rank_one(promised)) {
    fail(HL_ERROR_VALUE, "method is 'separable', but weights is not an outer product to within ",
         name_of(promised), "'s rounding; use 'auto'");
  }
  if (must_be_exact && weights.are_whole() && weights.totals().gain >= 0x1p53) {
    fail(HL_ERROR_VALUE, "the magnitudes of weights sum to 2^53 or more, so sums of ",
         name_of(filtering.image.dtype), " pixels cannot be exact; ask for a float result");
  }
  if (filtering.missing.omits) check_omittable(weights);
}

class FilterRun {
 public:
  FilterRun(const Filtering& filtering, Precision precision, Call& call)
      : filtering_(filtering), precision_(precision), call_(call), needs_rules_(needs_rules()) {}

  [[nodiscard]] Plan plan(std::span<const Pass> passes, const View& image) const {
    return plan_for(passes, filtering_.method, image, call_.device(), precision_,
                    call_.context().scratch_left());
  }

  // Both arrays are on the call's device. `known` may be the plan for them.
  void run(const std::vector<Pass>& passes, const View& image, const View& out,
           const Plan* known = nullptr) const {
    if (filtering_.missing.is_plain()) {
      known != nullptr ? run_steps(*known, image, out) : run_steps(plan(passes, image), image, out);
    } else {
      filter_missing(
          filtering_, passes, image, out, precision_, call_,
          [&](std::span<const Pass> given, const View& from, const View& to, bool needs_rules) {
            FilterRun part = *this;
            part.needs_rules_ = needs_rules_ && needs_rules;
            part.run_steps(plan(given, from), from, to);
          });
    }
    if (may_need_exact_sums()) sum_exactly(passes.front(), image, out);
  }

  void run_in_chunks() const {
    const View target = call_.target();
    const std::array halos = halos_of(filtering_);
    std::array<i64, kMaxAxes> least{};
    std::ranges::transform(halos, least.begin(),
                           [](i64 halo) { return kLeastChunkInHalos * halo; });
    const i64 between = bytes_between(filtering_.passes, precision_.real) +
                        temporaries_for(filtering_.missing) * size_of(precision_.real);
    const auto bytes = [&](const Box& box) {
      i64 pixels = 1;
      for (int axis = 0; axis < box.ndim; ++axis) {
        const bool is_cut = box.extents[axis] < target.extents[axis];
        pixels *= is_cut ? box.extents[axis] + halos[axis] : filtering_.image.extents[axis];
      }
      return pixels * size_of(filtering_.image.dtype) + std::max(pixels, box.count()) * between +
             box.count() * size_of(target.dtype);
    };
    in_chunks(call_, {target.shape(), bytes, least}, [&](const Box& box) {
      const auto [image, passes] = chunk_with_halo(filtering_, target.shape(), box, call_);
      run(passes, image, call_.output(box.of(target), Rows::any, image, image));
    });
  }

 private:
  // No sum|w x| is larger. Only for an image of integers and weights on the host.
  [[nodiscard]] double largest_sum() const {
    const Pass& pass = filtering_.passes.front();
    return std::max(peak_of(filtering_.image.dtype), std::abs(pass.cval)) *
           pass.weights->totals().gain;
  }

  [[nodiscard]] bool has_known_integers() const {
    const Pass& pass = filtering_.passes.front();
    return !is_float(filtering_.image.dtype) && !pass.weights->resident();
  }

  // Flat sums of small integers come right unaided if they are exact, or are rounded to integers.
  [[nodiscard]] bool needs_rules() const {
    const Pass& pass = filtering_.passes.front();
    if (!has_known_integers() || std::rint(pass.cval) != pass.cval) return true;
    const bool rounds = !is_float(call_.out_dtype()) && !filtering_.missing.omits;
    return largest_sum() >= (pass.weights->are_whole() ? 0x1p24 : rounds ? 1e5 : 0);
  }

  [[nodiscard]] bool may_need_exact_sums() const {
    const Weights& weights = *filtering_.passes.front().weights;
    return has_known_integers() && size_of(filtering_.image.dtype) >= 4 && weights.are_whole() &&
           weights.totals().gain < 0x1p53 && largest_sum() >= 0x1p53;
  }

  [[nodiscard]] FilterPlan plan_of(const Pass& pass, hl_method method) const {
    FilterPlan plan = {};
    plan.shape = {{},
                  {},
                  {},
                  pass.down.taps,
                  pass.across.taps,
                  pass.down.before,
                  pass.across.before,
                  filtering_.border};
    plan.real = precision_.real;
    plan.cval = pass.cval;
    plan.method = method;
    plan.weights_on_host = !pass.weights->resident();
    return plan;
  }

  // Calls visit() with the plan set to each batch of planes.
  template <class Visit>
  static void for_each_batch(FilterPlan& plan, const Pass& pass, const View& image, const View& out,
                             const Visit& visit) {
    const std::array planes = {as_planes(image, pass.down, pass.across),
                               as_planes(out, pass.down, pass.across)};
    for_each_loop(planes, 2, [&](const StridedLoop& loop, const auto& part) {
      plan.image = part[0].address;
      plan.out = part[1].address;
      plan.shape.loop = loop;
      plan.shape.image = plane_of(part[0]);
      plan.shape.out = plane_of(part[1]);
      visit();
    });
  }

  void run_step(const Step& step, const View& image, const View& out, double tolerance) const {
    const Context::Scope scope(call_.context());
    const Weights& weights = *step.pass.weights;
    FilterPlan plan = plan_of(step.pass, step.choice.method);
    std::vector<std::byte> prepared, factors;
    if (weights.resident()) {
      plan.weights = call_.dense_input(*weights.resident(), plan.real).address;
    } else {
      prepared = weights.prepared(plan, precision_.promised, needs_rules_);
      plan.weights = {prepared.data()};
    }
    if (plan.method == HL_METHOD_FFT) {
      plan.fft = step.choice.fft;
      plan.tolerance = tolerance;
      plan.fallback = fallback_of(step, out.count(), call_.device(), plan.real);
      if (plan.fallback.method == HL_METHOD_SEPARABLE) {
        factors = weights.prepared(plan.fallback_plan(), precision_.promised, needs_rules_);
        plan.fallback.factors = {factors.data()};
      }
    }
    for_each_batch(plan, step.pass, image, out,
                   [&] { call_.backend().filter(plan, call_.context()); });
  }

  void run_steps(const Plan& plan, View image, const View& out) const {
    const Context::Scope scope(call_.context());
    // The errors of the steps add up, and so do those of a ratio's two sums.
    const double tolerance = (precision_.promised == HL_F32 ? kFloatTolerance : kDoubleTolerance) /
                             static_cast<double>(plan.steps.size()) /
                             (filtering_.missing.omits ? 2 : 1);
    // More than two steps are a Gaussian's, which never grow, so two temporaries can take turns.
    Address between[2];
    for (std::size_t index = 0; index + 1 < plan.steps.size(); ++index) {
      View next = result_of(plan.steps[index].pass, image, precision_.real);
      if (index < 2) between[index] = call_.context().scratch(call_.backend(), next.dense_bytes());
      next.address = between[index % 2];
      next.device = call_.device();
      run_step(plan.steps[index], image, next, tolerance);
      image = next;
    }
    run_step(plan.steps.back(), image, out, tolerance);
  }

  void sum_exactly(const Pass& pass, const View& image, const View& out) const {
    ExactPlan plan = {plan_of(pass, HL_METHOD_DIRECT), nodata_in(filtering_.missing, image.dtype)};
    std::vector<std::byte> prepared = pass.weights->prepared(plan.filter, HL_F64, false);
    plan.filter.weights = {prepared.data()};
    for_each_batch(plan.filter, pass, image, out,
                   [&] { call_.backend().filter_exactly(plan, call_.context()); });
  }

  const Filtering& filtering_;
  Precision precision_;
  Call& call_;
  bool needs_rules_;
};

}  // namespace

void run_filtering(Filtering filtering, const hl_array* out, const hl_options* options) {
  const Argument& image = filtering.image;
  const hl_dtype widened = fits_float32(image.dtype) ? HL_F32 : HL_F64;
  const Precision usual = {widened, widened};
  const View result =
      result_of(filtering.passes.front(), image, is_float(image.dtype) ? image.dtype : widened);
  std::optional<Plan> on_host;
  const auto find_cost = [&] {
    on_host = plan_for(filtering.passes, filtering.method, image, kHost, usual, INT64_MAX);
    Cost cost = cost_of(*on_host, widened);
    if (filtering.missing.omits)
      cost = {2 * cost.operations, 2 * cost.serial, 2 * cost.launches + 2, widened, ~cost.kernels};
    cost.add_to_kernels(image.dtype);
    return cost;
  };
  Call call(
      {{&image, filtering.weights}, {out, result, "out", true}, "auto", {}, std::ref(find_cost)},
      options);
  check_weights(filtering, call);
  // A plan that has no output yet may be for one of another dtype.
  if (out != nullptr || call.has_work()) check_result_holds(filtering.missing, call.out_dtype());

  call.run([&] {
    const Precision precision = precision_for(filtering, call);
    const FilterRun filter(filtering, precision, call);
    if (!call.has_work()) {
      const auto [method, reason] = explain(filter.plan(filtering.passes, image), filtering.method);
      return call.explain_method(method, reason);
    }
    if (call.is_chunked()) {
      filter.run_in_chunks();
    } else {
      const View pixels = call.input(image, image.dtype, Rows::any);
      // Weights on the host have been copied by now, so the output may lie over them.
      const bool has_resident_weights =
          filtering.weights != nullptr && !filtering.weights->on_host();
      const View& weights = has_resident_weights ? *filtering.weights : pixels;
      const View to = call.output(call.target(), Rows::any, pixels, weights);
      const bool is_planned = on_host && call.device() == kHost && precision == usual &&
                              call.context().scratch_left() == INT64_MAX;
      filter.run(filtering.passes, pixels, to, is_planned ? &*on_host : nullptr);
    }
    call.finish();
  });
}

}  // namespace hl
