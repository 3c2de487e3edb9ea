// Adds the border of `image` to the pixels that it copied. A thread makes one element of `out`.
#include "backends/gpu/filter/kernels/work.h"
#include "formulas/filter/border_adjoint.h"

HL_FUNCTION void run(const Work* work) {
  const BorderShape* shape = &work->job->border;
  const i64 element = work->group * THREADS + ITEM;
  const i64 row = quotient(element, shape->inner);
  const i64 outer = quotient(row, shape->length);
  if (outer >= shape->outer) return;
  const i64 padded = shape->before + shape->length + shape->after;
  const i64 first = (outer * padded + shape->before - row) * shape->inner + element;
  ((HL_GLOBAL real*)work->out)[element] =
      with_copies(shape, (const HL_GLOBAL real*)work->image + first, row - outer * shape->length);
}
