// Writes each query's k nearest finalists, whose distances are at x and rows at y. A thread of its
// subgroup finds a finalist's place by counting. A short list is padded with NaN.
#include "backends/gpu/distance/kernels/operands.h"

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 query = own_subgroup(at);
  if (query >= job->shape.x_rows) return;
  const HL_GLOBAL real* distances = (const HL_GLOBAL real*)at->x + query * job->capacity;
  const HL_GLOBAL int* rows = (const HL_GLOBAL int*)at->y + query * job->capacity;
  HL_GLOBAL real* out = (HL_GLOBAL real*)(at->out + query * job->shape.out_step);
  HL_GLOBAL i64* indices =
      (HL_GLOBAL i64*)((HL_GLOBAL char*)at->indices + query * job->indices_step);
  const int count = at->queries[query].finalists;
  for (int j = own_member(at); j < max(count, (int)job->k); j += (int)job->subgroup) {
    const real distance = j < count ? distances[j] : (real)NAN;
    const int row = j < count ? rows[j] : 0;
    int place = j < count ? 0 : j;
    for (int other = 0; j < count && other < count && place < job->k; ++other)
      place += precedes(distances[other], rows[other], distance, row) ? 1 : 0;
    if (place >= job->k) continue;
    out[place] = distance;
    indices[place] = row;
  }
}
