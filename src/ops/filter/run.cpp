// Runs a filter: checks its weights, settles the precision and the device, and brings the arrays
// there.
#include <utility>

#include "ops/filter/halo.hpp"
#include "ops/filter/steps.hpp"
#include "runtime/devices.hpp"
#include "runtime/streaming/chunks.hpp"

namespace hl {
namespace {

// A chunk that is thinner than this spends much of its transfer on the halo.
constexpr i64 kLeastChunkInHalos = 4;

// A smaller image stays in a cache, in any order.
constexpr i64 kLeastCopiedPixels = 16384;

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

// Kernels run along the rows of C's order, whatever the strides, so that every layout gives the
// same bits. An array in another order is quicker to copy than to take as it is.
bool is_worth_copying(const View& view, Call& call) {
  return view.count() >= kLeastCopiedPixels && view.device == call.device() && !view.is_dense() &&
         view.dense_bytes() <= call.context().scratch_left() / 4 &&
         are_transposed(view, View::dense(view.shape(), view.dtype));
}

void run_in_chunks(const Filtering& filtering, const FilterRun& filter, hl_dtype real, Call& call) {
  const View target = call.target();
  const std::array halos = halos_of(filtering);
  std::array<i64, kMaxAxes> least{};
  std::ranges::transform(halos, least.begin(), [](i64 halo) { return kLeastChunkInHalos * halo; });
  const i64 between =
      bytes_between(filtering.passes, real) + temporaries_for(filtering.missing) * size_of(real);
  const auto bytes = [&](const Box& box) {
    i64 pixels = 1;
    for (int axis = 0; axis < box.ndim; ++axis) {
      const i64 length = filtering.image.extents[axis];
      const bool is_cut =
          box.extents[axis] < target.extents[axis] && (length > 1 || halos[axis] > 0);
      pixels *= is_cut ? box.extents[axis] + halos[axis] : length;
    }
    return pixels * size_of(filtering.image.dtype) + std::max(pixels, box.count()) * between +
           box.count() * size_of(target.dtype);
  };
  in_chunks(call, {target.shape(), bytes, least}, [&](const Box& box) {
    const auto [image, passes] = chunk_with_halo(filtering, target.shape(), box, call);
    const View out = call.output(box.of(target), Rows::any, image, image);
    filtering.set != nullptr
        ? filter.run_set(passes.front(), image, out, box.of(filtering.set->numbers()))
        : filter.run(passes, image, out);
  });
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
    if (call.is_chunked()) {
      run_in_chunks(filtering, filter, precision.real, call);
      return call.finish();
    }
    const View pixels = is_worth_copying(image, call) ? call.dense_input(image, image.dtype)
                                                      : call.input(image, image.dtype, Rows::any);
    // Weights on the host have been copied by now, so the output may lie over them.
    const bool has_resident_weights = filtering.weights != nullptr && !filtering.weights->on_host();
    const View& weights = has_resident_weights ? *filtering.weights : pixels;
    const View& target = call.target();
    const View to = is_worth_copying(target, call)
                        ? call.staged_output(target)
                        : call.output(target, Rows::any, pixels, weights);
    const bool is_planned = on_host && call.device() == kHost && precision == usual &&
                            call.context().scratch_left() == INT64_MAX;
    set != nullptr ? filter.run_set(first, pixels, to, set->numbers())
                   : filter.run(filtering.passes, pixels, to, is_planned ? &*on_host : nullptr);
    call.finish();
  });
}

}  // namespace hl
