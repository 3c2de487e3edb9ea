// The filters' part of the vocabulary of gpu/filter/kernels/work.h, and their entry point.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "backends/gpu/cuda/dialect.cuh"

namespace hl::cuda::shared_kernels {

using u64 = std::uint64_t;

HL_FUNCTION unsigned add_local(unsigned* word, unsigned value) { return atomicAdd(word, value); }
HL_FUNCTION unsigned add_global(unsigned* word, unsigned value) { return atomicAdd(word, value); }
HL_FUNCTION bool any_of_group(bool flag, int* /*vote*/) { return __syncthreads_or(flag) != 0; }
HL_FUNCTION void half_turns(float x, float* cosine, float* sine) { sincospif(x, sine, cosine); }
HL_FUNCTION void half_turns(double x, double* cosine, double* sine) { sincospi(x, sine, cosine); }

HL_FUNCTION void prefetch_pixel(const char* pixel) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(pixel));
}

HL_FUNCTION int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Setting a byte in the mantissa of 2^23 avoids the slow unit that converts integers.
HL_FUNCTION float from_byte(unsigned word, int index) {
  return __uint_as_float(__byte_perm(word, 0x4b000000U, 0x7440 + index)) - 0x1p23F;
}

HL_FUNCTION unsigned to_bytes(const float* values, float scale) {
  const auto byte = [&](int k) { return from_real<std::uint8_t>(values[k] * scale); };
  return same_bits<unsigned>(make_uchar4(byte(0), byte(1), byte(2), byte(3)));
}

// float32 kernels never read the wider dtypes, which would only cost them registers.
template <class Stored, class T>
constexpr bool kSupports = sizeof(T) == 8 || sizeof(Stored) <= 2 || std::is_same_v<Stored, float>;

template <class T>
HL_FUNCTION T load_as(int dtype, const char* from) {
  if (dtype == (sizeof(T) == 4 ? HL_F32 : HL_F64)) return *reinterpret_cast<const T*>(from);
  T value = 0;
  visit_dtype(dtype, [&](auto stored) {
    using Stored = decltype(stored);
    if constexpr (kSupports<Stored, T>) value = to_real<T>(*reinterpret_cast<const Stored*>(from));
  });
  return value;
}
#define load_pixel(dtype, from) load_as<real>(dtype, from)
#define store_pixel(value, dtype, to) cuda::store_real(value, dtype, {to})

// Calls body(size) with constant sizes that add up to `count`.
template <int kLongest, class Body>
HL_FUNCTION void in_batches(int count, Body body) {
#pragma unroll 1
  for (; count >= kLongest; count -= kLongest) body(std::integral_constant<int, kLongest>{});
#pragma unroll 1
  for (; count >= 4; count -= 4) body(std::integral_constant<int, 4>{});
#pragma unroll 1
  for (; count > 0; --count) body(std::integral_constant<int, 1>{});
}

template <class T>
HL_FUNCTION void copy_in(int dtype, const char* from, i64 step, int count, T* own, int pitch,
                         bool loads_ahead) {
  const auto copy = [&](auto stored) {
    using Stored = decltype(stored);
    if constexpr (kSupports<Stored, T>) {
      in_batches<16>(count, [&](auto size) {
        [[maybe_unused]] Stored values[size];
#pragma unroll
        for (int k = 0; k < size; ++k, from += step) {
          if constexpr (std::is_same_v<Stored, T>) {
            // This holds no register while it waits, so a whole line is in flight at once.
            __pipeline_memcpy_async(own + k * pitch, from, sizeof(T));
          } else {
            values[k] = *reinterpret_cast<const Stored*>(from);
          }
        }
        if constexpr (!std::is_same_v<Stored, T>) {
          // The compiler would otherwise wait for each load in turn.
          if (size > 1 && loads_ahead) __syncwarp(__activemask());
#pragma unroll
          for (int k = 0; k < size; ++k) own[k * pitch] = to_real<T>(values[k]);
        }
        own += size * pitch;
      });
    }
  };
  dtype == (sizeof(T) == 4 ? HL_F32 : HL_F64) ? copy(T{}) : visit_dtype(dtype, copy);
}

HL_FUNCTION void finish_copies() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

template <class T>
HL_FUNCTION void copy_out(int dtype, char* to, i64 step, int count, const T* own, int pitch,
                          T scale) {
  const auto copy = [&](auto stored) {
    using Stored = decltype(stored);
    if constexpr (kSupports<Stored, T> && !std::is_same_v<Stored, Bool>) {
      in_batches<16>(count, [&](auto size) {
#pragma unroll
        for (int k = 0; k < size; ++k, to += step, own += pitch) {
          *reinterpret_cast<Stored*>(to) = from_real<Stored>(*own * scale);
        }
      });
    }
  };
  dtype == (sizeof(T) == 4 ? HL_F32 : HL_F64) ? copy(T{}) : visit_dtype(dtype, copy);
}

// K::kGroups groups are to fit a multiprocessor, which caps their registers.
template <class K>
__global__ void __launch_bounds__(K::kThreads, K::kGroups)
    enter(i64 first_group, char* image, char* out, typename K::Real* weights, unsigned* flags,
          unsigned* masks, typename K::Real* records, typename K::Real* sums,
          typename K::real2* spectrum, typename K::real2* buffer,
          const __grid_constant__ FilterJob job,
          const __grid_constant__ typename K::Constants constants) {
  extern __shared__ __align__(16) char shared[];
  const typename K::Work work = {first_group + blockIdx.x,
                                 image,
                                 out,
                                 weights,
                                 flags,
                                 masks,
                                 records,
                                 sums,
                                 spectrum,
                                 buffer,
                                 nullptr,
                                 reinterpret_cast<typename K::Real*>(shared + kVoteBytes),
                                 &job,
                                 &constants};
  K::run(&work);
}

template <class K>
void start(const Launch& launch, CudaBackend& backend, Context& context) {
  using real = typename K::Real;
  const Arrays& at = launch.arrays;
  backend.launch(enter<K>,
                 {launch.job.groups, dim3(K::kThreads), launch.thread_operations,
                  launch.shared_bytes, launch.variant.real},
                 context, at.image.as<char>(), at.out.as<char>(), at.weights.as<real>(),
                 at.flags.as<unsigned>(), at.masks.as<unsigned>(), at.records.as<real>(),
                 at.sums.as<real>(), at.spectrum.as<typename K::real2>(),
                 at.buffer.as<typename K::real2>(), launch.job,
                 same_bits<typename K::Constants>(launch.constants_as<real>()));
}

// Calls visitor(std::integral_constant<int, value>{}), for a value among kValues.
template <int... kValues, class Visitor>
void visit_among(int value, Visitor visitor) {
  const bool found =
      ((value == kValues && (visitor(std::integral_constant<int, kValues>{}), true)) || ...);
  if (!found) fail(HL_ERROR_INTERNAL, "no filter kernel for the parameter ", value);
}

// In direct.cu, fft.cu and fft_check.cu.
void start_sums(const Launch& launch, CudaBackend& backend, Context& context);
void start_fourier(const Launch& launch, CudaBackend& backend, Context& context);
void start_check(const Launch& launch, CudaBackend& backend, Context& context);

}  // namespace hl::cuda::shared_kernels
