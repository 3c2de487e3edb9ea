// What all FFT kernels share: a pair of tiles (see FftTiling), a thread's points in a tile, and the
// records in global memory that formulas/filter/fft_error.h needs.
#include "backends/gpu/filter/kernels/work.h"
#include "formulas/filter/flat.h"
#include "formulas/filter/fft_error.h"
#include "backends/gpu/filter/kernels/lines.h"

typedef struct Pair {
  const HL_GLOBAL char* image;
  HL_GLOBAL char* out;
  i64 plane;
  i64 filter;
  // Each tile's first output. If a pair has no second tile, that is below the plane's last row.
  i64 y[2], x[2];
} Pair;

// `number` counts from the batch's first pair.
HL_FUNCTION Pair pair_at(const Work* work, i64 number) {
  const FilterJob* job = work->job;
  const FftTiling* fft = &job->fft;
  const Place place = place_of(job, job->first_pair + number, fft->pairs);
  const Offsets at = offsets_at(&job->shape.loop, place.plane);
  const i64 i = quotient(2 * place.part, fft->across);
  const i64 j = 2 * place.part - i * fft->across;
  const bool wraps = j + 1 == fft->across;
  const i64 next = fft->has_twins ? 0 : 1;
  const Pair pair = {work->image + at.of[0],
                     work->out + at.of[1],
                     place.plane,
                     at.of[2],
                     {i * fft->rows, (wraps ? i + next : i) * fft->rows},
                     {j * fft->columns, wraps ? 0 : (j + 1) * fft->columns}};
  return pair;
}

HL_FUNCTION const HL_GLOBAL char* image_of(const Work* work, const Pair* pair, int tile) {
  return pair->image + tile * work->job->fft.twin_image;
}

HL_FUNCTION HL_GLOBAL char* out_of(const Work* work, const Pair* pair, int tile) {
  return pair->out + tile * work->job->fft.twin_out;
}

// Points first, first + 2^log_stride, ... of a row-major rectangle, all in one row or one column.
typedef struct Span {
  i64 row, column;
  bool is_along_row;
  int log_stride;  // in rows or in columns
} Span;

HL_FUNCTION Span span_of(int log_pitch, i64 first, int log_stride) {
  const Span span = {first >> log_pitch, first & (((i64)1 << log_pitch) - 1),
                     log_stride < log_pitch,
                     log_stride < log_pitch ? log_stride : log_stride - log_pitch};
  return span;
}

// How many of the indices first, first + 2^log_stride, ... lie below `end`, up to kLargestRadix.
HL_FUNCTION int count_below(i64 end, i64 first, int log_stride) {
  return end > first ? (int)min(((end - first - 1) >> log_stride) + 1, (i64)kLargestRadix) : 0;
}

// How many of the span's points lie in the first `rows` and `columns`.
HL_FUNCTION int count_within(const Span* span, i64 rows, i64 columns) {
  if (span->is_along_row)
    return span->row < rows ? count_below(columns, span->column, span->log_stride) : 0;
  return span->column < columns ? count_below(rows, span->row, span->log_stride) : 0;
}

// The span's pixels in a rectangle that starts at output (y, x)'s first pixel.
HL_FUNCTION Line line_of(const Work* work, const HL_GLOBAL char* image, i64 y, i64 x,
                         const Span* span) {
  const FilterShape* shape = &work->job->shape;
  return line_at(shape, image, y + span->row - shape->top, x + span->column - shape->left,
                 span->is_along_row, (i64)1 << span->log_stride);
}

// Where a span's points lie in memory.
typedef struct Target {
  HL_GLOBAL char* first;
  i64 step;
} Target;

HL_FUNCTION Target target_at(HL_GLOBAL char* origin, i64 row_step, i64 column_step, i64 y, i64 x,
                             const Span* span) {
  const Target target = {
      origin + (y + span->row) * row_step + (x + span->column) * column_step,
      (span->is_along_row ? column_step : row_step) * ((i64)1 << span->log_stride)};
  return target;
}

// Where a tile's sums are stored until they are checked, from its output (y, x) on. That is the
// output array itself, unless its dtype would round them.
HL_FUNCTION Target sums_at(const Work* work, const Pair* pair, i64 number, int tile, i64 y, i64 x,
                           const Span* span) {
  const FilterJob* job = work->job;
  if (work->sums) {
    const i64 size = sizeof(real);
    return target_at((HL_GLOBAL char*)work->sums, job->fft.columns * size, size,
                     (2 * number + tile) * job->fft.rows + y, x, span);
  }
  return target_at(out_of(work, pair, tile), job->shape.out.row_step, job->shape.out.column_step,
                   (tile == 0 ? pair->y[0] : pair->y[1]) + y,
                   (tile == 0 ? pair->x[0] : pair->x[1]) + x, span);
}

// A float64 fallback keeps its sums in the float32 output.
HL_FUNCTION bool sums_are_narrow(const Work* work) {
  return sizeof(real) == 8 && !work->sums && work->job->shape.out.dtype == HL_F32;
}

// The records are each plane's thresholds, and then each pair's partial statistics. A pair's error
// bounds later overwrite the first of those.
HL_FUNCTION Thresholds thresholds_at(const Work* work, i64 plane) {
  const Thresholds thresholds = {work->records[2 * plane], work->records[2 * plane + 1]};
  return thresholds;
}

HL_FUNCTION HL_GLOBAL real* record_at(const Work* work, i64 index) {
  return work->records + 2 * work->job->shape.loop.count + index * kTallied;
}

// A pair's masks are the words of each tile, and then a flag for each block of fft_blocks.h. Bit k
// of word w is set if point w + k * 2^log_masks is an outlier.
HL_FUNCTION HL_GLOBAL unsigned* masks_at(const Work* work, i64 number, int tile) {
  const FilterJob* job = work->job;
  const i64 words = (i64)1 << job->log_masks;
  return work->masks + 2 * number * (words + job->sum.down * job->sum.across) + tile * words;
}

HL_FUNCTION void write_bounds(const ErrorBounds* bounds, HL_GLOBAL real* to) {
  to[0] = bounds->error;
  to[1] = bounds->floor;
  to[2] = bounds->exact_below;
  to[3] = bounds->unit;
  to[4] = bounds->low;
  to[5] = bounds->high;
  to[6] = (real)bounds->flags;
}

HL_FUNCTION ErrorBounds read_bounds(const HL_GLOBAL real* from) {
  const ErrorBounds bounds = {from[0], from[1], from[2], from[3], from[4], from[5], (int)from[6]};
  return bounds;
}

HL_FUNCTION void abandon(const Work* work, i64 plane) {
  work->flags[kAnyAbandoned] = 1;
  work->flags[kFirstPlaneFlag + plane * kPlaneFlags + kIsAbandoned] = 1;
}
