// Merges each query's sorted lists in pairs, from `spare` to `out`. A thread finds one entry's
// place by a binary search of the other list. The left list has the lower indices, so it wins ties.
#include "backends/gpu/distance/kernels/operands.h"

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 entry = at->group * THREADS + ITEM;
  const i64 number = quotient(entry, job->lists.pitch);
  const i64 query = quotient(number, job->lists.count);
  const i64 list = number - query * job->lists.count;
  const i64 place = entry - number * job->lists.pitch;
  if (query >= job->shape.x_rows || is_idle(at, query) || place >= list_length(job, list)) return;

  const real distance = at->spare[entry];
  const HL_GLOBAL real* others = at->spare + (number - list + (list ^ 1)) * job->lists.pitch;
  i64 before = 0;
  for (i64 end = list_length(job, list ^ 1); before < end;) {
    const i64 middle = (before + end) / 2;
    if (precedes(others[middle], (int)(~list & 1), distance, (int)(list & 1))) {
      before = middle + 1;
    } else {
      end = middle;
    }
  }
  if (place + before >= job->merged.pitch) return;
  const i64 to = (query * job->merged.count + list / 2) * job->merged.pitch + place + before;
  ((HL_GLOBAL real*)at->out)[to] = distance;
  at->indices[to] = ((const HL_GLOBAL i64*)at->spare_indices)[entry];
}
