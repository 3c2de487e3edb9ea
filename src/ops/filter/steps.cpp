#include "ops/filter/steps.hpp"

#include "core/strided_loop.hpp"
#include "ops/filter/box.hpp"

namespace hl {
namespace {

// An output's error, as a fraction of its own sum|w x|.
constexpr double kFloatTolerance = 1e-4;
constexpr double kDoubleTolerance = 1e-10;

Epilogue epilogue_for(const Finish& finish, hl_dtype dtype) {
  if (!finish.truncates || is_float(dtype)) return {finish.offset};
  return {finish.offset, finish.margin, kind_of(dtype) == 'i' ? -peak_of(dtype) / 2 : 0,
          peak_of(dtype)};
}

// The last axis along which the filters differ and the image does not, or -1.
int bank_axis(const View& image, const View& numbers) {
  int axis = image.ndim - 1;
  while (axis >= 0 && (image.extents[axis] > 1 || numbers.extents[axis] == 1)) --axis;
  return axis;
}

// Halves the first axis that FilterSize::has_twins speaks of, in the views of for_each_batch.
void take_twins(FftTiling& fft, std::span<View> views) {
  int axis = 0;
  while (views[1].extents[axis] % 2 != 0 || (views.size() > 2 && views[2].strides[axis] != 0))
    ++axis;
  const i64 half = views[1].extents[axis] / 2;
  fft.twin_image = half * views[0].strides[axis];
  fft.twin_out = half * views[1].strides[axis];
  for (View& view : views) view = view.sliced(axis, 0, half);
}

// Calls visit(number of the first filter) with the plan set to each batch of planes or volumes.
// `views` are the image, the output and, if there are several filters, their numbers. The axis of
// a `bank` becomes the loop's innermost.
template <std::size_t N, class Visit>
void for_each_batch(FilterPlan& plan, const Pass& pass, std::array<View, N> views,
                    const Visit& visit, int bank = -1) {
  const int filtered = pass.outer.empty() ? 2 : 3;
  int place = bank;
  for_each_axis(pass, [&](const Axis& axis) { place -= axis.index < bank ? 1 : 0; });
  for (View& view : views) {
    view = as_planes(view, pass);
    if (bank < 0) continue;
    view = view.without_axis(place).with_axis(view.ndim - filtered - 1, view.extents[place],
                                              view.strides[place]);
  }
  if (plan.fft.has_twins) take_twins(plan.fft, views);
  for_each_loop(views, filtered, [&](const StridedLoop& loop, const auto& part) {
    plan.image = part[0].address;
    plan.out = part[1].address;
    set_arrays(plan.shape, loop, part[0], part[1], filtered == 3);
    visit(part.back().address.offset);
  });
}

// The part of an image or of its result that one filter has. `filter` is a box of the numbers.
View part_for(const Box& filter, const View& numbers, View view) {
  for (int axis = 0; axis < view.ndim; ++axis) {
    if (numbers.extents[axis] > 1 && view.extents[axis] > 1)
      view = view.sliced(axis, filter.first[axis], 1);
  }
  return view;
}

// From the first of the numbers to the last.
i64 filters_spanned(const View& numbers) {
  i64 count = 1;
  for (int axis = 0; axis < numbers.ndim; ++axis)
    count += (numbers.extents[axis] - 1) * numbers.strides[axis];
  return count;
}

// Leaves the outputs whose footprints lie inside the image, and their pixels.
void crop_to_interior(Pass& pass, View& image, View& out) {
  pass.cval = 0;
  for_each_axis(pass, [&](Axis& axis) {
    const i64 first = std::max<i64>(axis.before, 0);
    const i64 end = std::min(axis.outputs, image.extents[axis.index] + axis.before - axis.taps + 1);
    axis.outputs = std::max<i64>(end - first, 0);
    out = out.sliced(axis.index, first, axis.outputs);
    image = image.sliced(axis.index, first - axis.before, axis.outputs + axis.taps - 1);
    axis.before = 0;
  });
}

Box one_filter_of(const View& numbers) {
  Box one(numbers.shape());
  one.extents.fill(1);
  return one;
}

}  // namespace

double peak_of(hl_dtype dtype) {
  return dtype == HL_BOOL ? 1 : std::ldexp(1.0, 8 * static_cast<int>(size_of(dtype)));
}

View broadcast_against(const View& image, const View& numbers) {
  std::array shape = image.extents;
  for (int axis = 0; axis < image.ndim; ++axis) {
    if (shape[axis] == 1) shape[axis] = numbers.extents[axis];
  }
  return image.broadcast_to(Shape(shape.data(), image.ndim));
}

FilterRun::FilterRun(const Filtering& filtering, Precision precision, Call& call)
    : filtering_(filtering),
      precision_(precision),
      epilogue_(epilogue_for(filtering.finish, call.out_dtype())),
      call_(call) {}

Plan FilterRun::plan(std::span<const Pass> passes, const View& image) const {
  return plan_for(passes, filtering_.method, image, call_.device(), precision_,
                  call_.context().scratch_left());
}

Plan FilterRun::plan_set(const Pass& pass, const View& image, const View& numbers) const {
  const std::optional<Step> step = step_for_set(pass, image, numbers);
  return step ? Plan{{*step}, step->choice.cost}
              : plan({&pass, 1}, part_for(one_filter_of(numbers), numbers, image));
}

void FilterRun::run(const std::vector<Pass>& passes, const View& image, const View& out,
                    const Plan* known) const {
  const Pass& first = passes.front();
  const bool may_be_exact = may_need_exact_sums(*first.weights);
  if (may_be_exact && !epilogue_.is_plain())
    fail(HL_ERROR_VALUE, "offset and truncates take no integers whose sums may pass 2^53");
  if (may_be_exact && !first.outer.empty()) return run_volume_exactly(first, image, out);
  run_in_floats(passes, image, out, known);
  if (may_be_exact) sum_exactly(first, image, out);
}

// Exact sums need a padded copy that holds integers. If the border is none, only the outputs that
// do not reach it have them.
void FilterRun::run_volume_exactly(Pass pass, View image, View out) const {
  if (is_float(holder_of(image.dtype, pass.cval, precision_.real))) {
    run_in_floats({pass}, image, out, nullptr);
    crop_to_interior(pass, image, out);
    if (out.count() == 0) return;
  }
  run_flattened(pass, image, out,
                [&](const Pass& flat, const View& from, const View& to) { run({flat}, from, to); });
}

void FilterRun::run_in_floats(const std::vector<Pass>& passes, const View& image, const View& out,
                              const Plan* known) const {
  const bool has_rules = needs_rules(*passes.front().weights);
  if (filtering_.missing.is_plain()) {
    const Terms terms = {tolerance(), has_rules, epilogue_};
    known != nullptr ? run_steps(*known, image, out, terms)
                     : run_steps(plan(passes, image), image, out, terms);
  } else {
    filter_missing(
        filtering_, passes, image, out, precision_, call_,
        [&](std::span<const Pass> given, const View& from, const View& to, bool needs_rules) {
          run_steps(plan(given, from), from, to, {tolerance(), has_rules && needs_rules, {}});
        });
  }
}

void FilterRun::run_set(const Pass& pass, const View& image, const View& out,
                        const View& numbers) const {
  if (const std::optional<Step> step = step_for_set(pass, image, numbers))
    return run_together(*step, image, out, numbers);
  std::vector<Pass> own = {pass};
  for_each_box(numbers.shape(), one_filter_of(numbers), [&](const Box& filter) {
    own.front().weights = filtering_.set->at(filter.of(numbers).address.offset);
    run(own, part_for(filter, numbers, image), part_for(filter, numbers, out));
    call_.context().poll();
  });
}

// Missing values and exact sums depend on each filter's own totals.
std::optional<Step> FilterRun::step_for_set(const Pass& pass, const View& image,
                                            const View& numbers) const {
  const auto is_special = [&](const auto& weights) { return may_need_exact_sums(*weights); };
  if (!filtering_.missing.is_plain() || std::ranges::any_of(filtering_.set->on_host(), is_special))
    return std::nullopt;
  const int bank = bank_axis(image, numbers);
  return plan_together(pass, filters_spanned(numbers), bank < 0 ? 1 : numbers.extents[bank],
                       filtering_.method, broadcast_against(image, numbers),
                       part_for(one_filter_of(numbers), numbers, image), call_.device(), precision_,
                       call_.context().scratch_left());
}

// No sum|w x| is larger. Only for an image of integers and weights on the host.
double FilterRun::largest_sum(const Weights& weights) const {
  return std::max(peak_of(filtering_.image.dtype), std::abs(filtering_.passes.front().cval)) *
         weights.totals().gain;
}

bool FilterRun::has_known_integers(const Weights& weights) const {
  return !is_float(filtering_.image.dtype) && !weights.resident();
}

// Flat sums of small integers come right unaided if they are exact, or are rounded to integers.
bool FilterRun::needs_rules(const Weights& weights) const {
  const double cval = filtering_.passes.front().cval;
  if (!has_known_integers(weights) || std::rint(cval) != cval) return true;
  const bool rounds = !is_float(call_.out_dtype()) && !filtering_.missing.omits &&
                      epilogue_.offset == 0 && (epilogue_.span == 0 || epilogue_.margin > 0);
  return largest_sum(weights) >= (weights.are_whole() ? 0x1p24 : rounds ? 1e5 : 0);
}

bool FilterRun::may_need_exact_sums(const Weights& weights) const {
  return has_known_integers(weights) && size_of(filtering_.image.dtype) >= 4 &&
         weights.are_whole() && weights.totals().gain < 0x1p53 && largest_sum(weights) >= 0x1p53;
}

// The errors of a ratio's two sums add up.
double FilterRun::tolerance() const {
  return (precision_.promised == HL_F32 ? kFloatTolerance : kDoubleTolerance) /
         (filtering_.missing.omits ? 2 : 1);
}

FilterPlan FilterRun::plan_of(const Pass& pass, hl_method method) const {
  FilterPlan plan = {};
  plan.shape = shape_of(pass, filtering_.border);
  plan.real = precision_.real;
  plan.cval = pass.cval;
  plan.method = method;
  plan.weights_on_host = !pass.weights->resident();
  return plan;
}

FilterPlan FilterRun::plan_of(const Step& step, const View& out, const Terms& terms) const {
  FilterPlan plan = plan_of(step.pass, step.choice.method);
  plan.epilogue = terms.epilogue;
  if (plan.method != HL_METHOD_FFT) return plan;
  plan.fft = step.choice.fft;
  plan.tolerance = terms.tolerance;
  plan.fallback = fallback_of(step, out.count(), call_.device(), plan.real);
  return plan;
}

void FilterRun::run_steps(const Plan& plan, View image, const View& out, Terms terms) const {
  const Context::Scope scope(call_.context());
  const auto steps = std::span(plan.steps).first(plan.steps.size() - 1);
  terms.tolerance /= static_cast<double>(plan.steps.size());
  // Two temporaries take turns.
  i64 bytes[2] = {};
  View next = image;
  for (std::size_t index = 0; index < steps.size(); ++index) {
    next = result_of(steps[index].pass, next, precision_.real);
    bytes[index % 2] = std::max(bytes[index % 2], next.dense_bytes());
  }
  Address between[2];
  for (std::size_t index = 0; index < steps.size(); ++index) {
    if (index < 2) between[index] = call_.context().scratch(call_.backend(), bytes[index]);
    next = result_of(steps[index].pass, image, precision_.real);
    next.address = between[index % 2];
    next.device = call_.device();
    run_step(steps[index], image, next, {terms.tolerance, terms.needs_rules, {}});
    image = next;
  }
  run_step(plan.steps.back(), image, out, terms);
}

void FilterRun::run_step(const Step& step, const View& image, const View& out,
                         const Terms& terms) const {
  if (step.is_flattened) {
    return run_flattened(step.pass, image, out,
                         [&](const Pass& flat, const View& from, const View& to) {
                           run_steps(plan({&flat, 1}, from), from, to, terms);
                         });
  }
  const Context::Scope scope(call_.context());
  const Weights& weights = *step.pass.weights;
  FilterPlan plan = plan_of(step, out, terms);
  if (step.choice.is_box) {
    return for_each_batch(plan, step.pass, std::array{image, out},
                          [&](i64 /*filter*/) { filter_boxes(plan, call_); });
  }
  std::vector<std::byte> prepared, factors;
  if (weights.resident()) {
    plan.weights = call_.dense_input(*weights.resident(), plan.real).address;
  } else {
    prepared = weights.prepared(plan, precision_.promised, terms.needs_rules);
    plan.weights = {prepared.data()};
  }
  if (plan.method == HL_METHOD_FFT && plan.fallback.method == HL_METHOD_SEPARABLE) {
    factors = weights.prepared(plan.fallback_plan(), precision_.promised, terms.needs_rules);
    plan.fallback.factors = {factors.data()};
  }
  for_each_batch(plan, step.pass, std::array{image, out},
                 [&](i64 /*filter*/) { call_.backend().filter(plan, call_.context()); });
}

void FilterRun::run_together(const Step& step, const View& image, const View& out,
                             const View& numbers) const {
  const Context::Scope scope(call_.context());
  const FilterSet& set = *filtering_.set;
  FilterPlan plan = plan_of(step, out, {tolerance(), true, epilogue_});
  const int bank = bank_axis(image, numbers);
  plan.bank = bank < 0 ? 1 : numbers.extents[bank];
  const i64 first = numbers.address.offset;
  const i64 end = first + filters_spanned(numbers);
  const i64 bytes =
      (plan.weights_on_host ? plan.prepared_weights() : plan.taps()) * size_of(plan.real);
  std::vector<std::byte> prepared;
  for (i64 number = first; plan.weights_on_host && number < end; ++number) {
    const Weights& weights = *set.on_host()[number];
    const std::vector<std::byte> own =
        weights.prepared(plan, precision_.promised, needs_rules(weights));
    prepared.insert(prepared.end(), own.begin(), own.end());
  }
  const Address weights = plan.weights_on_host
                              ? Address{prepared.data()}
                              : call_.dense_input(set.all(), plan.real).address + first * bytes;
  for_each_batch(
      plan, step.pass,
      std::array{broadcast_against(image, numbers), out, numbers.broadcast_to(out.shape())},
      [&](i64 number) {
        plan.weights = weights + (number - first) * bytes;
        plan.filters = end - number;
        call_.backend().filter(plan, call_.context());
      },
      bank);
}

void FilterRun::run_flattened(const Pass& pass, const View& image, const View& out,
                              const RunPlanes& run) const {
  filter_flattened(filtering_, pass, image, out, precision_.real,
                   costs_on(call_.device(), precision_.real), call_, run);
}

void FilterRun::sum_exactly(const Pass& pass, const View& image, const View& out) const {
  ExactPlan plan = {plan_of(pass, HL_METHOD_DIRECT), nodata_in(filtering_.missing, image.dtype)};
  std::vector<std::byte> prepared = pass.weights->prepared(plan.filter, HL_F64, false);
  plan.filter.weights = {prepared.data()};
  for_each_batch(plan.filter, pass, std::array{image, out},
                 [&](i64 /*filter*/) { call_.backend().filter_exactly(plan, call_.context()); });
}

}  // namespace hl
