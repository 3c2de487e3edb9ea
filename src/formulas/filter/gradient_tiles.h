// The gradient of a filter's weights by transforms, for any back end: its tiles, and its check.
//
// A tile of the upstream gradient is correlated with the pixels that it read. The products of their
// spectra are summed over many tiles, so one inverse transform serves them all. Two tiles share a
// complex transform, and the real part of the result is the sum of both.
//
// The error follows the norms of the two arrays, but a tap may be off by only a small share of its
// own sum of |upstream x pixel|. Several disjoint samples must each show that this sum is large
// enough, or else the tap is summed directly.

typedef struct GradientTile {
  Offsets at;
  i64 y, x;           // of its first output
  i64 rows, columns;  // of outputs; no rows if a filter's last pair lacks this tile
} GradientTile;

HL_FUNCTION i64 lesser_count(i64 a, i64 b) { return a < b ? a : b; }

// `number` counts the tiles of one filter, which has `planes` planes.
HL_FUNCTION GradientTile gradient_tile(const FilterShape* shape, const FftTiling* fft, i64 filter,
                                       i64 planes, i64 number) {
  const i64 down = quotient(shape->out.rows + fft->rows - 1, fft->rows);
  const i64 line = quotient(number, fft->across);
  const i64 plane = quotient(line, down);
  const i64 y = (line - plane * down) * fft->rows;
  const i64 x = (number - line * fft->across) * fft->columns;
  const GradientTile tile = {
      offsets_at(&shape->loop, filter * planes + lesser_count(plane, planes - 1)), y, x,
      plane < planes ? lesser_count(fft->rows, shape->out.rows - y) : 0,
      lesser_count(fft->columns, shape->out.columns - x)};
  return tile;
}

// The scale of a slice's error, from the sums of the squares of each array's `points` values.
// Squares that underflow count as the least normal number.
HL_FUNCTION real error_scale(real upstream_squares, real pixel_squares, i64 points) {
  const real least = (real)points * (sizeof(real) == 4 ? (real)0x1p-126F : (real)0x1p-1022);
  return square_root(upstream_squares + least) * square_root(pixel_squares + least);
}

enum { kSampleSets = 8, kSetSamples = 256 };

// With these three steps, the samples spread evenly over planes, rows and columns.
enum { kPlaneStep = 13743434, kRowStep = 11258243, kColumnStep = 9222443, kStepBits = 24 };
HL_FUNCTION i64 sampled_index(i64 sample, i64 step, i64 length) {
  const i64 fraction = sample * step & ((1 << kStepBits) - 1);
  return (length >> kStepBits) * fraction +
         ((length & ((1 << kStepBits) - 1)) * fraction >> kStepBits);
}

// The arrays of one filter. `transformed` has its taps, and then the scale of their error.
typedef struct GradientArrays {
  const HL_GLOBAL char *image, *upstream;
  const HL_GLOBAL real* transformed;
  i64 first_plane, planes;
  real cval;
} GradientArrays;

// Whether one set of samples lets tap (i, j) keep its transformed sum.
HL_FUNCTION bool is_tap_kept(const FilterShape* shape, const GradientArrays* arrays, i64 i, i64 j,
                             int set) {
  // 16 roundoffs, over a tolerance of 1e-4 or 1e-10.
  const real needed = arrays->transformed[shape->filter_rows * shape->filter_columns] *
                      (sizeof(real) == 4 ? (real)0.01F : (real)2e-5F);
  const real size = magnitude(arrays->transformed[i * shape->filter_columns + j]);
  if (!(size + needed < (real)INFINITY)) return false;
  if (size >= needed) return true;
  real missing =
      needed * ((real)kSetSamples / (real)(arrays->planes * shape->out.rows * shape->out.columns));
  for (int sample = set * kSetSamples; sample < (set + 1) * kSetSamples; ++sample) {
    const Offsets at = offsets_at(
        &shape->loop, arrays->first_plane + sampled_index(sample, kPlaneStep, arrays->planes));
    const i64 y = sampled_index(sample, kRowStep, shape->out.rows);
    const i64 x = sampled_index(sample, kColumnStep, shape->out.columns);
    const i64 row = border_index(shape->border, y + i - shape->top, shape->image.rows);
    const i64 column = border_index(shape->border, x + j - shape->left, shape->image.columns);
    const real pixel =
        row < 0 || column < 0
            ? arrays->cval
            : *(const HL_GLOBAL real*)(arrays->image + at.of[0] + row * shape->image.row_step +
                                       column * shape->image.column_step);
    missing -= magnitude(pixel * *(const HL_GLOBAL real*)(arrays->upstream + at.of[1] +
                                                          y * shape->out.row_step +
                                                          x * shape->out.column_step));
    if (missing < 0) return true;
  }
  return false;
}
