// The vocabulary of formulas/distance/metrics.inc and gpu/distance/kernels/operands.h, and the
// entry point of the distance kernels.
#pragma once

#include <climits>

#include "backends/gpu/cuda/dialect.cuh"
#include "backends/gpu/distance/launch.hpp"

namespace hl::scalar {

#define HL_INLINE __device__ __forceinline__

template <class T>
constexpr bool kIsSingle = sizeof(T) == 4;
template <class T>
using Whole = std::conditional_t<kIsSingle<T>, unsigned, unsigned long long>;

template <class T>
HL_INLINE T whole_of(Whole<T> count) {
  return same_bits<T>(count);
}
template <class T>
HL_INLINE Whole<T> bits_of(T a) {
  return same_bits<Whole<T>>(a);
}
template <class T>
HL_INLINE T common_bits(T a, T b) {
  return whole_of<T>(bits_of(a) & bits_of(b));
}
template <class T>
HL_INLINE T unlike_bits(T a, T b) {
  return whole_of<T>(bits_of(a) ^ bits_of(b));
}
template <class T>
HL_INLINE T count_bits(T a) {
  return whole_of<T>(kIsSingle<T> ? __popc(bits_of(a)) : __popcll(bits_of(a)));
}
template <class T>
HL_INLINE T add_whole(T a, T b) {
  return whole_of<T>(bits_of(a) + bits_of(b));
}
template <class T>
HL_INLINE T subtract_whole(T a, T b) {
  return whole_of<T>(bits_of(a) - bits_of(b));
}
template <class T>
HL_INLINE bool is_same_whole(T a, T b) {
  return bits_of(a) == bits_of(b);
}
template <class T>
HL_INLINE T value_of_whole(T a) {
  return static_cast<T>(bits_of(a));
}

template <class T>
HL_INLINE T larger_size(T a, T b) {
#if __CUDA_ARCH__ >= 800
  if constexpr (kIsSingle<T>) {
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
  } else
#endif
    return whole_of<T>(max(bits_of(a), bits_of(b)));
}

template <class T>
HL_INLINE T fused(T a, T b, T c) {
  return std::fma(a, b, c);
}

using cuda::reciprocal;

template <class T>
HL_INLINE T add_quotient(T sum, T a, T b) {
  return fused(a, reciprocal(b), sum);
}

// The `/` operator would branch. One correction makes exact quotients exact.
HL_INLINE float divide(float a, float b) {
  const float scale = b < 0x1p-60F ? 0x1p60F : 1;
  const float inverse = reciprocal(b * scale);
  const float rough = a * scale * inverse;
  return fused(fused(-rough, b * scale, a * scale), inverse, rough);
}
HL_INLINE double divide(double a, double b) { return a / b; }

template <class T>
HL_INLINE T natural_log(T a) {
  return std::log(a);
}
// In float32 these are one instruction, and a few more for subnormals.
HL_INLINE float log_two(float a) { return __log2f(a); }
HL_INLINE float exp_two(float a) { return exp2f(a); }
// In float64 they are long, and a tile would hold dozens of copies.
static __device__ __noinline__ __attribute__((unused)) double log_two(double a) { return log2(a); }
static __device__ __noinline__ __attribute__((unused)) double exp_two(double a) { return exp2(a); }

#include "formulas/distance/metrics.inc"
#undef HL_INLINE

}  // namespace hl::scalar

