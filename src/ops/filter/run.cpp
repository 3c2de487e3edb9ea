// Runs a filter: checks its weights, settles the precision and the device, and brings the arrays
// there.
#include <utility>

#include "ops/filter/parts.hpp"
#include "ops/filter/steps.hpp"
#include "runtime/devices.hpp"

namespace hl {
namespace {

bool is_wide_integer(hl_dtype dtype) { return !is_float(dtype) && size_of(dtype) == 8; }

// Truncating shows any error in a sum that is nearly whole.
bool truncates_inexact_floats(const Filtering& filtering, hl_dtype result) {
  if (!filtering.finish.truncates || is_float(result)) return false;
  const Pass& pass = filtering.passes.front();
  const Weights& weights = *pass.weights;
  const double offset = filtering.finish.offset;
  const double peak = std::max(peak_of(filtering.image.dtype), std::abs(pass.cval));
  return is_float(filtering.image.dtype) || filtering.set != nullptr || !weights.are_whole() ||
         std::rint(pass.cval) != pass.cval || std::rint(offset) != offset ||
         peak * weights.totals().gain + std::abs(offset) >= 0x1p23;
}

// float32 sums will do unless a dtype, a cast, cval, nodata or the host's weights need more.
Precision precision_for(const Filtering& filtering, const Call& call) {
  const bool is_narrow = fits_float32(filtering.image.dtype) && fits_float32(call.out_dtype()) &&
                         !truncates_inexact_floats(filtering, call.out_dtype());
  const auto weights_fit = [&](const std::shared_ptr<const Weights>& weights) {
    return weights->fit_float32() &&
           !(weights->underflow_float32() && info_of(call.device()).has_float64);
  };
  const auto fits = [&](const Pass& pass) {
    const double size = std::abs(pass.cval);
    return weights_fit(pass.weights) &&
           !(std::isfinite(size) && size > std::numeric_limits<float>::max());
  };
  const bool all_fit =
      std::ranges::all_of(filtering.passes, fits) &&
      (filtering.set == nullptr || std::ranges::all_of(filtering.set->on_host(), weights_fit));
  return {is_narrow ? HL_F32 : HL_F64, is_narrow && all_fit ? HL_F32 : HL_F64};
}

// Some calls depend on the values of the weights. Reading them from a GPU waits for it, so a dry
// run leaves them unchecked.
void check_weights(Filtering& filtering, Call& call) {
  Pass& pass = filtering.passes.front();
  const bool must_separate = filtering.method == HL_METHOD_SEPARABLE && pass.weights->rows() > 1 &&
                             pass.weights->columns() > 1;
  const hl_dtype stored = filtering.image.dtype;
  const bool must_be_exact = is_wide_integer(stored) && !is_float(call.out_dtype());
  if (!must_separate && !must_be_exact && !filtering.missing.omits) return;
  if (const std::optional<View> resident = pass.weights->resident()) {
    if (!call.has_work()) return;
    const View copy = copy_of(filtering.set != nullptr ? filtering.set->all() : *resident, HL_F64,
                              kHost, call.context());
    if (filtering.set != nullptr) filtering.set->read(copy);
    pass.weights =
        filtering.set != nullptr ? filtering.set->at(0) : std::make_shared<Weights>(copy);
  }
  if (filtering.set != nullptr) filtering.set->bring_to(call, false);
  const hl_dtype promised = precision_for(filtering, call).promised;
  Pass each = pass;
  for (const auto& weights : filtering.set != nullptr
                                 ? filtering.set->on_host()
                                 : std::span(&std::as_const(pass.weights), 1)) {
    each.weights = weights;
    if (must_separate && !is_outer_product(each, promised)) {
      fail(HL_ERROR_VALUE, "method is 'separable', but weights is not an outer product to within ",
           name_of(promised), "'s rounding; use 'auto'");
    }
    if (must_be_exact && weights->are_whole() && weights->totals().gain >= 0x1p53) {
      fail(HL_ERROR_VALUE, "the magnitudes of weights sum to 2^53 or more, so sums of ",
           name_of(stored), " pixels cannot be exact; ask for a float result");
    }
    if (must_be_exact && weights->are_whole() && !pass.outer.empty() &&
        !holds_border(stored, pass.cval)) {
      fail(HL_ERROR_VALUE, "cval is ", pass.cval, ", which ", name_of(stored),
           " cannot hold, so sums over three or more axes cannot be exact; ask for a float result");
    }
    if (filtering.missing.omits) check_omittable(*weights);
  }
}

}  // namespace

void run_filtering(Filtering filtering, const hl_array* out, const hl_options* options) {
  const Argument& image = filtering.image;
  const FilterSet* const set = filtering.set;
  const hl_dtype widened = fits_float32(image.dtype) ? HL_F32 : HL_F64;
  const Precision usual = {widened, widened};
  const View whole = set != nullptr ? broadcast_against(image, set->numbers()) : View(image);
  const View result =
      result_of(filtering.passes.front(), whole, is_float(image.dtype) ? image.dtype : widened);
  std::optional<Plan> on_host;
  const auto find_cost = [&] {
    on_host = plan_for(filtering.passes, filtering.method, whole, kHost, usual, INT64_MAX);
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

  // The CPU may take over from a GPU that the weights have gone to.
  const std::optional<FilterSet> given = set != nullptr ? std::optional(*set) : std::nullopt;
  call.run([&] {
    if (given) {
      *filtering.set = *given;
      filtering.set->bring_to(call, is_float(image.dtype) || size_of(image.dtype) < 4);
      filtering.passes.front().weights = set->at(0);
    }
    const Precision precision = precision_for(filtering, call);
    const FilterRun filter(filtering, precision, call);
    const Pass& first = filtering.passes.front();
    if (!call.has_work()) {
      const auto [method, reason] =
          explain(set != nullptr ? filter.plan_set(first, image, set->numbers())
                                 : filter.plan(filtering.passes, image),
                  filtering.method);
      return call.explain_method(method, reason);
    }
    const i64 between = bytes_between(filtering.passes, precision.real) +
                        temporaries_for(filtering.missing) * size_of(precision.real);
    in_parts(filtering, between, call, [&](const FilterPart& part) {
      if (set != nullptr)
        return filter.run_set(part.passes.front(), part.image, part.out,
                              part.box.of(set->numbers()));
      const bool is_planned = on_host && call.device() == kHost && precision == usual &&
                              call.context().scratch_left() == INT64_MAX;
      filter.run(part.passes, part.image, part.out, is_planned ? &*on_host : nullptr);
    });
  });
}

}  // namespace hl
