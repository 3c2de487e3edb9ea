// The vocabulary of formulas/distance/metrics.inc and gpu/distance/kernels/operands.h.
#include "formulas/distance/shapes.h"
#include "backends/gpu/distance/job.h"

#define HL_IS_SINGLE (REAL_DTYPE == HL_F32)

#if HL_IS_SINGLE
typedef uint Whole;
#define bits_of(a) as_uint(a)
#define whole_of(count) as_float((uint)(count))
#else
typedef ulong Whole;
#define bits_of(a) as_ulong(a)
#define whole_of(count) as_double((ulong)(count))
#endif

HL_FUNCTION real common_bits(real a, real b) { return whole_of(bits_of(a) & bits_of(b)); }
HL_FUNCTION real unlike_bits(real a, real b) { return whole_of(bits_of(a) ^ bits_of(b)); }
HL_FUNCTION real count_bits(real a) { return whole_of(popcount(bits_of(a))); }
HL_FUNCTION real add_whole(real a, real b) { return whole_of(bits_of(a) + bits_of(b)); }
HL_FUNCTION real subtract_whole(real a, real b) { return whole_of(bits_of(a) - bits_of(b)); }
HL_FUNCTION bool is_same_whole(real a, real b) { return bits_of(a) == bits_of(b); }
HL_FUNCTION real value_of_whole(real a) { return (real)bits_of(a); }
HL_FUNCTION real larger_size(real a, real b) { return whole_of(max(bits_of(a), bits_of(b))); }
#define divide(a, b) ((a) / (b))
#define fused(a, b, c) fma(a, b, c)

#ifdef IS_NVIDIA
#include "backends/gpu/reciprocal.h"
#define add_quotient(sum, a, b) fma(a, reciprocal(b), sum)
#else
#define reciprocal(a) (1 / (a))
#define add_quotient(sum, a, b) ((sum) + (a) / (b))
#endif

#if defined(IS_NVIDIA) && HL_IS_SINGLE
// Its accuracy is each vendor's choice, and NVIDIA's is 2 ulp.
#define log_two(a) native_log2(a)
#define exp_two(a) exp2(a)
#else
// These are long, and a tile would hold dozens of copies.
HL_OUT_OF_LINE real log_two(real a) { return log2(a); }
HL_OUT_OF_LINE real exp_two(real a) { return exp2(a); }
#endif
#define natural_log(a) log(a)

#define sync_with_global() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define take_slot(counter) atomic_inc(counter)
#define take_global_slot(counter) atomic_inc(counter)
#define raise_to(pointer, value) atomic_max(pointer, value)
#define raise_flag(flag) atomic_or(flag, 1)
#define stored_value(dtype, from) load_real(dtype, from)

#define float_of(bits) as_float(bits)
#define bits_of_float(value) as_uint(value)

HL_FUNCTION uint narrow_half(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half*)&bits);
  return bits;
}

HL_FUNCTION float widen_half(int dtype, uint held) {
  const ushort bits = (ushort)held;
  return dtype == HL_F16 ? vload_half(0, (const half*)&bits) : as_float((uint)bits << 16);
}

HL_FUNCTION void exchange(real* theirs, const real* own, int count, int distance,
                          local real* shared) {
  HL_UNROLL
  for (int k = 0; k < count; ++k) shared[k * THREADS + ITEM] = own[k];
  sync_group();
  HL_UNROLL
  for (int k = 0; k < count; ++k) theirs[k] = shared[k * THREADS + (ITEM ^ distance)];
  sync_group();
}

#include "formulas/distance/row_transforms.h"
#include "formulas/distance/metrics.h"
#include "formulas/distance/cosine.h"
#include "formulas/distance/mahalanobis.h"
#include "formulas/distance/minkowski.h"
#include "formulas/distance/screen.h"
