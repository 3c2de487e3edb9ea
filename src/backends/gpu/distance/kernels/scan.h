// Sets a flag if any value of x or y, or its weight, is too extreme for an unchecked formula. Each
// thread tests four values of one row at a time.
#include "backends/gpu/distance/kernels/operands.h"

HL_FUNCTION void scan_four(const Operands* at, i64 index) {
  const DistanceJob* job = at->job;
  const CdistShape* shape = &job->shape;
  const i64 row = quotient(index, job->across);
  if (row >= shape->x_rows + shape->y_rows) return;
  const i64 first = (index - row * job->across) * kFour;
  const int count = (int)smaller(shape->features - first, kFour);
  const bool is_x = row < shape->x_rows;
  const i64 dtype = is_x ? job->x_dtype : job->y_dtype;
  const HL_GLOBAL char* from =
      is_x ? at->x + row * shape->x_step : at->y + (row - shape->x_rows) * shape->y_step;
  const Four values = read_four(job, dtype, from, first, count);
  const Four weights = fetch_weights(at, first, count);
  bool found = false;
  HL_UNROLL
  for (int k = 0; k < kFour; ++k)
    found |= weighted_extremity(LANE(values, k), LANE(weights, k)) > 0;
  if (found) raise_flag(at->extreme);
}

HL_FUNCTION void run(const Operands* at) {
  if (is_idle(at, 0)) return;
  const i64 first = at->group * at->job->iterations;
  for (i64 step = 0; step < at->job->iterations; ++step)
    scan_four(at, (first + step) * THREADS + ITEM);
}
