// The shapes that distance kernels are given, in the common subset of C++ and OpenCL C. See
// core/strides.h.

// Every row of x against every row of y. Features and the rows of the output are dense.
typedef struct CdistShape {
  i64 x_rows;
  i64 y_rows;
  i64 features;
  i64 x_step;
  i64 y_step;
  i64 out_step;
} CdistShape;

// Where row `row` of `rows` would start in a condensed triangle, if it had its first columns too.
HL_FUNCTION i64 condensed_start(i64 row, i64 rows) { return row * (2 * rows - row - 3) / 2 - 1; }

// What can be done to rows before they are compared. See formulas/distance/row_transforms.h.
enum {
  kAsGiven,
  kUnitLength,
  kCentred,         // and then of unit length
  kUnitSum,         // and each value followed by its logarithm
  kInverseSpread,   // one value for the row: 1 / its standard deviation
  kPacked,          // a bit for each value, in an order of the back end's own
  kCommonIntegers,  // 64-bit integers, in whose bits int64 and uint64 are equal only if their
                    // values are
  kWhitened,        // times a lower triangular matrix
  kProjected,       // by a balanced matrix
  kBalanced,        // not a row, but VI
  kPlainWeights,
  kRootsOfWeights,
  kInverseRoots
};
enum { kProjectedWidth = 4 };  // values for each feature of a projected row

// Whitening takes a d x d factor, and then a row of sqrt(VI[k][k]). It gives the d features that
// are compared, the d original ones, the row's limit (formulas/distance/mahalanobis.h), and
// padding.
HL_FUNCTION i64 limit_place(i64 features) { return 2 * features; }

// A balanced matrix has d + 2 rows. With s[k] a power of two near sqrt |VI[k][k]|, they are:
// M[j][k] = VI[j][k] / s[k]; the scales s, or 0 for a column of zeros; and the bounds, which are
// the sums of |M[j][k]| / s[j]. None of them is out of range unless the data's inverse spreads are.
enum { kScalesRow, kBoundsRow, kExtraRows };

// Whether float64 holds a 64-bit integer exactly: its set bits must span at most 53 places.
HL_FUNCTION bool fits_float64(unsigned long bits, bool is_signed) {
  const unsigned long size = is_signed && (i64)bits < 0 ? 0 - bits : bits;
  return size >> 53 <= (size & (0 - size)) - 1;
}

// See kCommonIntegers. Values that the other type lacks get bits that it never gets.
HL_FUNCTION i64 common_integer(i64 bits, bool is_signed) {
  return bits >= 0 ? bits : is_signed ? -1 : -2;
}

// The passes in which a row is surveyed before it is normalised.
enum { kFindsRange, kFindsMean, kFindsRest, kFindsSize, kPasses };
HL_FUNCTION int pass_after(int pass, int kind) {
  return pass == kFindsRange && (kind == kUnitLength || kind == kUnitSum) ? kFindsSize : pass + 1;
}
