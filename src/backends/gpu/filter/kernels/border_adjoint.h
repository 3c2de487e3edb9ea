// Adds the border of `out` to the pixels that it copied. A thread takes one of those.
#include "backends/gpu/filter/kernels/work.h"
#include "formulas/filter/border_adjoint.h"

HL_FUNCTION void run(const Work* work) {
  const BorderShape* shape = &work->job->border;
  const i64 element = work->group * THREADS + ITEM;
  const i64 row = quotient(element, shape->inner);
  const i64 outer = quotient(row, shape->edges);
  if (outer >= shape->outer) return;
  collect_copies(shape, (HL_GLOBAL real*)work->out, outer, row - outer * shape->edges,
                 element - row * shape->inner);
}
