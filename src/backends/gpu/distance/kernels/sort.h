// One pass of a merge sort of the keys at x and their tie-breakers at y, which leaves sorted runs
// of `across` pairs. A thread finds where its pair goes: in the first pass by counting, and later
// by a binary search of the other half of the run.
#include "backends/gpu/distance/kernels/operands.h"

HL_FUNCTION i64 tie_at(const Operands* at, i64 place) {
  return at->y == 0 ? place : ((const HL_GLOBAL i64*)at->y)[place];
}

HL_FUNCTION bool is_before(const Operands* at, i64 place, i64 key, i64 tie) {
  const i64 other = ((const HL_GLOBAL i64*)at->x)[place];
  return other < key || (other == key && tie_at(at, place) < tie);
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 place = at->group * THREADS + ITEM;
  if (place >= job->shape.x_rows) return;
  const i64 key = ((const HL_GLOBAL i64*)at->x)[place];
  const i64 tie = tie_at(at, place);
  const i64 length = job->first == 0 ? job->across : job->across / 2;
  const i64 start = (place & -length) ^ (job->first == 0 ? 0 : length);
  i64 low = start;
  i64 end = smaller(start + length, job->shape.x_rows);
  if (job->first == 0) {
    for (i64 other = start; other < end; ++other) low += is_before(at, other, key, tie) ? 1 : 0;
  } else {
    while (low < end) {
      const i64 middle = (low + end) >> 1;
      if (is_before(at, middle, key, tie)) {
        low = middle + 1;
      } else {
        end = middle;
      }
    }
    low += (place & ~length) - start;
  }
  ((HL_GLOBAL i64*)at->out)[low] = key;
  at->indices[low] = tie;
}
