// The shapes that distance kernels are given, in the common subset of C++ and OpenCL C. See
// core/strides.h.

// Every row of x against every row of y, for each entry of a batch. Features and the rows of the
// output are dense. In x and in the output, an entry's rows follow those of the entry before.
typedef struct CdistShape {
  i64 x_rows;
  i64 y_rows;
  i64 features;
  i64 x_step;
  i64 y_step;
  i64 out_step;
  i64 entries;
  i64 y_entry_step;
} CdistShape;

// Where row `row` of a condensed triangle would start if its columns up to the diagonal were there.
HL_FUNCTION i64 condensed_start(i64 row, i64 rows) { return row * (2 * rows - row - 3) / 2 - 1; }

// A radius search finds its neighbours in any order. Each becomes two int64 that sort by query,
// distance and index. The index has `shift` bits, and a float32's bits are the high ones of 64.
typedef struct Found {
  i64 key;
  i64 tie;
} Found;

#define HL_TOP_BIT (1UL << 63)

HL_FUNCTION Found encode_found(i64 query, unsigned long distance, i64 index, i64 shift) {
  const unsigned long ordered = (i64)distance < 0 ? ~distance : distance | HL_TOP_BIT;
  const Found found = {query << shift | (i64)(ordered >> (64 - shift)),
                       (i64)(ordered << shift ^ HL_TOP_BIT) | index};
  return found;
}

HL_FUNCTION unsigned long distance_of_found(Found found, i64 shift) {
  const unsigned long ordered =
      (unsigned long)found.key << (64 - shift) | ((unsigned long)found.tie ^ HL_TOP_BIT) >> shift;
  return (i64)ordered < 0 ? ordered ^ HL_TOP_BIT : ~ordered;
}

HL_FUNCTION i64 index_of_found(Found found, i64 shift) { return found.tie & ((1L << shift) - 1); }

// Their memory holds an int64 count, padding, and then `capacity` keys and as many ties.
enum { kFoundHeaderBytes = 16 };

// The most features that a tree takes.
enum { kMostTreeFeatures = 8 };

// The transforms that can be applied to rows before they are compared. See row_transforms.h.
enum {
  kAsGiven,
  kUnitLength,
  kCentred,         // centred, and then scaled to unit length
  kUnitSum,         // scaled to sum to 1, with each value followed by its logarithm
  kInverseSpread,   // one value for the row: 1 / its standard deviation
  kPacked,          // a bit for each value, in an order of the back end's own
  kPackedBytes,     // bytes of packed bits, padded with zeros to whole values
  kCommonIntegers,  // 64-bit integers, recoded so that an int64 and a uint64 have equal bits
                    // only if they have equal values
  kWhitened,        // multiplied by a lower triangular matrix
  kProjected,       // multiplied by a balanced matrix
  kBalanced,        // applies to VI, and not to a row
  kPlainWeights,
  kRootsOfWeights,
  kInverseRoots,
  kByFormula  // see formulas/expr/metric.hpp
};
enum { kProjectedWidth = 4 };  // values for each feature of a projected row

// Whitening reads a d x d factor followed by a row of sqrt(VI[k][k]). A whitened row holds the d
// features that are compared, the d original ones, its limit (see mahalanobis.h) and padding.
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

// See kCommonIntegers. A value that the other type cannot hold gets bits that it never produces.
HL_FUNCTION i64 common_integer(i64 bits, bool is_signed) {
  return bits >= 0 ? bits : is_signed ? -1 : -2;
}

// The reduction passes that precede the normalisation of a row.
enum { kFindsRange, kFindsMean, kFindsRest, kFindsSize, kPasses };
HL_FUNCTION int pass_after(int pass, int kind) {
  return pass == kFindsRange && (kind == kUnitLength || kind == kUnitSum) ? kFindsSize : pass + 1;
}
