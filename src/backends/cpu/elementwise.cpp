// Elementwise formulas, a vector at a time. Memory is the limit, so threads matter most.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>

#include "backends/cpu/pages.hpp"
#include "backends/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// Whether to write past the cache, with aligned stores and a fence after each piece. That saves
// reading a large output first. But a page that was never touched is zeroed, in the cache, on the
// first write, and ordinary stores then find it there.
bool is_worth_streaming(const ElementwisePlan& plan) {
  const i64 run_bytes = plan.runs.length * size_of(plan.dtype);
  if (run_bytes < tuning::kStreamedRunBytes ||
      plan.runs.walk.count * run_bytes < tuning::kStreamedBytes) {
    return false;
  }
  return is_resident(plan.out.as() + walk_to(&plan.runs.walk, plan.runs.walk.count / 2).of[2] +
                     run_bytes / 2);
}

// A dense run, or one element over and over, read the same way.
template <class T>
class Source {
 public:
  Source(const T* first, bool repeats)
      : first_(repeats ? copies_ : first), mask_(repeats ? 0 : -1) {
    Vec<T>(*first).store(copies_);
  }
  HWY_INLINE const T* at(i64 index) const { return first_ + (index & mask_); }

 private:
  T copies_[Vec<T>::kLanes];
  const T* first_;
  i64 mask_;
};

template <class Kernel, bool kFixesAlpha>
void apply_to_piece(const ElementwisePlan& plan, const Offsets& at, i64 count, bool streams) {
  using T = typename Kernel::Element;
  using V = Vec<T>;
  const Source<T> a((plan.a + at.of[0]).as<T>(), plan.runs.step[0] == 0);
  const Source<T> b((plan.b + at.of[1]).as<T>(), plan.runs.step[1] == 0);
  T* out = (plan.out + at.of[2]).as<T>();

  // Non-zero in alpha's lanes. A vector may be shorter than a pixel, so it is read at an offset.
  constexpr i64 kLongestPixel = 4;
  T is_alpha[V::kLanes + kLongestPixel] = {};
  const int period = plan.alpha_period;
  const i64 rule = plan.alpha_rule;
  if constexpr (kFixesAlpha) {
    for (i64 lane = period - 1; lane < std::ssize(is_alpha); lane += period) is_alpha[lane] = 1;
  }

  const auto apply = [&](i64 index, i64 lanes) HWY_ATTR {
    const V first = V::load(a.at(index), lanes);
    V result = Kernel::apply(first, V::load(b.at(index), lanes));
    if constexpr (kFixesAlpha) {
      result = choose(V::load(is_alpha + index % kLongestPixel) == V(0), result,
                      fixed_alpha(rule, first, V(kHigh<T>)));
    }
    return result;
  };
  i64 index = 0;
  if (streams) {
    index = static_cast<i64>(-reinterpret_cast<std::uintptr_t>(out) % sizeof(V) / sizeof(T));
    index = std::min(index, count);
    apply(0, index).store(out, index);
  }
  for (; index + V::kLanes <= count; index += V::kLanes) {
    prefetch_ahead(a.at(index));
    prefetch_ahead(b.at(index));
    const V result = apply(index, V::kLanes);
    streams ? hn::Stream(result.raw, typename V::Tag(), out + index) : result.store(out + index);
  }
  if (streams) hwy::FlushStream();
  if (index < count) apply(index, count - index).store(out + index, count - index);
}

void run_elementwise(const ElementwisePlan& plan, Context& context) {
  const bool streams = is_worth_streaming(plan);
  visit_arithmetic(plan.formula, plan.dtype, [&]<class Kernel>(Kernel) {
    const auto apply =
        plan.alpha_period != 0 ? apply_to_piece<Kernel, true> : apply_to_piece<Kernel, false>;
    for_each_piece(plan.runs, size_of(plan.dtype), context,
                   [&](const Offsets& at, i64 count) { apply(plan, at, count, streams); });
  });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(run_elementwise);

void CpuBackend::elementwise(const ElementwisePlan& plan, Context& context) {
  HWY_DYNAMIC_DISPATCH(run_elementwise)(plan, context);
}

}  // namespace hl::cpu
#endif
