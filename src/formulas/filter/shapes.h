// The shapes that filter kernels are given, in the common subset of C++ and OpenCL C. See
// core/strides.h.

typedef struct Plane {
  i64 dtype;
  i64 rows;
  i64 columns;
  i64 row_step;
  i64 column_step;
} Plane;

// A volume is a stack of planes, which are called its layers, and so is its filter. Each layer of
// the weights follows the last as further rows. Only direct sums take a filter of several layers.
typedef struct Depth {
  i64 taps;
  i64 before;
  i64 length;  // of the image
  i64 outputs;
  i64 image_step;
  i64 out_step;
} Depth;

// out[y][x] = sum of weights[i][j] * image[y + i - top][x + j - left], for each plane of the loop.
typedef struct FilterShape {
  StridedLoop loop;  // image, out, and the number of the plane's filter
  Plane image;
  Plane out;
  i64 filter_rows;
  i64 filter_columns;
  i64 top;
  i64 left;
  i64 border;
  Depth depth;
} FilterShape;

// The layout of a FlatRule (flat.h) in memory. float32 cannot hold an index, so the anchor is
// split.
enum { kLevel, kDrift, kSnap, kZone, kAnchorHigh, kAnchorLow, kRuleFields, kAnchorBits = 20 };

// Kernels read prepared weights: this header, and then the scaled taps (see weight_scaling.h). The
// taps are the filter's rows, or a separable filter's column and then its row, each padded with
// zeros to a multiple of four. A filter of a single column is dense, and is padded only at its end.
enum {
  kRestore,  // the power of two that undoes the scaling
  kHasZeros,
  kHasNegatives,
  kIsNotFinite,
  kGain,     // the sum of the scaled magnitudes
  kLargest,  // the greatest of them
  kLeast,    // the least of them that is not 0
  kNonZeros,
  kPixelScale,  // a pixel counts as an integer if its product with this is one
  kSumUnit,     // scaled sums of such pixels are multiples of this; 0 unless weights are integers
  kFlatRule,    // of the filter, or of a separable filter's column
  kRowRule = kFlatRule + kRuleFields,
  kFirstTap = 24
};
enum { kReadAhead = 4 };  // more zeros at the very end, which a kernel may load
HL_FUNCTION i64 padded_taps(i64 count) { return (count + 3) / 4 * 4; }
HL_FUNCTION i64 weights_pitch(i64 columns) { return columns == 1 ? 1 : padded_taps(columns); }

// Overlap-save. A tile of pixels, read row by row, is one signal of 2^log_points points, and so is
// the filter at the same pitch. Their circular correlation is correct wherever the filter does not
// cross the tile's edge, so one 1-D FFT serves tiles of every shape. Two real tiles share one
// complex FFT: tiles 2 p and 2 p + 1 of a plane are the real and imaginary parts of its pair p.
typedef struct FftTiling {
  i64 log_points;
  i64 log_pitch;
  i64 rows;  // of outputs in a tile
  i64 columns;
  i64 across;  // tiles along a row of a plane
  i64 pairs;   // in a plane
  // If a plane is one tile, two planes under the same filter may make a pair. The loop then has
  // only the first of each two, and the second is these many bytes further on.
  i64 has_twins;
  i64 twin_image, twin_out;
} FftTiling;

// How costly the fallback is compared with the FFT. kWideFallback is a float64 FFT, which would
// have the same outliers. See fft_error.h.
enum { kCheapFallback, kFairFallback, kWideFallback, kDearFallback };
