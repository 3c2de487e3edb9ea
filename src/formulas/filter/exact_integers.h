// Sums of products of 64-bit integers, in 128 bits. `real` is double, and `u64` is unsigned.

typedef struct Integer {
  u64 size;
  bool is_negative;
} Integer;

HL_FUNCTION Integer integer_of(i64 value) {
  const Integer integer = {value < 0 ? 0 - (u64)value : (u64)value, value < 0};
  return integer;
}

// For the integer dtypes of 32 and 64 bits.
HL_FUNCTION Integer load_integer(i64 dtype, const HL_GLOBAL char* from) {
  if (dtype == HL_I32) return integer_of(*(const HL_GLOBAL int*)from);
  if (dtype == HL_U32) return integer_of(*(const HL_GLOBAL unsigned*)from);
  if (dtype == HL_I64) return integer_of(*(const HL_GLOBAL i64*)from);
  const Integer integer = {*(const HL_GLOBAL u64*)from, false};
  return integer;
}

HL_FUNCTION real real_of(Integer integer) {
  return integer.is_negative ? -(real)integer.size : (real)integer.size;
}

// Whether float64 may have rounded a sum that includes this pixel. `gain` is the sum of |w|.
HL_FUNCTION bool may_round(real pixel, real gain, real nodata) {
  return (magnitude(pixel) * gain >= (real)0x1p53F) & (pixel != nodata);
}

// Two's complement.
typedef struct Wide {
  u64 low, high;
} Wide;

HL_FUNCTION Wide negated(Wide value) {
  const Wide opposite = {0 - value.low, ~value.high + (value.low == 0 ? 1 : 0)};
  return opposite;
}

HL_FUNCTION Wide add_product(Wide sum, Integer a, Integer b) {
  const u64 mask = 0xffffffffU;
  const u64 lower = (a.size >> 32) * (b.size & mask) + ((a.size & mask) * (b.size & mask) >> 32);
  const u64 upper = (a.size & mask) * (b.size >> 32) + (lower & mask);
  Wide product = {a.size * b.size, (a.size >> 32) * (b.size >> 32) + (lower >> 32) + (upper >> 32)};
  if (a.is_negative != b.is_negative) product = negated(product);
  sum.low += product.low;
  sum.high += product.high + (sum.low < product.low ? 1 : 0);
  return sum;
}

// Sums one output. Returns false if it reads `nodata`, or a cval that no 64-bit integer holds.
HL_FUNCTION bool sum_exactly(const FilterShape* shape, const HL_GLOBAL char* image,
                             const HL_GLOBAL real* header, i64 y, i64 x, real cval, real nodata,
                             Wide* sum) {
  const Plane* plane = &shape->image;
  const bool cval_is_whole = rint(cval) == cval && magnitude(cval) < (real)0x1p64F;
  const Integer border = {cval_is_whole ? (u64)magnitude(cval) : 0, cval < 0};
  sum->low = sum->high = 0;
  for (i64 i = 0; i < shape->filter_rows; ++i) {
    const i64 row = border_index(shape->border, y + i - shape->top, plane->rows);
    const HL_GLOBAL real* weights = header + kFirstTap + i * weights_pitch(shape->filter_columns);
    for (i64 j = 0; j < shape->filter_columns; ++j) {
      if (weights[j] == 0) continue;
      const i64 column = border_index(shape->border, x + j - shape->left, plane->columns);
      const bool is_border = row < 0 || column < 0;
      const Integer pixel = is_border ? border
                                      : load_integer(plane->dtype, image + row * plane->row_step +
                                                                       column * plane->column_step);
      if ((is_border && !cval_is_whole) || real_of(pixel) == nodata) return false;
      *sum = add_product(*sum, pixel, integer_of((i64)(weights[j] * header[kRestore])));
    }
  }
  return true;
}

// If `dtype` is a 64-bit integer, stores the saturated sum and returns true. Otherwise it returns
// false, and the caller converts and stores `nearest`.
HL_FUNCTION bool store_wide(Wide sum, i64 dtype, HL_GLOBAL char* to, real* nearest) {
  const u64 sign = (u64)1 << 63;
  const bool is_negative = sum.high >= sign;
  const Wide size = is_negative ? negated(sum) : sum;
  *nearest = ((real)size.high * (real)0x1p64F + (real)size.low) * (is_negative ? -1 : 1);
  if (dtype == HL_U64) {
    *(HL_GLOBAL u64*)to = is_negative ? 0 : sum.high != 0 ? ~(u64)0 : sum.low;
  } else if (dtype == HL_I64) {
    const bool fits = size.high == 0 && size.low < sign;
    *(HL_GLOBAL u64*)to = fits ? sum.low : is_negative ? sign : sign - 1;
  }
  return dtype == HL_U64 || dtype == HL_I64;
}
