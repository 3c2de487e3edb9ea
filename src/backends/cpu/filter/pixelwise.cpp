// The steps of a filter that take one pixel or one output at a time: missing.h, epilogue.h and
// exact_integers.h in formulas/filter/. Most are plain loops, which the compiler vectorises where
// it can.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/filter/pixelwise.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "backends/cpu/filter/flat-inl.hpp"
#include "backends/cpu/filter/padded_rows.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// Calls task(part, first, end) for each part of the plan's arrays.
template <class Task>
void each_part(const MissingPlan& plan, Context& context, const Task& task) {
  const i64 length = round_up(ceil_div(plan.count, plan.parts), 64);
  parallel_for(context, plan.parts, static_cast<double>(3 * plan.count * size_of(plan.real)),
               [&](i64 part) HWY_ATTR {
                 task(part, std::min(part * length, plan.count),
                      std::min((part + 1) * length, plan.count));
               });
}

template <class T>
void mask_part(const MissingPlan& plan, i64 part, i64 first, i64 end) {
  using V = Vec<T>;
  const V nodata(static_cast<T>(plan.nodata));
  const V fill(plan.weights.base != nullptr ? 0 : NAN);
  V low(INFINITY), high(-INFINITY);
  for (i64 k = first; k < end; k += V::kLanes) {
    const V pixels = V::load(plan.from.as<T>() + k, end - k);
    const Mask<T> is_valid = hn::And(hn::AndNot(pixels == nodata, pixels == pixels),
                                     hn::FirstN(typename V::Tag(), std::min(end - k, V::kLanes)));
    choose(is_valid, pixels, fill).store(plan.to.as<T>() + k, end - k);
    if (plan.weights.base != nullptr)
      choose(is_valid, V(1), V(0)).store(plan.weights.as<T>() + k, end - k);
    low = choose(hn::And(is_valid, pixels < low), pixels, low);
    high = choose(hn::And(is_valid, pixels > high), pixels, high);
  }
  if (plan.range.base == nullptr) return;
  plan.range.as<T>()[2 * part] = least_lane(low);
  plan.range.as<T>()[2 * part + 1] = greatest_lane(high);
}

void run_mask_missing(const MissingPlan& plan, Context& context) {
  visit_real(plan.real, [&]<class T>(T) {
    each_part(plan, context,
              [&](i64 part, i64 first, i64 end) { mask_part<T>(plan, part, first, end); });
  });
}

template <class T>
void restore_part(const MissingPlan& plan, T low, T high, i64 first, i64 end) {
  using Formulas = FilterFormulas<T>;
  T* HWY_RESTRICT sums = plan.to.as<T>();
  const T* HWY_RESTRICT weights = plan.weights.as<T>();
  const auto nodata = static_cast<T>(plan.nodata);
  const auto total = static_cast<T>(plan.total);
  if (weights == nullptr) {
    for (i64 k = first; k < end; ++k) sums[k] = Formulas::or_nodata(sums[k], nodata);
    return;
  }
  for (i64 k = first; k < end; ++k)
    sums[k] =
        Formulas::or_nodata(Formulas::rescaled(sums[k], weights[k], total, low, high), nodata);
}

void run_restore_missing(const MissingPlan& plan, Context& context) {
  visit_real(plan.real, [&]<class T>(T) {
    T low = -INFINITY, high = INFINITY;
    if (plan.range.base != nullptr) {
      low = high = static_cast<T>(plan.cval);
      for (i64 part = 0; part < plan.range_parts; ++part) {
        low = std::fmin(low, plan.range.as<T>()[2 * part]);
        high = std::fmax(high, plan.range.as<T>()[2 * part + 1]);
      }
    }
    each_part(plan, context,
              [&](i64, i64 first, i64 end) { restore_part(plan, low, high, first, end); });
  });
}

template <class T>
void finish_sums(const Epilogue& epilogue, T* HWY_RESTRICT sums, i64 count) {
  const auto offset = static_cast<T>(epilogue.offset), margin = static_cast<T>(epilogue.margin);
  const auto low = static_cast<T>(epilogue.low), span = static_cast<T>(epilogue.span);
  if (span == 0) {
    for (i64 k = 0; k < count; ++k) sums[k] += offset;
    return;
  }
  for (i64 k = 0; k < count; ++k)
    sums[k] = FilterFormulas<T>::truncated(sums[k] + offset, margin, low, span);
}

