// The vocabulary of gpu/kernels/work.h.

#define HL_OUT_OF_LINE static __attribute__((noinline))
#define HL_GLOBAL global
#define HL_LOCAL local
#define HL_NO_UNROLL _Pragma("unroll 1")
// PoCL 3.1 miscompiles divergent stores that share an exit with an early return.
#define HL_END_OF_GROUP sync_group();

typedef EXPAND_AND_PASTE(REAL, 2) real2;

#define sync_group() barrier(CLK_LOCAL_MEM_FENCE)
#define sync_neighbours() sync_group()

HL_FUNCTION bool any_of_group(bool flag, local int* vote) {
  sync_group();
  if (ITEM == 0) *vote = 0;
  sync_group();
  if (flag) *vote = 1;
  sync_group();
  return *vote != 0;
}

#if HL_COMPACT
HL_OUT_OF_LINE
#else
HL_FUNCTION
#endif
real2 point_on_circle(real x) { return (real2)(cospi(x), sinpi(x)); }

HL_FUNCTION void half_turns(real x, real* cosine, real* sine) {
  const real2 point = point_on_circle(x);
  *cosine = point.x;
  *sine = point.y;
}

#define prefetch_pixel(pixel) prefetch(pixel, 1)
#define leading_zeros(value) clz(value)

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

HL_FUNCTION Pack load_local(const local real* from) {
  Pack pack;
  pack.bits = *(const local uint4*)from;
  return pack;
}

HL_FUNCTION void store_local(Pack pack, local real* to) { *(local uint4*)to = pack.bits; }

// A program is built for its image's and its output's dtype, so the switches on them fold away.
// Loads go in long batches, so that their latencies overlap.
HL_FUNCTION void copy_in(int dtype, const global char* from, i64 step, int count, local real* own,
                         int pitch) {
#define COPY_BATCHES(size)                                                 \
  HL_NO_UNROLL for (; count >= size; count -= size, own += size * pitch) { \
    real values[size];                                                     \
    HL_UNROLL for (int k = 0; k < size; ++k, from += step) values[k] =     \
        load_real(IMAGE_DTYPE, from);                                      \
    HL_UNROLL for (int k = 0; k < size; ++k) own[k * pitch] = values[k];   \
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
  for (int k = 0; k < count; ++k, to += step) store_real(own[k * pitch] * scale, OUT_DTYPE, to);
}
