// The filters' part of the vocabulary of gpu/filter/kernels/work.h.
#include "formulas/filter/border.h"
#include "formulas/filter/shapes.h"
#include "backends/gpu/filter/job.h"

#if REAL_DTYPE == HL_F32
typedef float2 real2;
#else
typedef double2 real2;
#endif

typedef ulong u64;

#define add_local(word, value) atomic_add(word, value)
#define add_global(word, value) atomic_add(word, value)

HL_FUNCTION bool any_of_group(bool flag, local int* vote) {
  sync_group();
  if (ITEM == 0) *vote = 0;
  sync_group();
  if (flag) *vote = 1;
  sync_group();
  return *vote != 0;
}

HL_INLINE_FOR_GPU real2 point_on_circle(real x) { return (real2)(cospi(x), sinpi(x)); }

HL_FUNCTION void half_turns(real x, real* cosine, real* sine) {
  const real2 point = point_on_circle(x);
  *cosine = point.x;
  *sine = point.y;
}

#ifdef IS_NVIDIA  // its compiler ignores prefetch()
#define prefetch_pixel(pixel) asm volatile("prefetch.global.L2 [%0];" ::"l"(pixel))
#else
#define prefetch_pixel(pixel) prefetch(pixel, 1)
#endif

HL_FUNCTION int opaque(int value) {
#ifdef IS_NVIDIA
  asm volatile("" : "+r"(value));
#endif
  return value;
}

HL_FUNCTION real from_byte(uint word, int index) {
  return as_float((word >> 8 * index & 255) | 0x4b000000) - 0x1p23F;
}

HL_FUNCTION uint to_bytes(const real* values, real scale) {
  uint word = 0;
  HL_UNROLL
  for (int k = 0; k < 4; ++k)
    word |= (uint)convert_uchar_sat_rte(fmax(values[k] * scale, (real)0)) << 8 * k;
  return word;
}

// A program is built for its image's and its output's dtype, so the switches on them compile away.
// Where that dtype is 0, the program serves them all.
#if IMAGE_DTYPE
#define load_pixel(dtype, from) load_real(IMAGE_DTYPE, from)
#else
HL_OUT_OF_LINE real load_pixel(int dtype, const global char* from) {
  return load_real(dtype, from);
}
#endif
#if OUT_DTYPE
#define store_pixel(value, dtype, to) store_real(value, OUT_DTYPE, to)
#else
HL_OUT_OF_LINE void store_pixel(real value, int dtype, global char* to) {
  store_real(value, dtype, to);
}
#endif

// Loads go in long batches, so that their latencies overlap.
HL_FUNCTION void copy_in(int dtype, const global char* from, i64 step, int count, local real* own,
                         int pitch, bool loads_ahead) {
#define COPY_BATCHES(size)                                                                      \
  HL_NO_UNROLL for (; count >= size; count -= size, own += size * pitch) {                      \
    real values[size];                                                                          \
    HL_UNROLL for (int k = 0; k < size; ++k, from += step) values[k] = load_pixel(dtype, from); \
    HL_UNROLL for (int k = 0; k < size; ++k) own[k * pitch] = values[k];                        \
  }
#if !HL_COMPACT
  COPY_BATCHES(16)
  COPY_BATCHES(4)
#endif
  COPY_BATCHES(1)
}

#define finish_copies()

HL_FUNCTION void copy_out(int dtype, global char* to, i64 step, int count, const local real* own,
                          int pitch, real scale) {
#pragma unroll 4
  for (int k = 0; k < count; ++k, to += step) store_pixel(own[k * pitch] * scale, dtype, to);
}
