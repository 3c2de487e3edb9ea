// The gradient of a distance, for any pairing. A thread makes four features of one row, and finds
// each partner by itself. Its features are a quarter of a row apart, so that loads coalesce.
#include "backends/gpu/distance/kernels/gradient_sums.h"

HL_FUNCTION void run(const GradientOperands* at, i64 group, HL_LOCAL real* shared) {
  const GradientShape* shape = at->shape;
  const i64 gap = ceil_div(shape->features, kFour);
  const i64 line = quotient(group * THREADS + ITEM, gap);
  const i64 slice = quotient(line, shape->rows);
  if (slice >= shape->slices) return;
  const i64 row = line - slice * shape->rows;
  const i64 feature = group * THREADS + ITEM - line * gap;
  const Partners partners = partners_of(at, row, slice);
  real own[kFour], y[kFour];
  real sums[kFour] = {0};
  load_own(at, row, feature, gap, own);
  for (i64 start = 0; start == 0 || start < partners.count; start += kPlainPartners) {
    HL_NO_UNROLL
    for (i64 j = start; j < min(start + kPlainPartners, partners.count); ++j) {
      const Pair pair = pair_at(at, &partners, j);
      const HL_GLOBAL real* other = at->others + pair.other * shape->features + feature;
      HL_UNROLL
      for (int k = 0; k < kFour; ++k)
        y[k] = feature + k * gap < shape->features ? other[k * gap] : 0;
      const Factors by = factors_of(at, read_pair(at, row, pair));
      if (by.a == 0) continue;
      HL_UNROLL_FOR_GPU
      for (int k = 0; k < kFour; ++k)
        sums[k] = add_gradient(at->gradient, sums[k], own[k], y[k], by.a, by.b, at->power);
    }
    flush(at, slice, row, feature, gap, start == 0, sums);
  }
}
