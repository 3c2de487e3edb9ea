// Elementwise formulas. Memory bandwidth is the limit, so threads matter most.
//
// A formula's kernel is a plain loop over dense arrays, which the compiler vectorises for each
// instruction set; Highway lacks products of bytes and of 64-bit integers. batches.cpp feeds every
// kernel in batches. An operand that has another dtype, is broadcast, or has short rows passes
// through a buffer in the first-level cache.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/elementwise/batches.hpp"
#include "backends/cpu/simd-inl.hpp"
#include "formulas/elementwise/arithmetic.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

using arithmetic::Form;

// `out` may be one of the inputs, but each element is independent, so vectorising is safe.
#ifdef __clang__
#define HL_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define HL_INDEPENDENT _Pragma("GCC ivdep")
#endif

template <class Kernel, int kChannels, class T>
void apply_to_pixels(const T* a, const T* b, T* out, i64 count) {
  HL_INDEPENDENT
  for (i64 i = 0; i < count; i += kChannels) {
    T pixel[kChannels];
    Kernel::apply(a + i, b + i, &pixel[0], kChannels - 1);
    HL_UNROLLED
    for (int k = 0; k < kChannels; ++k) out[i + k] = pixel[k];
  }
}

// A batch begins on a pixel, so the low bits of an element's index say whether it is alpha.
template <class Kernel, class T>
void apply_but_to_alpha(const ElementwiseOperation& operation, const T* a, const T* b, T* out,
                        i64 count) {
  using Number = hwy::MakeUnsigned<T>;
  const auto last = static_cast<Number>(operation.alpha_period - 1);
  const T least_alpha = operation.alpha_rule == HL_ALPHA_OPAQUE ? kHigh<T> : T{0};
  const bool keeps_first = operation.alpha_rule == HL_ALPHA_FIRST;
  Number number = 0;
  HL_INDEPENDENT
  for (i64 i = 0; i < count; ++i, ++number) {
    const T alpha = scalar::choose(keeps_first, a[i], least_alpha);
    out[i] = scalar::choose((number & last) == last, alpha, Kernel::apply(a[i], b[i]));
  }
}

template <class Kernel, class T>
void apply_to_batch(const ElementwiseOperation& operation, const void* first, const void* second,
                    void* to, i64 count) {
  const auto* a = static_cast<const T*>(first);
  const auto* b = static_cast<const T*>(second);
  auto* out = static_cast<T*>(to);
  if constexpr (Kernel::kForm == Form::pixels) {
    operation.alpha_period == 2 ? apply_to_pixels<Kernel, 2>(a, b, out, count)
                                : apply_to_pixels<Kernel, 4>(a, b, out, count);
  } else if constexpr (Kernel::kForm == Form::weighted) {
    const arithmetic::Weights<T> weights(operation);
    HL_INDEPENDENT
    for (i64 i = 0; i < count; ++i) out[i] = Kernel::apply(a[i], b[i], &weights.of[0]);
  } else {
    if constexpr (Kernel::kForm == Form::with_alpha && sizeof(T) <= 4) {
      if (operation.alpha_period != 0)
        return apply_but_to_alpha<Kernel>(operation, a, b, out, count);
    }
    HL_INDEPENDENT
    for (i64 i = 0; i < count; ++i) out[i] = Kernel::apply(a[i], b[i]);
  }
}

#undef HL_INDEPENDENT

template <class T>
void promote_batch(hl_dtype dtype, const void* from, i64 count, void* to) {
  auto* HWY_RESTRICT values = static_cast<T*>(to);
  if constexpr (std::is_floating_point_v<T>) {
    load_run(dtype, static_cast<const std::byte*>(from), size_of(dtype), count, values);
  } else {
    visit_dtype(dtype, [&]<class Stored>(Stored) HWY_ATTR {
      if constexpr (arithmetic::kPromotes<Stored, T>) {
        for (i64 i = 0; i < count; ++i) values[i] = to_real<T>(static_cast<const Stored*>(from)[i]);
      }
    });
  }
}

BatchKernels find_batch_kernels(const ElementwiseOperation& operation) {
  BatchKernels found = {};
  arithmetic::visit_number(operation.real, [&]<class T>(T) {
    found.promote = promote_batch<T>;
    arithmetic::visit_formula<T>(
        operation.formula, [&]<class Kernel>(Kernel) { found.apply = apply_to_batch<Kernel, T>; });
  });
  return found;
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(find_batch_kernels);

void CpuBackend::elementwise(const ElementwisePlan& plan, Context& context) {
  run_in_batches(plan, HWY_DYNAMIC_DISPATCH(find_batch_kernels)(plan.operation), context);
}

}  // namespace hl::cpu
#endif
