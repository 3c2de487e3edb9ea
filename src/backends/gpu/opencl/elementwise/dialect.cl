// The vocabulary of the elementwise formulas: see formulas/elementwise/arithmetic.hpp.

typedef ulong u64;

#if IS_FLOAT
#define HL_HIGH ((real)1)
#define HL_WIDE real
#else
#define HL_HIGH ((real)(ULONG_MAX >> (64 - 8 * REAL_BYTES + IS_SIGNED)))
#define HL_LOW ((real)~HL_HIGH)
#if REAL_BYTES == 1
#define HL_WIDE uint
#else
#define HL_WIDE ulong
#endif

HL_FUNCTION real saturated_product(real a, real b) {
  if (REAL_BYTES == 1) return clamp((int)a * (int)b, (int)HL_LOW, (int)HL_HIGH);
  // A product fits if its high half only repeats the sign of its low half.
  const real low = (real)((u64)a * (u64)b);
  const real high = mul_hi(a, b);
  return high == (real)(low < 0 ? -1 : 0) ? low : high < 0 ? HL_LOW : HL_HIGH;
}

// convert.cl has these for floats. An integer is promoted from a bool or a narrower integer, and is
// stored as it is.
HL_FUNCTION real load_real(i64 dtype, const global char* from) {
  switch (dtype) {
    case HL_BOOL:
      return *from != 0;
    case HL_U8:
      return *(const global uchar*)from;
    case HL_I8:
      return *from;
    case HL_U16:
      return *(const global ushort*)from;
    case HL_I16:
      return *(const global short*)from;
    case HL_U32:
      return *(const global uint*)from;
    case HL_I32:
      return *(const global int*)from;
    default:
      return *(const global real*)from;
  }
}
#endif
