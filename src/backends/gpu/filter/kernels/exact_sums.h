// See ExactPlan. In stage kSurvey each thread tests some pixels, and sets the flag if float64 may
// have rounded their sums. In stage kWhole, if the flag is set, it sums some outputs exactly.
#include "backends/gpu/filter/kernels/work.h"
#include "formulas/filter/exact_integers.h"

HL_FUNCTION void run(const Work* work) {
  const FilterJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const Constants* constants = work->constants;
  const bool surveys = job->stage == kSurvey;
  if (!surveys && work->flags[0] == 0) return;
  const i64 rows = surveys ? shape->image.rows : shape->out.rows;
  const i64 columns = surveys ? shape->image.columns : shape->out.columns;
  const real gain = work->weights[kGain] * work->weights[kRestore];
  for (int iteration = 0; iteration < (int)job->sum.iterations; ++iteration) {
    const i64 index = (work->group * job->sum.iterations + iteration) * THREADS + ITEM;
    const i64 line = quotient(index, columns);
    const i64 plane = quotient(line, rows);
    if (plane >= shape->loop.count) return;
    const i64 y = line - plane * rows;
    const i64 x = index - line * columns;
    const Offsets at = offsets_at(&shape->loop, plane);
    const HL_GLOBAL char* image = work->image + at.of[0];
    if (surveys) {
      const real pixel = real_of(load_integer(
          shape->image.dtype, image + y * shape->image.row_step + x * shape->image.column_step));
      if (may_round(pixel, gain, constants->nodata) ||
          may_round(constants->cval, gain, constants->nodata)) {
        work->flags[0] = 1;
      }
      continue;
    }
    HL_GLOBAL char* to =
        work->out + at.of[1] + y * shape->out.row_step + x * shape->out.column_step;
    Wide sum;
    real nearest = 0;
    if (sum_exactly(shape, image, work->weights, y, x, constants->cval, constants->nodata, &sum) &&
        !store_wide(sum, shape->out.dtype, to, &nearest)) {
      store_pixel(nearest, (int)shape->out.dtype, to);
    }
  }
}
