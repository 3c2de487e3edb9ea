// The steps before and after a filter with missing values (see MissingPlan). `image`, `out` and
// `records` are the plan's `from`, `to` and `range`. Groups stride over runs of elements.
#include "backends/gpu/filter/kernels/work.h"
#include "formulas/filter/flat.h"
#include "formulas/filter/missing.h"
#include "backends/gpu/filter/kernels/reduce.h"

HL_FUNCTION void mask(const Work* work, i64 count) {
  real range[2] = {-(real)INFINITY, -(real)INFINITY};  // the lowest is negated
  for (i64 first = work->group * THREADS * kBatch + ITEM; first < count;
       first += work->job->groups * THREADS * kBatch) {
    real pixels[kBatch];
    HL_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      const i64 index = first + k * THREADS;
      pixels[k] = index < count ? ((const HL_GLOBAL real*)work->image)[index] : (real)NAN;
    }
    HL_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      const i64 index = first + k * THREADS;
      const bool is_valid = !is_missing(pixels[k], work->constants->nodata);
      range[0] = is_valid ? fmax(range[0], -pixels[k]) : range[0];
      range[1] = is_valid ? fmax(range[1], pixels[k]) : range[1];
      if (index >= count) continue;
      ((HL_GLOBAL real*)work->out)[index] = is_valid ? pixels[k] : work->weights ? 0 : (real)NAN;
      if (work->weights) work->weights[index] = is_valid ? 1 : 0;
    }
  }
  reduce_for_all(range, 2, 2, work->shared);
  if (work->records && ITEM == 0) {
    work->records[2 * work->group] = -range[0];
    work->records[2 * work->group + 1] = range[1];
  }
}

HL_FUNCTION void restore(const Work* work, i64 count) {
  const Constants* constants = work->constants;
  real range[2] = {(real)INFINITY, (real)INFINITY};
  if (work->records) {
    range[0] = -constants->cval;
    range[1] = constants->cval;
    for (i64 part = ITEM; part < work->job->tallies; part += THREADS) {
      range[0] = fmax(range[0], -work->records[2 * part]);
      range[1] = fmax(range[1], work->records[2 * part + 1]);
    }
  }
  reduce_for_all(range, 2, 2, work->shared);
  HL_GLOBAL real* out = (HL_GLOBAL real*)work->out;
  for (i64 first = work->group * THREADS * kBatch + ITEM; first < count;
       first += work->job->groups * THREADS * kBatch) {
    real sums[kBatch], weights[kBatch];
    HL_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      const i64 index = first + k * THREADS;
      sums[k] = index < count ? out[index] : 1;
      weights[k] = index < count && work->weights ? work->weights[index] : 1;
    }
    HL_UNROLL
    for (int k = 0; k < kBatch; ++k) {
      const real value = work->weights
                             ? rescaled(sums[k], weights[k], constants->total, -range[0], range[1])
                             : sums[k];
      const real result = or_nodata(value, constants->nodata);
      if (first + k * THREADS < count && result != sums[k]) out[first + k * THREADS] = result;
    }
  }
}

HL_FUNCTION void run(const Work* work) {
  if (STAGE == kMask) {
    mask(work, work->job->shape.out.columns);
  } else {
    restore(work, work->job->shape.out.columns);
  }
  HL_END_OF_GROUP
}
