// The formulas of the Minkowski distance, (sum w |x - y|^p)^(1/p). See metrics.h.

// ---- As m (sum w (|x - y| / m)^p)^(1/p), so that no power overflows ----
// sums[0] is the inner sum, and sums[1] is m, one of the differences seen so far. A difference
// replaces m only if its power is over 4 times m's, so the errors of rescaling the sum die away.

// log2(a / b), where a and b may both be 0 or infinite.
HL_FORMULA real log_ratio(real a, real b) { return log_two(choose(a == b, (real)1, a / b)); }

// `exponent` is log2((diff / m)^p).
HL_FORMULA void add_power(real* sums, real diff, real exponent, real w) {
  const real power = exp_two(choose(exponent > (real)2, (real)0 - exponent, exponent));
  sums[0] =
      choose(exponent > (real)2, multiply_add(power, sums[0], w), multiply_add(power, w, sums[0]));
  sums[1] = choose(exponent > (real)2, diff, sums[1]);
}

// `exponent` is log2((the m of `sums` / that of `totals`)^p).
HL_FORMULA void merge_at_larger_scale(real* totals, real* sums, real exponent) {
  const real power = exp_two((real)0 - magnitude(exponent));
  totals[0] = totals[0] * choose(exponent > (real)0, power, (real)1);
  sums[0] = sums[0] * choose(exponent < (real)0, power, (real)1);
  totals[1] = sums[1] = choose(exponent > (real)0, sums[1], totals[1]);
  add_compensated(totals, sums);
}

// scale * 2^exponent, in two steps, since the power alone may be out of range.
HL_FORMULA real times_power(real scale, real exponent) {
  const real most = HL_BY_PRECISION(120.0, 1000.0);
  const real first = choose(exponent > most, most, larger(exponent, (real)0 - most));
  return scale * exp_two(first) * exp_two(exponent - first);
}

HL_STEP(minkowski_fast) {
  const real diff = magnitude(x[0] - y[0]);
  add_power(sums, diff, parameter * log_ratio(diff, sums[1]), w);
}
HL_MERGE(merge_powers) {
  merge_at_larger_scale(totals, sums, parameter * log_ratio(sums[1], totals[1]));
}
HL_FINISH(minkowski_fast) { return times_power(sums[1], log_two(sums[0]) / parameter); }

// The exact formula represents a difference that overflows by minus half of it.
HL_FORMULA real is_halved(real diff) { return choose(diff < (real)0, (real)1, (real)0); }
HL_FORMULA real log_ratio_of_wide(real a, real b) {
  return log_ratio(magnitude(a), magnitude(b)) + (is_halved(a) - is_halved(b));
}
HL_STEP(minkowski) {
  real factor;
  const real size = safe_abs_diff(x[0], y[0], &factor);
  const real diff = choose(factor > (real)1, (real)0 - size, size);
  add_power(sums, diff, parameter * log_ratio_of_wide(diff, sums[1]), w);
}
HL_MERGE(merge_wide_powers) {
  merge_at_larger_scale(totals, sums, parameter * log_ratio_of_wide(sums[1], totals[1]));
}
HL_FINISH(minkowski) {
  return times_power(magnitude(sums[1]), log_two(sums[0]) / parameter + is_halved(sums[1]));
}

// ---- For a whole p from 3 to 6, by multiplication ----
// A sum that may have lost terms to underflow gives 0, and so fails the range check.

HL_FORMULA real whole_power(real base, real p) {
  const real square = base * base;
  return choose(p < (real)4, square, square * square) *
         choose(p == (real)4, (real)1, choose(p == (real)6, square, base));
}

// A Newton step removes the rounding of the logarithm.
HL_FORMULA real whole_root(real sum, real p) {
  const real rough = exp_two(log_two(sum) / p);
  const real root = multiply_add(rough, (sum / whole_power(rough, p) - (real)1) / p, rough);
  return choose(sum < HL_BY_PRECISION(0x1p-100, 0x1p-960), (real)0,
                choose(sum < HL_BY_PRECISION(0x1p126, 0x1p1022), root, (real)NAN));
}

HL_STEP(cubes) {
  const real diff = x[0] - y[0];
  sums[0] = multiply_add(diff * diff, magnitude(diff), sums[0]);
}
HL_FINISH(cubes) { return whole_root(sums[0], (real)3); }

// A large weight could magnify a power that underflowed, so the weight is multiplied in first.
HL_STEP(whole_powers) {
  const real diff = magnitude(x[0] - y[0]);
  const real square = diff * diff;
  const real weighted = w * diff * square;
  sums[0] = multiply_add(weighted,
                         choose(parameter < (real)5, choose(parameter < (real)4, (real)1, diff),
                                choose(parameter < (real)6, square, square * diff)),
                         sums[0]);
}
HL_FINISH(whole_powers) { return whole_root(sums[0], parameter); }

// ---- For a small p, in float64 ----
// No power can overflow, but the root multiplies the sum's relative error by 1 / p. So a power near
// 1 is split into 1 and a remainder. sums[0] takes the remainders and the other powers. The weights
// of the ones are added in twice the precision, in sums[1] and sums[2].

// Adds to sum[0], and the rounding error to sum[1].
HL_FORMULA void add_term_compensated(real* sum, real term) {
  const real high = sum[0] + term;
  const real taken = high - sum[0];
  sum[1] = sum[1] + ((sum[0] - (high - taken)) + (term - taken));
  sum[0] = high;
}

#define HL_LOG_OF_TWO HL_BY_PRECISION(0.6931472, 0.6931471805599453)

// 2^a - 1, for |a| up to 1/2.
HL_FORMULA real exp_two_minus_one(real a) {
  const real natural = a * HL_LOG_OF_TWO;
  real series = (real)1;
  HL_UNROLL
  for (int k = 14; k > 1; --k)
    series = multiply_add(series, natural * ((real)1 / (real)k), (real)1);
  return series * natural;
}

HL_STEP(minkowski_small_p) {
  real factor;
  const real diff = safe_abs_diff(x[0], y[0], &factor);
  // Not every back end takes the logarithm of a subnormal number.
  const real lift = choose(diff < (real)0x1p-64F, (real)64, (real)0);
  const real lifted = diff * choose(lift > (real)0, (real)0x1p64F, (real)1);
  const real exponent = parameter * (log_two(lifted) + (factor - (real)1 - lift));
  const real one = choose(magnitude(exponent) < (real)0.5F, (real)1, (real)0);
  const real rest = choose(one > (real)0, exp_two_minus_one(exponent), exp_two(exponent));
  sums[0] = multiply_add(rest, w, sums[0]);
  add_term_compensated(sums + 1, one * w);
}
HL_MERGE(merge_split_powers) {
  add_compensated(totals, sums);
  add_term_compensated(totals + 1, sums[1]);
  totals[2] = totals[2] + sums[2];
  sums[1] = sums[2] = (real)0;
}
HL_FINISH(minkowski_small_p) {
  real sum[2] = {sums[1], sums[2]};
  add_term_compensated(sum, sums[0]);
  // The low part changes the logarithm to first order. It is NaN for a sum of 0 or infinity.
  const real change = sum[1] / sum[0] / HL_LOG_OF_TWO;
  const real log = log_two(sum[0]) + choose(change == change, change, (real)0);
  return times_power((real)1, log / parameter);
}
