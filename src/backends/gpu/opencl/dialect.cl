// Begins every program: the value type, and the vocabulary of the formulas and of
// gpu/filter/kernels/work.h.

#if REAL_DTYPE == HL_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define HL_BY_PRECISION(single, wide) (wide)
#else
#define HL_BY_PRECISION(single, wide) (single##F)
#endif

typedef long i64;
typedef REAL real;

// PoCL 3.1 compiles much sooner if it may choose what to inline, but it then miscompiles some
// kernels that have barriers.
#if defined(HAS_NO_BARRIERS) && !HL_IS_GPU
#define HL_FUNCTION static inline
#else
#define HL_FUNCTION static inline __attribute__((always_inline))
#endif
#define HL_FORMULA HL_FUNCTION
#define HL_UNROLL _Pragma("unroll")

#define magnitude(a) fabs(a)
#define square_root(a) sqrt(a)
#define choose(condition, a, b) ((condition) ? (a) : (b))
// fma() is emulated, very slowly, where the hardware lacks it. This contracts where it does not.
#define multiply_add(a, b, c) ((a) * (b) + (c))
#define multiply_subtract(a, b, c) ((a) * (b) - (c))

// An array is passed as its buffer and a byte offset, and START gives its first byte.
#define ARRAY(name) global char *name##_buffer, i64 name##_offset
#define START(name) (name##_buffer + name##_offset)
#define REALS(bytes) ((global real*)(bytes))

#define HL_OUT_OF_LINE static __attribute__((noinline))
#define HL_GLOBAL global
#define HL_LOCAL local
#define HL_NO_UNROLL _Pragma("unroll 1")
#if HL_COMPACT
#define HL_UNROLL_FOR_GPU HL_NO_UNROLL
#define HL_INLINE_FOR_GPU HL_OUT_OF_LINE
#else
#define HL_UNROLL_FOR_GPU HL_UNROLL
#define HL_INLINE_FOR_GPU HL_FUNCTION
#endif
// PoCL 3.1 miscompiles divergent stores that share an exit with an early return.
#define HL_END_OF_GROUP sync_group();

#define ceil_div(value, unit) (((value) + (unit)-1) / (unit))
#define leading_zeros(value) clz(value)
#define sync_group() barrier(CLK_LOCAL_MEM_FENCE)
#define sync_neighbours() sync_group()

// Signed, so that they compare rightly with counts that have gone negative.
#define ITEM ((int)get_local_id(0))
#define THREAD_NUMBER(first_group) ((first_group) * (i64)get_local_size(0) + (i64)get_global_id(0))

// As many elements as one load moves.
#define LANES (PACK_BYTES / REAL_BYTES)
typedef union Pack {
  uint4 bits;
  real lane[LANES];
} Pack;

HL_FUNCTION bool is_pack_aligned(const global void* pointer) {
  return (size_t)pointer % PACK_BYTES == 0;
}

HL_FUNCTION Pack load_aligned(const global real* from) {
  Pack pack;
  pack.bits = *(const global uint4*)from;
  return pack;
}

// These touch only the first `count` elements, at any alignment. The other lanes are zero.
HL_FUNCTION Pack load_pack(const global real* from, i64 count) {
  if (count >= LANES && is_pack_aligned(from)) return load_aligned(from);
  Pack pack;
  HL_UNROLL
  for (int k = 0; k < LANES; ++k) pack.lane[k] = k < count ? from[k] : 0;
  return pack;
}

HL_FUNCTION void store_pack(Pack pack, global real* to, i64 count) {
  if (count >= LANES && is_pack_aligned(to)) {
    *(global uint4*)to = pack.bits;
    return;
  }
  HL_UNROLL
  for (int k = 0; k < LANES; ++k) {
    if (k < count) to[k] = pack.lane[k];
  }
}

HL_FUNCTION Pack load_local(const local real* from) {
  Pack pack;
  pack.bits = *(const local uint4*)from;
  return pack;
}

HL_FUNCTION void store_local(Pack pack, local real* to) { *(local uint4*)to = pack.bits; }

#include "core/strides.h"
#if REAL_DTYPE == HL_F32 || REAL_DTYPE == HL_F64
#include "formulas/gradient_shapes.h"
#include "formulas/summation.h"
#include "formulas/filter/box.h"
#include "formulas/filter/butterflies.h"
#include "formulas/filter/weight_scaling.h"
#include "backends/gpu/opencl/convert.cl"
#endif
