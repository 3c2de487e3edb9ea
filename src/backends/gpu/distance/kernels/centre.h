// Finds the centre and the spread of the rows at y, from a few of them. A thread takes one feature.
#include "backends/gpu/distance/kernels/centring.h"

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 feature = at->group * THREADS + ITEM;
  if (feature >= job->shape.features) return;
  // The loads go first, so that they are in flight together.
  real values[kCentreRows];
  HL_UNROLL_FOR_GPU
  for (int j = 0; j < kCentreRows; ++j) {
    const i64 row = (2 * j + 1) * job->shape.y_rows / (2 * kCentreRows);
    values[j] = LANE(gather_four(job->y_dtype, at->y + row * job->shape.y_step, feature, 1), 0);
  }
  HL_NO_UNROLL
  for (int j = 0; j < kCentreRows; ++j) {
    Four raw;
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) LANE(raw, k) = values[j];
    const real value = LANE(widened(job, job->y_dtype, raw), 0);
    values[j] = isfinite(value) ? value : 0;
  }
  real low = 0;
  real median = 0;
  real high = 0;
  HL_NO_UNROLL
  for (int i = 0; i < kCentreRows; ++i) {
    int rank = 0;
    HL_UNROLL_FOR_GPU
    for (int j = 0; j < kCentreRows; ++j)
      rank += values[j] < values[i] || (values[j] == values[i] && j < i) ? 1 : 0;
    low = rank == 1 ? values[i] : low;
    median = rank == kCentreRows / 2 ? values[i] : median;
    high = rank == kCentreRows - 2 ? values[i] : high;
  }
  const real centre = is_inner(job->metric) ? 0 : median;
  ((HL_GLOBAL real*)(at->table + kCentreOffset))[feature] = centre;
  const real weight = job->has_weights ? at->weights[feature] : 1;
  raise_to((HL_GLOBAL int*)at->table, key_of(fmax(high - centre, centre - low) * weight));
}
