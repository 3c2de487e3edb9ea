// Compiles the kernels in gpu/*/kernels/ for CUDA. Each is included in a struct template, whose
// parameters stand for what OpenCL gets as defines.
#pragma once

#include "backends/gpu/cuda/backend.cuh"

namespace hl::cuda::shared_kernels {

using namespace hl::gpu;
using namespace hl::scalar;

// The vocabulary of gpu/filter/kernels/work.h.
#define HL_FUNCTION static __device__ __forceinline__
#define HL_OUT_OF_LINE static __device__ __noinline__
#define HL_COMPACT 0
#define HL_IS_GPU 1
#define HL_UNROLL_FOR_GPU HL_UNROLL
#define HL_GLOBAL
#define HL_LOCAL
#define HL_NO_UNROLL _Pragma("unroll 1")
#define HL_END_OF_GROUP
#define ITEM static_cast<int>(threadIdx.x)
// `groups` are to fit a multiprocessor, which caps their registers.
#define HL_KERNEL_TYPES(groups)                                         \
  static constexpr int kGroups = groups;                                \
  using Real = real;                                                    \
  using Pack = cuda::Pack<real>;                                        \
  using real2 = std::conditional_t<sizeof(real) == 4, float2, double2>; \
  static constexpr int kThreads = THREADS;                              \
  static constexpr int LANES = Pack::kLanes;                            \
  static constexpr int REAL_DTYPE = sizeof(real) == 4 ? HL_F32 : HL_F64;

HL_FUNCTION int leading_zeros(int value) { return __clz(value); }
HL_FUNCTION void sync_group() { __syncthreads(); }
HL_FUNCTION void sync_neighbours() { __syncwarp(); }

template <class T>
HL_FUNCTION Pack<T> load_local(const T* from) {
  return load_aligned(from);
}

template <class T>
HL_FUNCTION void store_local(const Pack<T>& pack, T* to) {
  store_aligned(pack, to);
}

}  // namespace hl::cuda::shared_kernels
