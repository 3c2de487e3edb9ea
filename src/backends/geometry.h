// The shapes that kernels are given, in the common subset of C++ and OpenCL C. Every field is
// 64 bits wide, so the structs have one layout everywhere. Strides and steps are in bytes.

enum { kWalkAxes = 6, kOperands = 3 };

// GPUs have no divider, and 32 bits take a fifth of the instructions that 64 do.
HL_FUNCTION i64 quotient(i64 value, i64 unit) {
  return (value | unit) >> 32 == 0 ? (i64)((unsigned)value / (unsigned)unit) : value / unit;
}

// The outer axes of up to three operands, innermost first.
typedef struct Walk {
  i64 count;  // the product of the shape
  i64 ndim;
  i64 shape[kWalkAxes];
  i64 strides[kWalkAxes][kOperands];
} Walk;

typedef struct Offsets {
  i64 of[kOperands];
} Offsets;

// Where each operand's part number `index` starts. The loop's bound is constant so that GPUs read
// the struct from their argument space; with a variable index they would copy it to local memory.
HL_FUNCTION Offsets walk_to(const Walk* walk, i64 index) {
  Offsets offsets = {{0, 0, 0}};
  HL_UNROLL
  for (int axis = 0; axis < kWalkAxes; ++axis) {
    if (axis >= walk->ndim) break;
    const i64 rest = axis + 1 < walk->ndim ? index / walk->shape[axis] : 0;
    const i64 position = index - rest * walk->shape[axis];
    offsets.of[0] += position * walk->strides[axis][0];
    offsets.of[1] += position * walk->strides[axis][1];
    offsets.of[2] += position * walk->strides[axis][2];
    index = rest;
  }
  return offsets;
}

// One run of `length` elements at each stop of a walk.
typedef struct Runs {
  Walk walk;
  i64 length;
  i64 step[kOperands];
} Runs;

typedef struct Plane {
  i64 dtype;
  i64 rows;
  i64 columns;
  i64 row_step;
  i64 column_step;
} Plane;

// out[y][x] = sum of weights[i][j] * image[y + i - top][x + j - left], for each plane of the walk.
typedef struct FilterShape {
  Walk walk;  // image, out
  Plane image;
  Plane out;
  i64 filter_rows;
  i64 filter_columns;
  i64 top;
  i64 left;
  i64 border;
} FilterShape;

// A FlatRule (formulas/filter/flat.h) in memory. float32 cannot hold an index, so the anchor is in
// two parts.
enum { kLevel, kDrift, kSnap, kZone, kAnchorHigh, kAnchorLow, kRuleFields, kAnchorBits = 20 };

// Kernels read prepared weights: this header, and then the scaled taps
// (formulas/filter/weight_scaling.h). Those are the filter's rows, or a separable filter's column
// and then its row, each padded with zeros to a multiple of four. The one column of a filter that
// has no more is padded only at its end.
enum {
  kRestore,
  kHasZeros,
  kHasNegatives,
  kIsNotFinite,
  kGain,     // the sum of the scaled magnitudes
  kLargest,  // and the greatest
  kLeast,    // and the least that is not 0
  kNonZeros,
  kPixelScale,  // pixels count as whole if they are after this factor
  kSumUnit,     // their scaled sums are then multiples of this. 0 unless the weights are whole
  kFlatRule,    // of the filter, or of a separable one's column
  kRowRule = kFlatRule + kRuleFields,
  kFirstTap = 24
};
enum { kReadAhead = 4 };  // more zeros at the very end, which a kernel may load
HL_FUNCTION i64 padded_taps(i64 count) { return (count + 3) / 4 * 4; }
HL_FUNCTION i64 weights_pitch(i64 columns) { return columns == 1 ? 1 : padded_taps(columns); }

// Overlap-save. A tile of pixels, read row by row, is one signal of 2^log_points points, and so is
// the filter, at the same pitch. Their circular correlation is right wherever the filter does not
// cross the tile's edge, so one 1-D transform serves tiles of every shape. Tiles 2 p and 2 p + 1 of
// a plane are the real and the imaginary part of its pair p.
typedef struct FftTiling {
  i64 log_points;
  i64 log_pitch;
  i64 rows;  // of outputs in a tile
  i64 columns;
  i64 across;  // tiles along a row of a plane
  i64 pairs;   // in a plane
} FftTiling;

// What a transform's fallback costs beside it. A wide one is a float64 transform, which meets the
// same outliers. See formulas/filter/fft_error.h.
enum { kCheapFallback, kFairFallback, kWideFallback, kDearFallback };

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

// Whether a lane of a pack is an alpha that follows a rule. A pack holds whole pixels.
HL_FUNCTION bool is_alpha_lane(int alpha_period, int lane) {
  return (alpha_period == 2 && lane % 2 == 1) || (alpha_period == 4 && lane % 4 == 3);
}
