// Elementwise formulas. A thread takes two 16-byte packs of a run, half a run apart, and starts all
// of its loads before it uses one. That saturates memory even if only one operand comes from there.
//
// There is a kernel for each type that formulas compute in. The formula and the operands' dtypes
// are the same for all threads, so switching on them costs a few instructions for each pack.
#include "backends/cuda/backend.cuh"
#include "formulas/arithmetic.hpp"

namespace hl::cuda {
namespace {

using arithmetic::Form;
using arithmetic::Weights;

constexpr int kPacks = tuning::kElementwisePacks;

template <class T, int kLanes>
struct Lanes {
  T lane[kLanes];
};

// What the kernel needs besides the plan.
struct Spread {
  i64 threads_per_run;
  int sizes[kOperands];  // of the dtypes
};

// Calls visitor(Bits{}) with the unsigned type of that size, which is at most kWidest.
template <int kWidest, class Visitor>
__device__ __forceinline__ void visit_size(int size, Visitor visitor) {
  if constexpr (kWidest > 1) {
    if (size < kWidest) return visit_size<kWidest / 2>(size, visitor);
  }
  if constexpr (kWidest == 1) visitor(std::uint8_t{});
  if constexpr (kWidest == 2) visitor(std::uint16_t{});
  if constexpr (kWidest == 4) visitor(std::uint32_t{});
  if constexpr (kWidest == 8) visitor(std::uint64_t{});
}

// What moves in one instruction.
template <int kBytes>
using Word = std::conditional_t<
    kBytes == 16, uint4,
    std::conditional_t<kBytes == 8, uint2, std::conditional_t<kBytes == 4, unsigned, ushort>>>;

template <class To>
__device__ __forceinline__ To start_of(const uint4& bits) {
  return same_bits<To>(bits);
}

template <class From>
__device__ __forceinline__ uint4 padded(const From& from) {
  uint4 bits = {};
  memcpy(&bits, &from, sizeof from);
  return bits;
}

// The bits of up to `count` elements. Of an operand that repeats, only the first is loaded.
template <int kLanes>
__device__ __forceinline__ uint4 load_bits(const std::byte* from, int size, bool repeats,
                                           int count) {
  uint4 bits;
  visit_size<kPackBytes / kLanes>(size, [&]<class Bits>(Bits) {
    using Whole = Word<kLanes * sizeof(Bits)>;
    if (repeats) {
      bits = padded(*reinterpret_cast<const Bits*>(from));
    } else if (count == kLanes && reinterpret_cast<std::uintptr_t>(from) % sizeof(Whole) == 0) {
      bits = padded(*reinterpret_cast<const Whole*>(from));
    } else {
      Lanes<Bits, kLanes> some;
#pragma unroll
      for (int k = 0; k < kLanes; ++k)
        some.lane[k] = k < count ? reinterpret_cast<const Bits*>(from)[k] : Bits{0};
      bits = padded(some);
    }
  });
  return bits;
}

template <int kLanes>
__device__ __forceinline__ void store_bits(const uint4& bits, std::byte* to, int size, int count) {
  visit_size<kPackBytes / kLanes>(size, [&]<class Bits>(Bits) {
    using Whole = Word<kLanes * sizeof(Bits)>;
    if (count == kLanes && reinterpret_cast<std::uintptr_t>(to) % sizeof(Whole) == 0) {
      *reinterpret_cast<Whole*>(to) = start_of<Whole>(bits);
      return;
    }
    const auto some = start_of<Lanes<Bits, kLanes>>(bits);
#pragma unroll
    for (int k = 0; k < kLanes; ++k) {
      if (k < count) reinterpret_cast<Bits*>(to)[k] = some.lane[k];
    }
  });
}

// Copies the first element over the others.
__device__ __forceinline__ uint4 spread_first(const uint4& bits, int size) {
  const unsigned word = __byte_perm(bits.x, 0, size == 1 ? 0 : size == 2 ? 0x1010 : 0x3210);
  const unsigned next = size == 8 ? bits.y : word;
  return {word, next, word, next};
}

template <class T, int kLanes>
__device__ __forceinline__ Lanes<T, kLanes> promote(const uint4& bits, hl_dtype dtype,
                                                    hl_dtype real) {
  Lanes<T, kLanes> values = {};
  if constexpr (sizeof values == sizeof bits) {
    if (dtype == real) return start_of<Lanes<T, kLanes>>(bits);
    if constexpr (sizeof(T) == 1) {  // of bools
      return start_of<Lanes<T, kLanes>>(
          {__vsetne4(bits.x, 0), __vsetne4(bits.y, 0), __vsetne4(bits.z, 0), __vsetne4(bits.w, 0)});
    }
  }
  visit_dtype(dtype, [&]<class Stored>(Stored) {
    if constexpr (kLanes * sizeof(Stored) <= sizeof bits && arithmetic::kPromotes<Stored, T>) {
      const auto stored = start_of<Lanes<Stored, kLanes>>(bits);
#pragma unroll
      for (int k = 0; k < kLanes; ++k) values.lane[k] = to_real<T>(stored.lane[k]);
    }
  });
  return values;
}

template <class T, int kLanes>
__device__ __forceinline__ uint4 narrow(const Lanes<T, kLanes>& values, hl_dtype dtype,
                                        hl_dtype real) {
  uint4 bits = {};
  if constexpr (sizeof values == sizeof bits) {
    if (std::is_integral_v<T> || dtype == real) return padded(values);
  }
  visit_dtype(dtype, [&]<class Stored>(Stored) {
    if constexpr (kLanes * sizeof(Stored) <= sizeof bits && std::is_floating_point_v<T>) {
      Lanes<Stored, kLanes> stored;
#pragma unroll
      for (int k = 0; k < kLanes; ++k) stored.lane[k] = from_real<Stored>(values.lane[k]);
      bits = padded(stored);
    }
  });
  return bits;
}

// Sixteen single bytes would keep the integer units busier than memory, so they go four to a word.
template <Arithmetic kFormula, bool kIsSigned>
__device__ __forceinline__ unsigned apply_to_bytes(unsigned a, unsigned b) {
  using enum Arithmetic;
  if (kFormula == add_wrapped) return __vadd4(a, b);
  if (kFormula == subtract_wrapped) return __vsub4(a, b);
  if (kFormula == add_saturated) return kIsSigned ? __vaddss4(a, b) : __vaddus4(a, b);
  if (kFormula == subtract_saturated) return kIsSigned ? __vsubss4(a, b) : __vsubus4(a, b);
  if (kFormula == least) return kIsSigned ? __vmins4(a, b) : __vminu4(a, b);
  if (kFormula == greatest) return kIsSigned ? __vmaxs4(a, b) : __vmaxu4(a, b);
  const unsigned apart = kIsSigned ? __vabsdiffs4(a, b) : __vabsdiffu4(a, b);
  return kFormula == absdiff_saturated && kIsSigned ? __vminu4(apart, 0x7f7f7f7f) : apart;
}

template <class Kernel, class T>
constexpr bool kGoesByWords =
    sizeof(T) == 1 && Kernel::kForm <= Form::with_alpha&& Kernel::kFormula
                          != Arithmetic::multiply_wrapped&& Kernel::kFormula
                          != Arithmetic::multiply_saturated;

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
    constexpr auto kApply = apply_to_bytes<Kernel::kFormula, std::is_signed_v<T>>;
    const uint4 x = padded(a);
    const uint4 y = padded(b);
    out = start_of<Lanes<T, kLanes>>(
        {kApply(x.x, y.x), kApply(x.y, y.y), kApply(x.z, y.z), kApply(x.w, y.w)});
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
template <class T, int kLanes>
__global__ void elementwise_kernel(i64 first_block, const __grid_constant__ ElementwisePlan plan,
                                   const __grid_constant__ Spread spread,
                                   const __grid_constant__ Weights<T> weights) {
  const Runs& runs = plan.runs;
  const ElementwiseOperation& operation = plan.operation;
  const i64 index = thread_number(first_block);
  const i64 run = runs.walk.count > 1 ? quotient(index, spread.threads_per_run) : 0;
  const i64 pack = index - run * spread.threads_per_run;
  if (run >= runs.walk.count || pack >= spread.threads_per_run) return;
  const Offsets at = walk_to(&runs.walk, run);
  const Address starts[] = {plan.a, plan.b, plan.out};
  const auto first_of = [&](int p) { return (pack + p * spread.threads_per_run) * kLanes; };
  const auto count_of = [&](int p) {
    return static_cast<int>(min(runs.length - first_of(p), i64{kLanes}));
  };
  const auto place_of = [&](int p, int k) {
    return (starts[k] + (at.of[k] + first_of(p) * runs.step[k])).as();
  };

  uint4 bits[kPacks][2];
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
#pragma unroll
    for (int k = 0; k < 2; ++k)
      bits[p][k] =
          load_bits<kLanes>(place_of(p, k), spread.sizes[k], runs.step[k] == 0, count_of(p));
  }
#pragma unroll
  for (int p = 0; p < kPacks; ++p) {
    const auto operand = [&](int k) {
      const uint4 all = runs.step[k] == 0 ? spread_first(bits[p][k], spread.sizes[k]) : bits[p][k];
      return promote<T, kLanes>(all, plan.dtypes[k], operation.real);
    };
    const Lanes<T, kLanes> a = operand(0);
    const Lanes<T, kLanes> b = operand(1);
    uint4 result = {};
    Lanes<T, kLanes> values = {};
    arithmetic::visit_formula<T>(operation.formula, [&]<class Kernel>(Kernel) {
      if constexpr (std::is_integral_v<T>) {
        result = padded(apply<Kernel>(operation, weights, a, b));
      } else {
        values = apply<Kernel>(operation, weights, a, b);
      }
    });
    if constexpr (!std::is_integral_v<T>) result = narrow(values, plan.dtypes[2], operation.real);
    store_bits<kLanes>(result, place_of(p, 2), spread.sizes[2], count_of(p));
  }
}

}  // namespace

void CudaBackend::elementwise(const ElementwisePlan& plan, Context& context) {
  Spread spread = {};
  for (int k = 0; k < kOperands; ++k) spread.sizes[k] = static_cast<int>(size_of(plan.dtypes[k]));
  const auto start = [&]<class T, int kLanes>(Lanes<T, kLanes>) {
    spread.threads_per_run = ceil_div(plan.runs.length, kPacks * kLanes);
    launch(elementwise_kernel<T, kLanes>,
           thread_each(plan.runs.walk.count * spread.threads_per_run, 100 * kPacks), context, plan,
           spread, Weights<T>(plan.operation));
  };
  if (plan.operation.real == HL_F32 && std::ranges::max(spread.sizes) <= 2)
    return start(Lanes<float, kPackBytes / 2>{});
  arithmetic::visit_number(plan.operation.real,
                           [&]<class T>(T) { start(Lanes<T, kPackBytes / sizeof(T)>{}); });
}

}  // namespace hl::cuda