namespace hl::cuda::shared_kernels {

#define HL_INLINE_FOR_GPU HL_FUNCTION
#define HL_DISTANCE_TYPES(groups)                  \
  using Whole = scalar::Whole<real>;               \
  static constexpr int THREADS = kDistanceThreads; \
  HL_KERNEL_TYPES(groups)

#define FORMULA_LOAD F::load
#define FORMULA_STEP F::step
#define FORMULA_MERGE F::merge
#define FORMULA_FINISH F::finish
#define EXACT_LOAD F::Exact::load
#define EXACT_STEP F::Exact::step
#define EXACT_MERGE F::Exact::merge
#define EXACT_FINISH F::Exact::finish
#define HL_EXACT_TRAITS                                     \
  static constexpr int EXACT_SUMS = F::Exact::kInfo.sums;   \
  static constexpr int EXACT_WIDTH = F::Exact::kInfo.width; \
  static constexpr bool EXACT_IS_WEIGHTED = F::Exact::kInfo.has(kWeighted);
#define HL_FORMULA_TRAITS                                          \
  static constexpr int SUMS = F::kInfo.sums;                       \
  static constexpr int WIDTH = F::kInfo.width;                     \
  static constexpr bool IS_WEIGHTED = F::kInfo.has(kWeighted);     \
  static constexpr bool IS_SQUARED = F::kInfo.has(kSquared);       \
  static constexpr bool NEVER_ROUNDS = F::kInfo.has(kNeverRounds); \
  static constexpr bool IS_CHECKED = F::kInfo.has(kChecked);       \
  static constexpr bool CANCELS = F::kInfo.has(kCancels);          \
  static constexpr bool HAS_LIMITS = F::kInfo.has(kHasLimits);     \
  static constexpr bool READS_BITS = F::kInfo.has(kReadsBits);     \
  static constexpr bool IS_LONG = F::kInfo.is_long();

HL_FUNCTION void sync_with_global() { __syncthreads(); }
HL_FUNCTION int take_slot(int* counter) { return atomicAdd(counter, 1); }
HL_FUNCTION int take_global_slot(int* counter) { return atomicAdd(counter, 1); }
HL_FUNCTION void raise_to(int* pointer, int value) { atomicMax(pointer, value); }
HL_FUNCTION void raise_flag(int* flag) { *flag = 1; }

HL_FUNCTION float float_of(unsigned bits) { return __uint_as_float(bits); }
HL_FUNCTION unsigned bits_of_float(float value) { return __float_as_uint(value); }
HL_FUNCTION unsigned narrow_half(float value) {
  std::uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
HL_FUNCTION float widen_half(int dtype, unsigned held) {
  const auto bits = static_cast<std::uint16_t>(held);
  return dtype == HL_F16 ? to_real<float>(Float16{bits}) : to_real<float>(BFloat16{bits});
}

#define stored_value(dtype, from) load_real<real>(dtype, Address{const_cast<char*>(from)})
#define whole_of(count) scalar::whole_of<real>(count)

template <class T>
HL_FUNCTION void exchange(T* theirs, const T* own, int count, int distance, T* shared) {
  constexpr int kWarp = 32;
#pragma unroll
  for (int k = 0; k < count; ++k) {
    if (distance < kWarp) {
      theirs[k] = __shfl_xor_sync(~0U, own[k], distance);
    } else {
      shared[ITEM] = own[k];
      __syncthreads();
      theirs[k] = shared[ITEM ^ distance];
      __syncthreads();
    }
  }
}

template <class K>
__global__ void __launch_bounds__(kDistanceThreads, K::kGroups)
    enter(i64 first_group, char* x, char* y, typename K::Real* weights, char* out, i64* indices,
          typename K::Real* spare, char* spare_indices, int* extreme, char* table,
          ScreenQuery* queries, int* failed, const __grid_constant__ DistanceJob job,
          typename K::Real parameter) {
  extern __shared__ __align__(16) char shared[];
  const typename K::Operands at = {first_group + blockIdx.x,
                                   x,
                                   y,
                                   weights,
                                   out,
                                   indices,
                                   spare,
                                   spare_indices,
                                   extreme,
                                   table,
                                   queries,
                                   failed,
                                   reinterpret_cast<typename K::Real*>(shared),
                                   &job,
                                   parameter};
  K::run(&at);
}

template <class K>
void start(const DistanceLaunch& launch, CudaBackend& backend, Context& context) {
  using real = typename K::Real;
  const DistanceArrays& at = launch.arrays;
  backend.launch(enter<K>,
                 {launch.groups, dim3(kDistanceThreads), launch.thread_operations,
                  launch.shared_bytes, launch.real},
                 context, at.x.as<char>(), at.y.as<char>(), at.weights.as<real>(),
                 at.out.as<char>(), at.indices.as<i64>(), at.spare.as<real>(),
                 at.spare_indices.as<char>(), at.extreme.as<int>(), at.table.as<char>(),
                 at.queries.as<ScreenQuery>(), at.failed.as<int>(), launch.job,
                 static_cast<real>(launch.parameter));
}

// In cdist.cu, shortcuts.cu and screen.cu.
void start_tiles(const DistanceLaunch& launch, CudaBackend& backend, Context& context);
void start_shortcut(const DistanceLaunch& launch, CudaBackend& backend, Context& context);
void start_screen(const DistanceLaunch& launch, CudaBackend& backend, Context& context);

}  // namespace hl::cuda::shared_kernels
