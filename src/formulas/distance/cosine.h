// The formulas of the cosine and correlation distances. See metrics.h.
//
// 1 - cos suffers cancellation near 0, so small distances are computed again as half the squared
// chord between the unit rows. That form subtracts first, and is exactly 0 for identical rows.

// Positive if a distance is small enough to need the chord, and otherwise 0.
HL_FORMULA real cancellation(real distance) {
  return choose(distance < HL_BY_PRECISION(0x1p-8, 0x1p-16), (real)1, (real)0);
}

// A lower bound on what the chord can give for such a distance.
HL_FORMULA real least_chord(real distance) { return distance - HL_BY_PRECISION(2e-5, 2e-12); }

// 1 - x . y, on rows of unit length.
HL_FORMULA real one_minus(real cosine) {
  return choose(cosine > (real)1, (real)0, choose(cosine < (real)-1, (real)2, (real)1 - cosine));
}
HL_STEP(dot) { sums[0] = multiply_add(x[0], y[0], sums[0]); }
HL_FINISH(dot) { return one_minus(sums[0]); }

// sum (x - y)^2 / 2, on rows of unit length.
HL_STEP(chord) { euclidean_fast_step(sums, x, y, w, parameter); }
HL_FINISH(chord) { return choose(sums[0] > (real)4, (real)2, sums[0] * (real)0.5F); }

// 1 - x . y / (|x| |y|) in one pass. Sums 0 to 2 are x . x, y . y and x . y. Sums 3 and 4 are the
// units of x and y: powers of two that grow with the largest value seen, so that nothing overflows.
HL_FORMULA void change_units(real* sums, real x_unit, real y_unit) {
  const real x_change = sums[3] * inverse_of_unit(x_unit);
  const real y_change = sums[4] * inverse_of_unit(y_unit);
  sums[0] = sums[0] * (x_change * x_change);
  sums[1] = sums[1] * (y_change * y_change);
  sums[2] = sums[2] * (x_change * y_change);
  sums[3] = x_unit;
  sums[4] = y_unit;
}
HL_STEP(cosine) {
  change_units(sums, larger_size(sums[3], unit_for(x[0])), larger_size(sums[4], unit_for(y[0])));
  const real a = x[0] * inverse_of_unit(sums[3]);
  const real b = y[0] * inverse_of_unit(sums[4]);
  sums[0] = multiply_add(a * w, a, sums[0]);
  sums[1] = multiply_add(b * w, b, sums[1]);
  sums[2] = multiply_add(a * w, b, sums[2]);
}
HL_MERGE(merge_products) {
  change_units(totals, larger_size(totals[3], sums[3]), larger_size(totals[4], sums[4]));
  change_units(sums, totals[3], totals[4]);
  add_sums(totals, sums, 3, parameter);
}
HL_FINISH(cosine) { return one_minus(sums[2] / sums[0] * square_root(sums[0] / sums[1])); }

// A second pass for rows that the first pass found to be near. It sums the chord after scaling x to
// y's length. The ratio of the lengths is exactly 1 for identical rows.
enum { kXScale, kYScale, kLengthRatio, kChordFactor, kChordScales };
HL_FORMULA void find_chord_scales(const real* sums, real* scales) {
  scales[kXScale] = inverse_of_unit(sums[3]);
  scales[kYScale] = inverse_of_unit(sums[4]);
  scales[kLengthRatio] = choose(sums[0] == sums[1], (real)1, square_root(sums[1] / sums[0]));
  scales[kChordFactor] = (real)0.5F / sums[1];
}
HL_FORMULA real add_chord_term(real sum, real x, real y, real w, const real* scales) {
  const real diff = multiply_subtract(masked(x, w) * scales[kXScale], scales[kLengthRatio],
                                      masked(y, w) * scales[kYScale]);
  return multiply_add(diff * (w * scales[kChordFactor]), diff, sum);
}
