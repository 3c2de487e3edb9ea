// The gradient of a filter's weights, from `image` and the upstream gradient in `out`, to `sums`.
// A group sums a patch of 8 x 4 taps over a slice of the image. A thread goes down strips one pixel
// wide, and keeps the last 8 upstream values in registers, so that 5 loads feed 32 multiply-adds.
// If `weights` has the sums that transforms gave, a patch whose taps pass their check keeps those.
#include "backends/gpu/filter/kernels/work.h"
#include "backends/gpu/filter/kernels/reduce.h"
#include "formulas/filter/gradient_tiles.h"

// For the patch whose first tap is (i, j).
HL_FUNCTION void add_strip(const Work* work, i64 strip, i64 i, i64 j, bool skips_zeros,
                           real* sums) {
  const FilterShape* shape = &work->job->shape;
  const i64 line = quotient(strip, shape->out.columns);
  const i64 plane = quotient(line, work->job->sum.down);
  const i64 x = strip - line * shape->out.columns;
  const i64 y = (line - plane * work->job->sum.down) * kGradientStripRows;
  const Offsets at = offsets_at(&shape->loop, plane);
  const HL_GLOBAL char* upstream =
      work->out + at.of[1] + y * shape->out.row_step + x * shape->out.column_step;
  const HL_GLOBAL char* columns[kTapColumns];  // null in a constant border
  HL_UNROLL_FOR_GPU
  for (int k = 0; k < kTapColumns; ++k) {
    const i64 column = source_index(shape->border, x + j + k - shape->left, shape->image.columns);
    columns[k] = column < 0 ? 0 : work->image + at.of[0] + column * shape->image.column_step;
  }
  const int rows = (int)min((i64)kGradientStripRows, shape->out.rows - y);
  const int steps = rows + (int)min((i64)kTapRows, shape->filter_rows - i) - 1;
  real recent[kTapRows] = {0};
  for (int first = 0; first < steps; first += kTapRows) {
    HL_UNROLL_FOR_GPU
    for (int slot = 0; slot < kTapRows; ++slot) {
      const int step = first + slot;
      if (step >= steps) break;
      recent[slot] =
          step < rows ? *(const HL_GLOBAL real*)(upstream + step * shape->out.row_step) : 0;
      const i64 row = source_index(shape->border, y + step + i - shape->top, shape->image.rows);
      HL_UNROLL_FOR_GPU
      for (int k = 0; k < kTapColumns; ++k) {
        const real pixel = row < 0 || !columns[k]
                               ? work->constants->cval
                               : *(const HL_GLOBAL real*)(columns[k] + row * shape->image.row_step);
        HL_UNROLL_FOR_GPU
        for (int tap = 0; tap < kTapRows; ++tap) {
          const real factor = recent[(slot + kTapRows - tap) % kTapRows];
          real* sum = &sums[tap * kTapColumns + k];
          if (!skips_zeros || factor != 0) *sum = multiply_add(factor, pixel, *sum);
        }
      }
    }
  }
}

// Returns whether any of the thread's sums is NaN.
HL_FUNCTION bool sum_strips(const Work* work, i64 first, i64 end, i64 i, i64 j, bool skips_zeros,
                            real* sums) {
  HL_UNROLL
  for (int tap = 0; tap < kGradientTaps; ++tap) sums[tap] = 0;
  for (i64 strip = first + ITEM; strip < end; strip += THREADS)
    add_strip(work, strip, i, j, skips_zeros, sums);
  real all = 0;
  HL_UNROLL
  for (int tap = 0; tap < kGradientTaps; ++tap) all += sums[tap];
  return isnan(all);
}

// Each thread tries one set of samples for one tap.
HL_FUNCTION bool is_patch_kept(const Work* work, const HL_GLOBAL real* transformed, i64 filter,
                               i64 i, i64 j) {
  const FilterJob* job = work->job;
  const GradientArrays arrays = {work->image,          work->out,   transformed,
                                 filter * job->planes, job->planes, work->constants->cval};
  const i64 row = i + ITEM % kGradientTaps / kTapColumns;
  const i64 column = j + ITEM % kTapColumns;
  bool is_kept = work->weights != 0;
  if (is_kept && row < job->shape.filter_rows && column < job->shape.filter_columns) {
    HL_NO_UNROLL
    for (int set = ITEM / kGradientTaps; set < kSampleSets; set += THREADS / kGradientTaps)
      is_kept = is_kept && is_tap_kept(&job->shape, &arrays, row, column, set);
  }
  return !any_of_group(!is_kept, work->vote);
}

HL_FUNCTION void run(const Work* work) {
  const FilterJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const i64 across = ceil_div(shape->filter_columns, kTapColumns);
  const i64 patches = ceil_div(shape->filter_rows, kTapRows) * across;
  const i64 number = work->group / patches;
  const i64 slice = number / job->filters;
  const i64 filter = number % job->filters;
  const i64 i = work->group % patches / across * kTapRows;
  const i64 j = work->group % patches % across * kTapColumns;
  const i64 taps = shape->filter_rows * shape->filter_columns;
  const HL_GLOBAL real* transformed = work->weights + filter * (taps + 1);
  const bool is_kept = is_patch_kept(work, transformed, filter, i, j);
  const i64 strips = is_kept ? 0 : job->planes * job->sum.down * shape->out.columns;
  const i64 begin = filter * strips + slice_start(slice, job->slices, strips);
  const i64 end = filter * strips + slice_start(slice + 1, job->slices, strips);
  real sums[kGradientTaps];
  // An output that the loss does not use adds nothing, even if it has a NaN pixel.
  if (HL_COMPACT || sum_strips(work, begin, end, i, j, false, sums))
    sum_strips(work, begin, end, i, j, true, sums);

  HL_UNROLL
  for (int first = 0; first < kGradientTaps; first += kReducedTaps) {
    HL_UNROLL
    for (int k = 0; k < kReducedTaps; ++k) work->shared[k * THREADS + ITEM] = sums[first + k];
    const real total = reduce_group(work->shared, 0, kReducedTaps, 0);
    const i64 row = i + (first + ITEM) / kTapColumns;
    const i64 column = j + ITEM % kTapColumns;
    const i64 tap = row * shape->filter_columns + column;
    if (ITEM < kReducedTaps && row < shape->filter_rows && column < shape->filter_columns)
      work->sums[number * taps + tap] = is_kept && slice == 0 ? transformed[tap] : total;
    sync_group();
  }
}
