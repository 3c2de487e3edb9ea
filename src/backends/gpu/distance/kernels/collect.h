// Offers stored distances, at x, to a radius search. A subgroup takes one of a query's `across`
// spans of a submatrix, or after a screen its finalists, whose rows `indices` lists.
#include "backends/gpu/distance/kernels/operands.h"
#include "backends/gpu/distance/kernels/found.h"

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 query = quotient(own_subgroup(at), job->across);
  if (query >= job->shape.x_rows) return;
  const i64 first = (own_subgroup(at) - query * job->across) * job->lists.span;
  const i64 end = at->queries != 0 ? at->queries[query].finalists
                                   : smaller(first + job->lists.span, job->shape.y_rows);
  const HL_GLOBAL real* distances = (const HL_GLOBAL real*)(at->x + query * job->shape.x_step);
  const i64 number = number_of(at, query);
  for (i64 j = first + own_member(at); j < end; j += job->subgroup) {
    offer_within(
        at, number,
        at->queries != 0 ? ((const HL_GLOBAL int*)at->indices)[query * job->capacity + j] : j,
        distances[j]);
  }
}