// HWY_EXPORT takes a plain name, not a template.
constexpr auto& finish_floats = finish_sums<float>;
constexpr auto& finish_doubles = finish_sums<double>;

using Exact = FilterFormulas<double>;
constexpr i64 kExactRun = 1024;

// Calls task(offsets, row, column, count) for runs that cover every plane.
template <class Task>
void each_run(const StridedLoop& loop, const Plane& plane, double work, Context& context,
              const Task& task) {
  const i64 across = ceil_div(plane.columns, kExactRun);
  const i64 rows = std::max<i64>(static_cast<i64>(1e5 / work) / plane.columns, 1);
  const i64 down = ceil_div(plane.rows, rows);
  parallel_for(context, loop.count * down * across,
               work * static_cast<double>(loop.count * plane.rows * plane.columns),
               [&](i64 number) HWY_ATTR {
                 const Offsets at = offsets_at(&loop, number / across / down);
                 const i64 first = number / across % down * rows;
                 const i64 column = number % across * kExactRun;
                 for (i64 row = first; row < std::min(first + rows, plane.rows); ++row)
                   task(at, row, column, std::min(kExactRun, plane.columns - column));
               });
}

bool may_have_rounded(const ExactPlan& plan, Context& context) {
  const FilterPlan& filter = plan.filter;
  const Plane& image = filter.shape.image;
  const double gain = filter.weights.as<double>()[kGain] * filter.weights.as<double>()[kRestore];
  std::atomic<bool> is_found = Exact::may_round(filter.cval, gain, plan.nodata);
  each_run(filter.shape.loop, image, 8, context,
           [&](Offsets at, i64 row, i64 column, i64 count) HWY_ATTR {
             double pixels[kExactRun];
             load_run(
                 static_cast<hl_dtype>(image.dtype),
                 filter.image.as() + at.of[0] + row * image.row_step + column * image.column_step,
                 image.column_step, count, pixels);
             i64 found = 0;
             for (i64 k = 0; k < count; ++k)
               found += Exact::may_round(pixels[k], gain, plan.nodata) ? 1 : 0;
             if (found > 0) is_found = true;
           });
  return is_found;
}

void run_filter_exactly(const ExactPlan& plan, Context& context) {
  if (!may_have_rounded(plan, context)) return;
  const FilterPlan& filter = plan.filter;
  const Plane& out = filter.shape.out;
  const double work = 30 * static_cast<double>(filter.taps());
  each_run(filter.shape.loop, out, work, context,
           [&](Offsets at, i64 row, i64 first, i64 count) HWY_ATTR {
             for (i64 column = first; column < first + count; ++column) {
               if (filter.taps() > kExactRun) context.poll();
               const Address to =
                   filter.out + (at.of[1] + row * out.row_step + column * out.column_step);
               Exact::Wide sum;
               double nearest = 0;
               if (Exact::sum_exactly(&filter.shape, (filter.image + at.of[0]).as<char>(),
                                      filter.weights.as<double>(), row, column, filter.cval,
                                      plan.nodata, &sum) &&
                   !Exact::store_wide(sum, out.dtype, to.as<char>(), &nearest)) {
                 store_run(&nearest, 1, static_cast<hl_dtype>(out.dtype), to.as(), out.column_step);
               }
             }
           });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(run_mask_missing);
HWY_EXPORT(run_restore_missing);
HWY_EXPORT(run_filter_exactly);
HWY_EXPORT(finish_floats);
HWY_EXPORT(finish_doubles);

void apply_epilogue(const Epilogue& epilogue, float* sums, i64 count) {
  HWY_DYNAMIC_DISPATCH(finish_floats)(epilogue, sums, count);
}

void apply_epilogue(const Epilogue& epilogue, double* sums, i64 count) {
  HWY_DYNAMIC_DISPATCH(finish_doubles)(epilogue, sums, count);
}

void CpuBackend::mask_missing(const MissingPlan& plan, Context& context) {
  HWY_DYNAMIC_DISPATCH(run_mask_missing)(plan, context);
}

void CpuBackend::restore_missing(const MissingPlan& plan, Context& context) {
  HWY_DYNAMIC_DISPATCH(run_restore_missing)(plan, context);
}

void CpuBackend::filter_exactly(const ExactPlan& plan, Context& context) {
  HWY_DYNAMIC_DISPATCH(run_filter_exactly)(plan, context);
}

}  // namespace hl::cpu
#endif
