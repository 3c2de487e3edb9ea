// Merges each query's neighbours in one block of the data (at `spare`) into its neighbours among
// the `first` earlier rows (in the outputs). A thread merges one query in place, from the far end.
// The block's rows come later, so they lose ties. With no earlier rows, this only copies.
#include "backends/gpu/distance/kernels/operands.h"

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 query = at->group * THREADS + ITEM;
  if (query >= job->shape.x_rows || is_idle(at, query)) return;
  const i64 number = number_of(at, query);
  HL_GLOBAL real* distances = (HL_GLOBAL real*)(at->out + number * job->shape.out_step);
  HL_GLOBAL i64* indices =
      (HL_GLOBAL i64*)((HL_GLOBAL char*)at->indices + number * job->indices_step);
  const HL_GLOBAL real* next = at->spare + query * job->k;
  const HL_GLOBAL i64* next_indices = (const HL_GLOBAL i64*)at->spare_indices + query * job->k;
  for (i64 held = job->first > 0 ? job->k : 0, found = job->k; found > 0;) {
    const bool is_held_last = held > 0 && is_nearer(next[found - 1], distances[held - 1]);
    held -= is_held_last ? 1 : 0;
    found -= is_held_last ? 0 : 1;
    if (held + found >= job->k) continue;
    distances[held + found] = is_held_last ? distances[held] : next[found];
    indices[held + found] = is_held_last ? indices[held] : next_indices[found] + job->first;
  }
}
