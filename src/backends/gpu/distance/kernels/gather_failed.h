// Copies the queries that have defeated a shortcut from x to `out`, `across` bytes of each. The
// last repeats `capacity` times, to fill a tile. There are `iterations` threads.
#include "backends/gpu/distance/kernels/operands.h"

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 count = *at->failed;
  const i64 bytes =
      count == 0 ? 0 : smaller(count + job->capacity, job->shape.x_rows) * job->across;
  for (i64 byte = at->group * THREADS + ITEM; byte < bytes; byte += job->iterations) {
    const i64 row = quotient(byte, job->across);
    const i64 place = byte - row * job->across;
    at->out[row * job->shape.out_step + place] =
        at->x[at->failed[1 + smaller(row, count - 1)] * job->shape.x_step + place];
  }
}
