// The formulas of the Mahalanobis distance. See metrics.h.

// ---- On whitened rows ----
// The Euclidean formula, in float64 for narrower rows, so no square is out of range. A square below
// x's limit may be mostly the rounding of the whitening. The engines then whiten the
// difference of the original rows instead.

HL_STEP(whitened) { squares_step(sums, x, y, w, parameter); }
HL_FINISH(whitened) { return sums[0]; }

// From the sum of |x[j]| sqrt(VI[j][j]), which bounds the terms that were rounded.
HL_FORMULA real whitening_limit(real size) { return size * size * (real)0x1p-60F; }

// ---- On projected rows, for any VI ----
// The square is (x - y) . (VI x - VI y), on rows from `project`, whose VI x has twice the precision
// of the type. The second sum bounds the first one's terms, and so tells a square that rounded
// below 0 from one that is negative.

HL_FORMULA real root_of_form(const real* sums) {
  const real slack = sums[1] * HL_BY_PRECISION(1e-5, 1e-12);
  return square_root(
      choose(sums[0] < (real)0, choose(sums[0] + slack < (real)0, (real)NAN, (real)0), sums[0]));
}

HL_FORMULA real projected_gap(const real* x, const real* y) {
  return (x[1] - y[1]) + (x[2] - y[2]);
}

HL_FORMULA void add_to_form(real* sums, real gap, real projected, real bound) {
  sums[0] = multiply_add(gap, projected, sums[0]);
  sums[1] = multiply_add(gap * bound, gap, sums[1]);
}

HL_STEP(mahalanobis_fast) { add_to_form(sums, x[0] - y[0], projected_gap(x, y), x[3]); }
HL_FINISH(mahalanobis_fast) { return root_of_form(sums); }

// The exact formula keeps its sums in the square of a unit, which is the third: a power of two that
// grows with the largest difference seen.
HL_FORMULA void change_unit_of_form(real* sums, real unit) {
  const real change = sums[2] * inverse_of_unit(unit);
  sums[0] = sums[0] * (change * change);
  sums[1] = sums[1] * (change * change);
  sums[2] = unit;
}
HL_STEP(mahalanobis) {
  const real gap = x[0] - y[0];
  const real projected = projected_gap(x, y);
  change_unit_of_form(sums, larger_size(sums[2], larger_size(unit_for(gap), unit_for(projected))));
  const real scale = inverse_of_unit(sums[2]);
  add_to_form(sums, gap * scale, projected * scale, x[3]);
}
HL_MERGE(merge_forms) {
  change_unit_of_form(totals, larger_size(totals[2], sums[2]));
  change_unit_of_form(sums, totals[2]);
  add_sums(totals, sums, 2, parameter);
}
HL_FINISH(mahalanobis) { return root_of_form(sums) * sums[2]; }
