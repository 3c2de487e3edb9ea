// Elementwise formulas. A thread takes a few 16-byte packs of a run, and starts all of its loads
// before it uses one. That saturates memory even if only one operand comes from there.
//
// There is a kernel for each type that formulas compute in, and it switches on the formula.
#include <bit>

#include "backends/gpu/cuda/elementwise/packs.cuh"

namespace hl::cuda {
namespace {

using arithmetic::Form;
using arithmetic::Weights;

// How runs are mapped to threads. The threads of a group take neighbouring packs, several times
// over.
struct ThreadMapping {
  i64 threads_per_run;
  int group;             // a power of two: a warp, unless the runs are short
  int sizes[kOperands];  // of the dtypes
  bool is_aligned;       // every run of every operand, for its packs
  bool is_unchecked_division;
};

// Division of integers of up to 32 bits in float64, or for a float16 result in float32. `/` tests
// each operand's range, and a zero sends the whole warp down a long path. These operands need no
// test, and their quotients lie too far from any tie for the last correction's error to show.
struct UncheckedDivision {
  static constexpr Arithmetic kFormula = Arithmetic::divide_floats;
  static constexpr Form kForm = Form::plain;

  static bool serves(const ElementwisePlan& plan) {
    const auto is_small_integer = [](hl_dtype dtype) {
      return !is_float(dtype) && size_of(dtype) <= 4;
    };
    return plan.operation.formula == kFormula &&
           (plan.dtypes[2] == HL_F16 ||
            (is_small_integer(plan.dtypes[0]) && is_small_integer(plan.dtypes[1])));
  }

