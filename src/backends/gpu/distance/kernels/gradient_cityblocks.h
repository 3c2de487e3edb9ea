// The cityblock distance from each query to each of its neighbours, which the gradient of
// Bray-Curtis needs. A subgroup takes a pair, and those past the end repeat the last.
#include "formulas/distance/gradient_pairs.h"

HL_FUNCTION void run(const GradientOperands* at, i64 group, HL_LOCAL real* shared) {
  const GradientShape* shape = at->shape;
  const i64 wanted = (group * THREADS + ITEM) / kSegmentSubgroup;
  const i64 number = min(wanted, shape->rows * shape->k - 1);
  const HL_GLOBAL real* x = at->own + quotient(number, shape->k) * shape->features;
  const HL_GLOBAL real* y = at->others + neighbour_at(at, number).other * shape->features;
  real sum = 0, theirs;
  for (i64 k = ITEM % kSegmentSubgroup; k < shape->features; k += kSegmentSubgroup)
    sum += magnitude(x[k] - y[k]);
  HL_UNROLL
  for (int distance = kSegmentSubgroup / 2; distance > 0; distance /= 2) {
    exchange(&theirs, &sum, 1, distance, shared);
    sum += theirs;
  }
  if (ITEM % kSegmentSubgroup == 0 && number == wanted) at->sizes[number] = sum;
}
