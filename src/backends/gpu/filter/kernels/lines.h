// Each thread reads and writes along a line of the image, beside its neighbours' lines, so that
// accesses coalesce and the work on borders and dtypes is done once a line.
#include "formulas/filter/epilogue.h"

// Pixel k has the index start + k * stride along one axis.
typedef struct Line {
  const HL_GLOBAL char* origin;  // at index 0, or null if the whole line is in the constant border
  i64 start;
  i64 stride;
  i64 length;
  i64 step;
} Line;

// The line from (row, column), along the row or down the column.
HL_FUNCTION Line line_at(const FilterShape* shape, const HL_GLOBAL char* image, i64 row, i64 column,
                         bool is_along_row, i64 stride) {
  const Plane* in = &shape->image;
  const i64 other = source_index(shape->border, is_along_row ? row : column,
                                 is_along_row ? in->rows : in->columns);
  const Line line = {
      other < 0 ? 0 : image + other * (is_along_row ? in->row_step : in->column_step),
      is_along_row ? column : row, stride, is_along_row ? in->columns : in->rows,
      is_along_row ? in->column_step : in->row_step};
  return line;
}

HL_FUNCTION bool is_inside(const Line* line, int count) {
  return line->origin && line->start >= 0 &&
         line->start + (count - 1) * line->stride < line->length;
}

// Copies the line's first `count` pixels to the thread's slots in shared memory, which are `pitch`
// apart. They are there after finish_copies().
HL_FUNCTION void stage_line(const Work* work, Line line, int count, HL_LOCAL real* own, int pitch) {
  const FilterShape* shape = &work->job->shape;
  HL_NO_UNROLL
  while (count > 0) {
    // A run is all that is left, or what of it is inside the image, or one pixel.
    int run = 1;
    if (is_inside(&line, count)) {
      run = count;
    } else if (count > kBatch && is_inside(&line, kBatch)) {
      run = line.stride == 1 ? (int)(line.length - line.start) : kBatch;
    }
    const i64 index = line.origin ? source_index(shape->border, line.start, line.length) : -1;
    if (index < 0) {
      *own = work->constants->cval;
    } else {
      copy_in((int)shape->image.dtype, line.origin + index * line.step, line.stride * line.step,
              run, own, pitch);
    }
    count -= run;
    own += run * pitch;
    line.start += run * line.stride;
  }
}

// Stores `count` sums from the thread's slots as outputs, which are `step` apart.
HL_FUNCTION void write_line(const Work* work, HL_GLOBAL char* to, i64 step, int count,
                            HL_LOCAL real* own, int pitch, real scale) {
  const Constants* given = work->constants;
  if (given->offset != 0 || given->span != 0) {
#pragma unroll 4
    for (int k = 0; k < count; ++k) {
      const real sum = own[k * pitch] * scale + given->offset;
      own[k * pitch] =
          given->span != 0 ? truncated(sum, given->margin, given->low, given->span) : sum;
    }
    scale = 1;
  }
  copy_out((int)work->job->shape.out.dtype, to, step, count, own, pitch, scale);
}