  template <class T>
  static __device__ __forceinline__ T apply(T a, T b) {
    const T inverse = reciprocal(b);
    const T guess = a * inverse;
    const T result = fma(fma(-b, guess, a), inverse, guess);
    // With a zero or an infinity, the corrections give NaN or lose the sign.
    return fabs(result) > 0 ? result : a * rough_reciprocal(b);
  }
};

// Single bytes or 16-bit integers would keep the integer units busier than memory, so they go
// several to a word.
template <Arithmetic kFormula, class T>
__device__ __forceinline__ unsigned apply_to_word(unsigned a, unsigned b) {
  using enum Arithmetic;
#define HL_BY_SIZE(name) (sizeof(T) == 1 ? name##4(a, b) : name##2(a, b))
#define HL_BY_TYPE(signed_name, unsigned_name) \
  (std::is_signed_v<T> ? HL_BY_SIZE(signed_name) : HL_BY_SIZE(unsigned_name))
  if (kFormula == add_wrapped) return HL_BY_SIZE(__vadd);
  if (kFormula == subtract_wrapped) return HL_BY_SIZE(__vsub);
  if (kFormula == add_saturated) return HL_BY_TYPE(__vaddss, __vaddus);
  if (kFormula == subtract_saturated) return HL_BY_TYPE(__vsubss, __vsubus);
  if (kFormula == least) return HL_BY_TYPE(__vmins, __vminu);
  if (kFormula == greatest) return HL_BY_TYPE(__vmaxs, __vmaxu);
  a = HL_BY_TYPE(__vabsdiffs, __vabsdiffu);
  b = sizeof(T) == 1 ? 0x7f7f7f7f : 0x7fff7fff;
  return kFormula == absdiff_saturated && std::is_signed_v<T> ? HL_BY_SIZE(__vminu) : a;
#undef HL_BY_TYPE
#undef HL_BY_SIZE
}

template <class Kernel, class T>
constexpr bool kGoesByWords = (sizeof(T) <= 2) && (Kernel::kForm <= Form::with_alpha) &&
                              (Kernel::kFormula != Arithmetic::multiply_wrapped) &&
                              (Kernel::kFormula != Arithmetic::multiply_saturated);

template <class Kernel, int kChannels, class T, int kLanes>
__device__ __forceinline__ void apply_to_pixels(const Lanes<T, kLanes>& a,
                                                const Lanes<T, kLanes>& b, Lanes<T, kLanes>& out) {
#pragma unroll
  for (int k = 0; k + kChannels <= kLanes; k += kChannels)
    Kernel::apply(a.lane + k, b.lane + k, out.lane + k, kChannels - 1);
}

template <class Kernel, class T, int kLanes>
__device__ __forceinline__ Lanes<T, kLanes> apply(const ElementwiseOperation& operation,
                                                  const Weights<T>& weights,
                                                  const Lanes<T, kLanes>& a,
                                                  const Lanes<T, kLanes>& b) {
  Lanes<T, kLanes> out = {};
  if constexpr (Kernel::kForm == Form::pixels) {
    operation.alpha_period == 2 ? apply_to_pixels<Kernel, 2>(a, b, out)
                                : apply_to_pixels<Kernel, 4>(a, b, out);
  } else if constexpr (kGoesByWords<Kernel, T>) {
    auto x = same_bits<Packed<T, kLanes>>(a);
    const auto y = same_bits<Packed<T, kLanes>>(b);
#pragma unroll
    for (int k = 0; k < kPackBytes / 4; ++k)
      x.lane[k] = apply_to_word<Kernel::kFormula, T>(x.lane[k], y.lane[k]);
    out = same_bits<Lanes<T, kLanes>>(x);
  } else {
#pragma unroll
    for (int k = 0; k < kLanes; ++k) {
      if constexpr (Kernel::kForm == Form::weighted) {
        out.lane[k] = Kernel::apply(a.lane[k], b.lane[k], &weights.of[0]);
      } else {
        out.lane[k] = Kernel::apply(a.lane[k], b.lane[k]);
      }
    }
  }
  if (Kernel::kForm == Form::with_alpha && operation.alpha_period != 0) {
#pragma unroll
    for (int k = 0; k < kLanes; ++k) {
      if (is_alpha_lane(operation.alpha_period, k))
        out.lane[k] = operation.alpha_rule == HL_ALPHA_OPAQUE ? kHigh<T> : a.lane[k];
    }
  }
  return out;
}

// A pack holds kLanes of the widest operand's elements.
template <class T, int kPacks, int kLanes, bool kTakesPixels>
__global__ void __launch_bounds__(tuning::kStreamThreads, tuning::kElementwiseBlocks)
    elementwise_kernel(i64 first_block, const __grid_constant__ ElementwisePlan plan,
                       const __grid_constant__ ThreadMapping mapping,
                       const __grid_constant__ Weights<T> weights) {
  const Runs& runs = plan.runs;
  const ElementwiseOperation& operation = plan.operation;
  const i64 index = thread_number(first_block);
  const i64 run = runs.loop.count > 1 ? quotient(index, mapping.threads_per_run) : 0;
  const i64 thread = index - run * mapping.threads_per_run;
  const int in_group = static_cast<int>(thread) & (mapping.group - 1);
  const i64 first = ((thread - in_group) * kPacks + in_group) * kLanes;
  if (run >= runs.loop.count || first >= runs.length) return;

  const int gap = mapping.group * kLanes;
  const int remaining = static_cast<int>(min(runs.length - first, i64{kPacks * gap}));
  const Fragment fragment = {gap, remaining, mapping.is_aligned && remaining % kLanes == 0};
  const Offsets at = offsets_at(&runs.loop, run);
  const auto place = [&](Address start, int k) {
    return (start + (at.of[k] + first * runs.step[k])).as();
  };

  using Operand = Packs<kPacks, kLanes>;
  Operand a = {};
  Operand b = {};
  a.load(place(plan.a, 0), mapping.sizes[0], runs.step[0] == 0, fragment);
  b.load(place(plan.b, 1), mapping.sizes[1], runs.step[1] == 0, fragment);
  if (runs.step[0] == 0) a.repeat(mapping.sizes[0]);
  if (runs.step[1] == 0) b.repeat(mapping.sizes[1]);
  auto x = a.template promoted<T>(plan.dtypes[0], operation.real);
  const auto y = b.template promoted<T>(plan.dtypes[1], operation.real);
  const auto apply_to_packs = [&]<class Kernel>(Kernel) {
    if constexpr ((Kernel::kForm == Form::pixels) == kTakesPixels) {
      using Pack = Lanes<T, kLanes>;
#pragma unroll
      for (int p = 0; p < kPacks; ++p) {
        x.lane[p] = same_bits<Packed<T, kLanes>>(apply<Kernel>(
            operation, weights, same_bits<Pack>(x.lane[p]), same_bits<Pack>(y.lane[p])));
      }
    }
  };
  if (!std::is_floating_point_v<T> || !mapping.is_unchecked_division) {
    arithmetic::visit_formula<T>(operation.formula, apply_to_packs);
  } else if constexpr (std::is_floating_point_v<T>) {
    apply_to_packs(UncheckedDivision{});
  }
  Operand::template of<T>(x, plan.dtypes[2], operation.real)
      .store(place(plan.out, 2), mapping.sizes[2], fragment);
}

template <class T, int kPacks, int kLanes = kPackBytes / sizeof(T), bool kTakesPixels = false>
void launch_elementwise(CudaBackend& backend, const ElementwisePlan& plan, Context& context) {
  constexpr std::uint64_t kWarp = 32;
  const Runs& runs = plan.runs;
  const i64 threads = ceil_div(runs.length, kPacks * kLanes);
  const auto group = static_cast<int>(std::min(kWarp, std::bit_ceil<std::uint64_t>(threads)));
  ThreadMapping mapping = {
      round_up(threads, group), group, {}, true, UncheckedDivision::serves(plan)};
  const Address starts[] = {plan.a, plan.b, plan.out};
  for (int k = 0; k < kOperands; ++k) {
    mapping.sizes[k] = static_cast<int>(size_of(plan.dtypes[k]));
    auto places = reinterpret_cast<std::uintptr_t>(starts[k].as());
    for (int axis = 0; axis < runs.loop.ndim; ++axis) places |= runs.loop.strides[axis][k];
    mapping.is_aligned &= runs.step[k] == 0 || places % (kLanes * mapping.sizes[k]) == 0;
  }
  backend.launch(elementwise_kernel<T, kPacks, kLanes, kTakesPixels>,
                 thread_each(runs.loop.count * mapping.threads_per_run, 100 * kPacks), context,
                 plan, mapping, Weights<T>(plan.operation));
}

}  // namespace

void CudaBackend::elementwise(const ElementwisePlan& plan, Context& context) {
  const ElementwiseOperation& operation = plan.operation;
  // These take so many registers for a pack that they get kernels of their own, with fewer packs.
  const auto is_narrow = [](hl_dtype dtype) { return size_of(dtype) <= 2; };
  if (operation.real == HL_F32 && std::ranges::all_of(plan.dtypes, is_narrow))
    return launch_elementwise<float, 2, kPackBytes / 2>(*this, plan, context);
  arithmetic::visit_number(operation.real, [&]<class T>(T) {
    if constexpr (std::is_same_v<T, float> || arithmetic::serves<T>(arithmetic::File::levels)) {
      if (operation.formula == Arithmetic::over_floats ||
          operation.formula == Arithmetic::over_levels)
        return launch_elementwise<T, 2, kPackBytes / sizeof(T), true>(*this, plan, context);
    }
    launch_elementwise<T, tuning::kElementwisePacks>(*this, plan, context);
  });
}

}  // namespace hl::cuda
