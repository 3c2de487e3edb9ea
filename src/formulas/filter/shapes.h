// The shapes that filter kernels are given, in the common subset of C++ and OpenCL C. See
// core/strides.h.

typedef struct Plane {
  i64 dtype;
  i64 rows;
  i64 columns;
  i64 row_step;
  i64 column_step;
} Plane;

// out[y][x] = sum of weights[i][j] * image[y + i - top][x + j - left], for each plane of the walk.
typedef struct FilterShape {
  StridedLoop loop;  // image, out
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
