// See DropSelfPlan. A thread takes one query, from x and y to `out` and `indices`.
#include "backends/gpu/distance/kernels/operands.h"

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 query = at->group * THREADS + ITEM;
  if (query >= job->shape.x_rows) return;
  const HL_GLOBAL i64* indices = (const HL_GLOBAL i64*)at->y;
  const i64 self = query % job->across;
  for (i64 from = query * (job->k + 1), to = query * job->k; to < (query + 1) * job->k;
       ++from, ++to) {
    from += indices[from] == self ? 1 : 0;
    ((HL_GLOBAL real*)at->out)[to] = ((const HL_GLOBAL real*)at->x)[from];
    at->indices[to] = indices[from];
  }
}
