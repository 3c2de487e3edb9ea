#include "ops/filter/missing.hpp"

namespace hl {
namespace {

// Weights whose sum is a smaller fraction of their gain are taken to sum to 0.
constexpr double kLeastSum = 1e-5;
// The range of the valid pixels is found in parts.
constexpr i64 kLeastPartPixels = 16384;
constexpr i64 kMostParts = 1024;

bool is_dense_of(const View& view, hl_dtype dtype) {
  return view.dtype == dtype && view.is_dense();
}

i64 parts_for(const View& view) {
  return std::min(ceil_div(view.count(), kLeastPartPixels), kMostParts);
}

bool reaches_border(std::span<const Pass> passes, const View& image) {
  bool reaches = false;
  for (const Pass& pass : passes) {
    for_each_axis(pass, [&](const Axis& axis) {
      if (axis.taps == 1) return;
      reaches |= axis.before > 0 || axis.outputs + axis.taps - 1 > image.extents[axis.index];
    });
  }
  return reaches;
}

}  // namespace

Missing read_missing(int nan_policy, int has_nodata, double nodata) {
  check_code(nan_policy, HL_NAN_OMIT, "nan_policy");
  return {nan_policy == HL_NAN_OMIT, has_nodata != 0 ? nodata : NAN};
}

double nodata_in(const Missing& missing, hl_dtype dtype) {
  double held = NAN;
  visit_dtype(dtype, [&]<class Stored>(Stored) {
    held = to_real<double>(from_real<Stored>(missing.nodata));
  });
  const bool is_near = is_float(dtype) && std::isfinite(held) && held != 0;
  return is_near || held == missing.nodata ? held : NAN;
}

void check_result_holds(const Missing& missing, hl_dtype dtype) {
  if (!std::isnan(missing.nodata) && std::isnan(nodata_in(missing, dtype))) {
    fail(HL_ERROR_VALUE, "nodata is ", missing.nodata, ", which a result of dtype ", name_of(dtype),
         " cannot hold");
  }
}

void check_omittable(const Weights& weights) {
  const Weights::Totals& totals = weights.totals();
  if (!(std::abs(totals.sum) > kLeastSum * totals.gain)) {
    fail(HL_ERROR_VALUE, "nan_policy is 'omit', which needs weights whose sum is finite and not ",
         "about 0, but theirs is ", totals.sum, "; use 'propagate'");
  }
}

void filter_missing(const Filtering& filtering, std::vector<Pass> passes, const View& image,
                    const View& out, Precision precision, Call& call, const RunPasses& run) {
  Context& context = call.context();
  const Context::Scope scope(context);
  const Missing& missing = filtering.missing;
  const hl_dtype real = precision.real;
  const auto like = [&](const View& view) {
    return temporary(view.shape(), real, call.device(), context);
  };
  const auto run_with_border = [&](double cval, const View& from, const View& to,
                                   bool needs_rules = true) {
    for (Pass& pass : passes) pass.cval = cval;
    run(passes, from, to, needs_rules);
  };
  const double cval = passes.front().cval;
  const bool has_cval = filtering.border == HL_BORDER_CONSTANT;
  const bool lacks_border = has_cval && (std::isnan(cval) || cval == missing.nodata);
  const bool is_average = std::ranges::all_of(
      passes, [&](const Pass& pass) { return pass.weights->are_average(precision.promised); });

  const View values = like(image);
  const View sums = is_dense_of(out, real) ? out : like(out);
  if (!is_dense_of(image, real)) transfer(image, values, context);
  MissingPlan plan = {};
  plan.from = is_dense_of(image, real) ? image.address : values.address;
  plan.to = values.address;
  plan.count = image.count();
  plan.parts = plan.range_parts = parts_for(image);
  plan.real = real;
  plan.nodata = nodata_in(missing, image.dtype);
  plan.total = is_average ? 1 : passes.front().weights->totals().sum;
  plan.cval = has_cval && !lacks_border && reaches_border(passes, image) ? cval : NAN;
  if (missing.omits) {
    const View valid = like(image);
    const View weights = like(out);
    plan.weights = valid.address;
    if (is_average) plan.range = context.scratch(call.backend(), 2 * plan.parts * size_of(real));
    call.backend().mask_missing(plan, context);
    run_with_border(lacks_border ? 0 : 1, valid, weights, false);
    run_with_border(lacks_border ? 0 : cval, values, sums);
    plan.weights = weights.address;
  } else {
    call.backend().mask_missing(plan, context);
    run_with_border(lacks_border ? NAN : cval, values, sums);
  }
  plan.from = plan.to = sums.address;
  plan.count = sums.count();
  plan.parts = parts_for(sums);
  plan.nodata = missing.nodata;
  call.backend().restore_missing(plan, context);
  if (!is_dense_of(out, real)) transfer(sums, out, context);
}

}  // namespace hl
