// Centres and scales rows for products. The table's first int is key_of the data's spread.
#include "backends/gpu/distance/kernels/operands.h"

// The spread becomes about 2^4, which leaves float16 room on both sides.
enum { kScaledExponent = 4, kKeyBias = 4096 };

HL_FUNCTION int key_of(real size) { return size > 0 && !isinf(size) ? kKeyBias + ilogb(size) : 0; }

HL_FUNCTION real scale_for(const DistanceJob* job, int key) {
  const int most = most_scaling(stores_float32(job));
  return ldexp((real)1, key == 0 ? 0 : max(min(kScaledExponent + kKeyBias - key, most), -most));
}

HL_FUNCTION real scale_of_data(const Operands* at) {
  return scale_for(at->job, *(const HL_GLOBAL int*)at->table);
}

// The ranking's absolute error, for one row that was scaled by `scale`.
HL_FUNCTION real floor_of(const DistanceJob* job, const HL_GLOBAL char* row, real scale) {
  if (is_angular(job->metric)) return angular_floor(stores_float32(job)) * scale * scale;
  return job->metric == metric_mahalanobis ? limit_of(row, job->shape.features) * scale * scale : 0;
}

// A negative weight stands for one that is out of range, and gives NaN.
HL_FUNCTION Four centred_four(const Operands* at, Four values, i64 first, int count, real scale) {
  const Four centre = fetch_four(REAL_DTYPE, at->table + kCentreOffset, first, count);
  const Four weights = fetch_weights(at, first, count);
  HL_UNROLL
  for (int k = 0; k < kFour; ++k) {
    const real weight = LANE(weights, k) < 0 ? (real)NAN : LANE(weights, k);
    LANE(values, k) = (LANE(values, k) - LANE(centre, k)) * weight * scale;
  }
  return values;
}

// The whole group must call this.
HL_FUNCTION real largest_in_subgroup(const Operands* at, real value) {
  HL_NO_UNROLL
  for (int distance = (int)at->job->subgroup / 2; distance > 0; distance /= 2) {
    real theirs;
    exchange(&theirs, &value, 1, distance, at->shared);
    value = fmax(value, theirs);
  }
  return value;
}

// The scale that suits the first `length` values of a row of x. The whole group must call this.
HL_FUNCTION real scale_of_row(const Operands* at, const HL_GLOBAL char* row, int length) {
  const DistanceJob* job = at->job;
  real largest = 0;
  for (int first = own_member(at) * kFour; first < length; first += (int)job->subgroup * kFour) {
    const Four values = read_four(job, job->x_dtype, row, first, length - first);
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) largest = fmax(largest, magnitude(LANE(values, k)));
  }
  return scale_for(job, key_of(largest_in_subgroup(at, largest)));
}

// Adds up each of `count` values over the subgroup. The whole group must call this.
HL_FUNCTION void sum_over_subgroup(const Operands* at, real* values, real* theirs, int count) {
  HL_NO_UNROLL
  for (int distance = (int)at->job->subgroup / 2; distance > 0; distance /= 2) {
    exchange(theirs, values, count, distance, at->shared);
    HL_UNROLL
    for (int k = 0; k < count; ++k) values[k] += theirs[k];
  }
}
