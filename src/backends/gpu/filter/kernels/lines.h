// Each thread reads and writes along a line of the image, beside its neighbours' lines, so that
// accesses coalesce and the work on borders and dtypes is done once a line.
#include "formulas/filter/epilogue.h"

// These two copy the line's first `count` pixels to the thread's slots in shared memory, which are
// `pitch` apart. They are there after finish_copies(). This one is for a kernel with few registers
// to spare, and takes the border a pixel at a time. With `loads_ahead`, it spends some on loading a
// batch of pixels before it converts any.
HL_FUNCTION void stage_line(const Work* work, Line line, int count, HL_LOCAL real* own, int pitch,
                            bool loads_ahead) {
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
              run, own, pitch, loads_ahead);
    }
    count -= run;
    own += run * pitch;
    line.start += run * line.stride;
  }
}

// This one is for lines that may lie largely in the border.
HL_FUNCTION void stage_stretches(const Work* work, Line line, int count, HL_LOCAL real* own,
                                 int pitch) {
  const FilterShape* shape = &work->job->shape;
  HL_NO_UNROLL
  while (count > 0) {
    const Stretch stretch = first_stretch(shape, &line, count);
    if (stretch.source < 0) {
      HL_NO_UNROLL
      for (int k = 0; k < stretch.count; ++k) own[k * pitch] = work->constants->cval;
    } else {
      copy_in((int)shape->image.dtype, line.origin + stretch.source * line.step,
              stretch.direction * line.stride * line.step, stretch.count, own, pitch, false);
    }
    count -= stretch.count;
    own += stretch.count * pitch;
    line.start += stretch.count * line.stride;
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
