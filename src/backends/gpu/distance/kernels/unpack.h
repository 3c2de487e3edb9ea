// Turns a radius search's y_rows sorted keys and ties, at x and y, into compressed rows. Thread j
// writes neighbour j, and finds where query j starts. `spare_indices` takes those offsets.
#include "backends/gpu/distance/kernels/operands.h"

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const HL_GLOBAL i64* keys = (const HL_GLOBAL i64*)at->x;
  const i64 own = at->group * THREADS + ITEM;
  if (own < job->shape.y_rows && at->out != 0) {
    const Found found = {keys[own], ((const HL_GLOBAL i64*)at->y)[own]};
    ((HL_GLOBAL real*)at->out)[own] =
        whole_of(distance_of_found(found, job->shift) >> (64 - 8 * sizeof(real)));
    at->indices[own] = index_of_found(found, job->shift);
  }
  if (own > job->shape.x_rows) return;
  i64 low = 0;
  for (i64 high = job->shape.y_rows; low < high;) {
    const i64 middle = (low + high) >> 1;
    if (keys[middle] >> job->shift < own) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  ((HL_GLOBAL i64*)at->spare_indices)[own] = low;
}
