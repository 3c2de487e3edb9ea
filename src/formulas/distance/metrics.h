// The distance formulas, which metric_list.hpp names. cosine.h, mahalanobis.h and minkowski.h have
// more. A formula's sums start at 0.
//   HL_STEP(name)    adds to `sums` the terms of the values at `x` and `y`, whose weight is `w`.
//                    Rows are padded with zeros of weight 0, which must add nothing
//   HL_FINISH(name)  turns `sums` into the distance for `metric`
// `parameter` is Minkowski's p, and for any other metric the number of features.

#define HL_UNUSED __attribute__((unused))
#define HL_STEP(name)                                                                     \
  HL_FORMULA void name##_step(real* sums, const real* x, const real* y, HL_UNUSED real w, \
                              HL_UNUSED real parameter)
#define HL_FINISH(name) \
  HL_FORMULA real name##_finish(const real* sums, HL_UNUSED int metric, HL_UNUSED real parameter)

// ---- What a formula does to each value on loading ----

HL_FORMULA real as_it_is(real value, HL_UNUSED real w) { return value; }

// Zeroes a feature of weight 0, so that it cannot set a scale. A NaN still propagates.
HL_FORMULA real masked(real value, real w) { return value * choose(w == (real)0, w, (real)1); }

// Selects features for a formula that reads no weight itself. A NaN weight still propagates.
HL_FORMULA real if_chosen(real value, real w) { return choose(w > (real)0, value, w); }

HL_FORMULA real truth_of(real value, HL_UNUSED real w) {
  return choose(value == (real)0, (real)0, (real)1);
}

// Replaces zero with a value that is negligible beside any ordinary one, but whose square is still
// normal. Two zeros then give 0 / small, and the inner loop needs no test.
HL_FORMULA real lift_zero(real value, HL_UNUSED real w) {
  return choose(value == (real)0, HL_BY_PRECISION(0x1p-62, 0x1p-500), value);
}

// Scales values up until the smallest normal number, which replaces zero, is negligible beside any
// former subnormal. A value that is too large to scale becomes NaN, which fails the range check.
HL_FORMULA real lift_subnormals(real value, HL_UNUSED real w) {
  const real lifted = choose(value == (real)0, HL_BY_PRECISION(0x1p-126, 0x1p-1022),
                             value * HL_BY_PRECISION(0x1p50, 0x1p110));
  return choose(magnitude(value) > HL_BY_PRECISION(0x1p74, 0x1p908), (real)NAN, lifted);
}

// Positive for an extreme value, and otherwise 0. NaN is not extreme: every formula propagates it.
HL_FORMULA real extremity(real value) {
  const real size = magnitude(value);
  const real tiny = choose(size < HL_BY_PRECISION(0x1p-36, 0x1p-440), size, (real)0);
  return choose(size > HL_BY_PRECISION(0x1p40, 0x1p440), (real)1, tiny);
}

// The same for a value and its weight. Testing only their product would miss an underflow to 0.
HL_FORMULA real weighted_extremity(real value, real w) {
  return extremity(value) + extremity(w) + extremity(value * w);
}

// The range check of a kChecked formula. It is positive for a result that underflow or overflow may
// have spoiled, and otherwise 0.
HL_FORMULA real out_of_range(real result) {
  return choose(magnitude(result) < HL_BY_PRECISION(0x1p-40, 0x1p-450), (real)1,
                choose(magnitude(result) <= HL_LARGEST, (real)0, (real)1));
}

// Returns |x - y| and sets `factor` to 1, or if that overflows, returns half of it and sets
// `factor` to 2. A weight may bring such a difference back into range.
HL_FORMULA real safe_abs_diff(real x, real y, real* factor) {
  const real plain = magnitude(x - y);
  *factor = choose(plain > HL_LARGEST, (real)2, (real)1);
  return choose(plain > HL_LARGEST, magnitude(multiply_subtract(x, (real)0.5F, y * (real)0.5F)),
                plain);
}

// Adds a b to a sum in two parts. The second holds the tiny products at a higher scale, since each
// would be rounded as a subnormal, and enough of them make a normal sum.
#define HL_LEAST_SUM HL_BY_PRECISION(0x1p-100, 0x1p-960)
#define HL_TINY_SCALE HL_BY_PRECISION(0x1p60, 0x1p120)
HL_FORMULA void add_in_parts(real* parts, real a, real b) {
  const real size = magnitude(a * b);
  // If a is too large to raise, the product is tiny only where b is 0.
  const real raised = choose(magnitude(a) < HL_TINY_SCALE, a * HL_TINY_SCALE, (real)0);
  parts[0] = choose(size < HL_LEAST_SUM, parts[0], multiply_add(a, b, parts[0]));
  parts[1] = choose(size < HL_LEAST_SUM, multiply_add(raised, b, parts[1]), parts[1]);
}
HL_FORMULA real join_parts(const real* parts) {
  return multiply_add(parts[1], (real)1 / HL_TINY_SCALE, parts[0]);
}

// ---- Merging `sums` into `totals`, after which `sums` can take more terms ----

#define HL_MERGE(name) \
  HL_FORMULA void name(real* totals, real* sums, HL_UNUSED int count, HL_UNUSED real parameter)

HL_MERGE(add_sums) {
  HL_UNROLL
  for (int s = 0; s < count; ++s) add_compensated(&totals[s], &sums[s]);
}

HL_MERGE(keep_largest) { totals[0] = larger_size(totals[0], sums[0]); }

HL_MERGE(add_counts) {
  HL_UNROLL
  for (int s = 0; s < count; ++s) {
    totals[s] = add_whole(totals[s], sums[s]);
    sums[s] = (real)0;
  }
}

// ---- From what a formula gives to the distance ----

HL_FORMULA real distance_from(real value, bool is_squared, int metric) {
  if (is_squared && metric != metric_sqeuclidean) return square_root(value);
  return value;
}

// Only a value below this can give less than `distance`.
HL_FORMULA real bound_for(real distance, bool is_squared, int metric) {
  if (is_squared && metric != metric_sqeuclidean) return distance * distance * (real)1.000001F;
  return distance;
}

// ---- Sums of differences ----

// sum w |x - y|
HL_STEP(cityblock) {
  real factor;
  const real diff = safe_abs_diff(x[0], y[0], &factor);
  add_in_parts(sums, diff, w * factor);
}
HL_FINISH(cityblock) { return join_parts(sums); }

HL_STEP(cityblock_weighted_fast) { sums[0] = multiply_add(magnitude(x[0] - y[0]), w, sums[0]); }
HL_FINISH(cityblock_weighted_fast) { return sums[0]; }

// The same without weights: an addition reads fewer registers than a multiply-add.
HL_STEP(cityblock_fast) { cityblock_weighted_fast_step(sums, x, y, (real)1, parameter); }
HL_FINISH(cityblock_fast) { return sums[0]; }

// max |x - y|
HL_STEP(chebyshev) { sums[0] = larger_size(sums[0], magnitude(x[0] - y[0])); }
HL_FINISH(chebyshev) { return sums[0]; }

// sum |x - y| / sum |x + y|. Both sums are also kept at a lower scale, in case one overflows.
HL_STEP(braycurtis) {
  const real lower = HL_BY_PRECISION(0x1p-40, 0x1p-64);
  const real a = x[0] * lower;
  const real b = y[0] * lower;
  sums[0] = sums[0] + magnitude(x[0] - y[0]);
  sums[1] = sums[1] + magnitude(x[0] + y[0]);
  sums[2] = sums[2] + magnitude(a - b);
  sums[3] = sums[3] + magnitude(a + b);
}
HL_FINISH(braycurtis) {
  return choose(sums[0] + sums[1] <= HL_LARGEST, sums[0] / sums[1], sums[2] / sums[3]);
}

// The same for ordinary values.
HL_STEP(braycurtis_fast) {
  sums[0] = sums[0] + magnitude(x[0] - y[0]);
  sums[1] = sums[1] + magnitude(x[0] + y[0]);
}
HL_FINISH(braycurtis_fast) { return sums[0] / sums[1]; }

// sum w |x - y| / sum w |x + y|. Weighted terms have twice the range of the type, so each sum is
// kept at three scales: plain, raised and lowered. These are the square roots of the last two.
#define HL_ROOT_UP HL_BY_PRECISION(0x1p87, 0x1p600)
#define HL_ROOT_DOWN HL_BY_PRECISION(0x1p-80, 0x1p-560)
HL_FORMULA void add_at_three_scales(real* sums, real x, real y, real w) {
  real factor;
  const real diff = safe_abs_diff(x, y, &factor);
  const real weight = w * factor;
  const real term = diff * weight;
  // Only the smaller of a tiny term's two factors can certainly be raised without overflow.
  const real tiny = choose(term < HL_LEAST_SUM, choose(diff < weight, diff, weight), (real)0);
  const real huge = choose(term < HL_BY_PRECISION(0x1p80, 0x1p940), (real)0, diff);
  sums[0] = sums[0] + term;
  sums[1] =
      multiply_add(tiny * HL_ROOT_UP * HL_ROOT_UP, choose(diff < weight, weight, diff), sums[1]);
  sums[2] = multiply_add(huge * HL_ROOT_DOWN, weight * HL_ROOT_DOWN, sums[2]);
}
// Of one sum's three forms, or of their scales, the one that neither underflowed nor overflowed.
HL_FORMULA real in_range(real sum, real plain, real raised, real lowered) {
  return choose(sum < HL_LEAST_SUM, raised, choose(sum > HL_LARGEST, lowered, plain));
}
HL_STEP(braycurtis_weighted) {
  add_at_three_scales(sums, x[0], y[0], w);
  add_at_three_scales(sums + 3, x[0], (real)0 - y[0], w);
}
HL_FINISH(braycurtis_weighted) {
  const real above_root = in_range(sums[0], (real)1, HL_ROOT_UP, HL_ROOT_DOWN);
  const real below_root = in_range(sums[3], (real)1, HL_ROOT_UP, HL_ROOT_DOWN);
  const real change = below_root / above_root;
  // The change of scale applies twice. A plain sum can take the first without overflow.
  const real above = in_range(sums[0], sums[0] * change, sums[1], sums[2]);
  const real below = in_range(sums[3], sums[3] / change, sums[4], sums[5]);
  return above / below * change;
}

// A sum that may have underflowed counts as 0, and one that overflowed gives NaN. Both fail the
// range check.
HL_STEP(braycurtis_weighted_fast) {
  sums[0] = multiply_add(magnitude(x[0] - y[0]), w, sums[0]);
  sums[1] = multiply_add(magnitude(x[0] + y[0]), w, sums[1]);
}
HL_FINISH(braycurtis_weighted_fast) {
  const real least = HL_BY_PRECISION(0x1p-80, 0x1p-900);
  const real ratio =
      choose(sums[0] < least, (real)0, sums[0]) / choose(sums[1] < least, (real)0, sums[1]);
  return choose(sums[0] + sums[1] <= HL_LARGEST, ratio, (real)NAN);
}

// sum w |x - y| / (|x| + |y|), where 0 / 0 is 0. Large pairs are scaled so that nothing overflows.
HL_FORMULA real canberra_term(real x, real y) {
  const real size = magnitude(x) + magnitude(y);
  const real scale = choose(size > (real)0x1p100F, (real)0.0625F, (real)1);
  const real a = x * scale;
  const real b = y * scale;
  const real below = choose(size == (real)0, (real)1, magnitude(a) + magnitude(b));
  return divide(magnitude(a - b), below);
}
HL_STEP(canberra) { sums[0] = sums[0] + canberra_term(x[0], y[0]); }
HL_FINISH(canberra) { return sums[0]; }

HL_STEP(canberra_weighted) { add_in_parts(sums, canberra_term(x[0], y[0]), w); }
HL_FINISH(canberra_weighted) { return join_parts(sums); }

// Canberra on values from `lift_subnormals`, whose sums have a reciprocal in the normal range.
HL_STEP(canberra_weighted_fast) {
  const real size = magnitude(x[0]) + magnitude(y[0]);
  sums[0] = multiply_add(add_quotient((real)0, magnitude(x[0] - y[0]), size), w, sums[0]);
}
HL_FINISH(canberra_weighted_fast) { return sums[0]; }

// Division is the bottleneck, so two terms share one: p/s + q/u = (p u + q s) / (s u).
HL_STEP(canberra_fast) {
  const real p = magnitude(x[0] - y[0]);
  const real q = magnitude(x[1] - y[1]);
  const real s = magnitude(x[0]) + magnitude(y[0]);
  const real u = magnitude(x[1]) + magnitude(y[1]);
  sums[0] = add_quotient(sums[0], multiply_add(p, u, q * s), s * u);
}
HL_FINISH(canberra_fast) { return sums[0]; }

// sqrt(sum (w (x - y))^2). Squares have twice the range of the type, so the sum is kept at three
// scales, and the result comes from one that neither overflowed nor underflowed.
#define HL_SCALE_UP HL_BY_PRECISION(0x1p100, 0x1p600)
#define HL_SCALE_DOWN HL_BY_PRECISION(0x1p-100, 0x1p-600)
HL_STEP(euclidean) {
  const real plain = x[0] - y[0];
  // A weight may bring a difference that overflows back into range.
  const real halved = multiply_subtract(x[0], (real)0.5F, y[0] * (real)0.5F);
  const real diff = choose(magnitude(plain) > HL_LARGEST, halved * (w + w), plain * w);
  // A tiny difference is scaled up before it is weighted, because weighting would round it.
  const real raised = choose(magnitude(plain) < HL_BY_PRECISION(0x1p-60, 0x1p-600),
                             plain * HL_SCALE_UP * w, diff * HL_SCALE_UP);
  // Small differences stay out of the lowered sum, where they would be subnormal and slow on CPUs.
  const real lowered =
      choose(magnitude(diff) < HL_BY_PRECISION(0x1p37, 0x1p400), (real)0, diff) * HL_SCALE_DOWN;
  sums[0] = multiply_add(diff, diff, sums[0]);
  sums[1] = multiply_add(raised, raised, sums[1]);
  sums[2] = multiply_add(lowered, lowered, sums[2]);
}
HL_FINISH(euclidean) {
  const real least = HL_BY_PRECISION(0x1p-80, 0x1p-900);
  const real sum = choose(sums[0] < least, sums[1], choose(sums[0] > HL_LARGEST, sums[2], sums[0]));
  const real scale =
      choose(sums[0] < least, HL_SCALE_DOWN, choose(sums[0] > HL_LARGEST, HL_SCALE_UP, (real)1));
  if (metric == metric_sqeuclidean) return sum * scale * scale;
  return square_root(sum) * scale;
}

// The same, where a negative w is an inverse standard deviation that was divided by HL_LIFT.
HL_STEP(seuclidean) {
  const real lift = choose(w < (real)0, HL_LIFT, (real)1);
  const real a = x[0] * lift;
  const real b = y[0] * lift;
  euclidean_step(sums, &a, &b, magnitude(w), parameter);
}
HL_FINISH(seuclidean) { return euclidean_finish(sums, metric, parameter); }

// sum (x - y)^2
HL_STEP(euclidean_fast) {
  const real diff = x[0] - y[0];
  sums[0] = multiply_add(diff, diff, sums[0]);
}
HL_FINISH(euclidean_fast) { return sums[0]; }

// The same where values may be extreme. A square that underflows is harmless beside a sum that
// passes the check, so rows with tiny values seldom need the exact formula.
HL_STEP(euclidean_checked) { euclidean_fast_step(sums, x, y, w, parameter); }
HL_FINISH(euclidean_checked) { return distance_from(sums[0], true, metric); }

// sum (w (x - y))^2. Scaling the rows beforehand would round them, and near points would cancel.
HL_STEP(seuclidean_fast) {
  const real diff = (x[0] - y[0]) * w;
  sums[0] = multiply_add(diff, diff, sums[0]);
}
HL_FINISH(seuclidean_fast) { return sums[0]; }

// A weight that was divided by HL_LIFT counts as extreme, so it is made to fail the range check.
HL_STEP(seuclidean_checked) {
  seuclidean_fast_step(sums, x, y, choose(w < (real)0, (real)NAN, w), parameter);
}
HL_FINISH(seuclidean_checked) { return distance_from(sums[0], true, metric); }

// ---- Inner products ----

// -sum x y. The large terms are also summed at a lower scale, in case the plain sum overflows.
HL_STEP(inner) {
  const real term = x[0] * y[0];
  const real lower = choose(magnitude(term) < HL_BY_PRECISION(0x1p80, 0x1p900), (real)0,
                            HL_BY_PRECISION(0x1p-76, 0x1p-540));
  add_in_parts(sums, x[0], y[0]);
  // Lowering could turn the finite factor of an infinite term into 0.
  sums[2] = choose(magnitude(x[0]) * (real)0.5F + magnitude(y[0]) * (real)0.5F <= HL_LARGEST,
                   multiply_add(x[0] * lower, y[0] * lower, sums[2]), sums[2] + term);
}
HL_FINISH(inner) {
  const real back = HL_BY_PRECISION(0x1p76, 0x1p540);
  return (real)0 -
         choose(magnitude(sums[0]) <= HL_LARGEST, join_parts(sums), sums[2] * back * back);
}

HL_STEP(inner_fast) { sums[0] = multiply_add(x[0], y[0], sums[0]); }
HL_FINISH(inner_fast) { return (real)0 - sums[0]; }

// ---- Distributions ----

// sum (x + y) g(t) / 4 on rows that sum to 1, where t = |x - y| / (x + y), and
//   g(t) = (1 + t) ln(1 + t) + (1 - t) ln(1 - t)
//        = 2 ln(1 + t) - (1 - t) |ln x - ln y|    for large t
//        = sum t^2k / (k (2k - 1))                for small t, where logarithms would cancel.
// Each value comes with its logarithm, and ln(1 + t) is a series about t = 0.7. 0 / 0 counts as
// t = 1, and so does inf / inf, which makes the distance to an infinite row infinite.
HL_STEP(jensenshannon) {
  const real both = x[0] + y[0];
  const real ratio = add_quotient((real)0, magnitude(x[0] - y[0]), both);
  const real t = choose(ratio < (real)1, ratio, (real)1);
  const real per_centre = HL_BY_PRECISION(0.58823529, 0.5882352941176471);  // 1 / 1.7
  const real offset = multiply_add(t, per_centre, per_centre - (real)1);
  real small = (real)0;
  real large = (real)0;
  HL_UNROLL
  for (int k = HL_IS_SINGLE ? 6 : 15, last = k; k > 0; --k) {
    const real next = (real)1 / (real)(k * (2 * k - 1));
    small = k == last ? next : multiply_add(small, t * t, next);
  }
  HL_UNROLL
  for (int k = HL_IS_SINGLE ? 7 : 17, last = k; k > 0; --k) {
    const real next = (real)(k % 2 == 1 ? 2 : -2) / (real)k;
    large = k == last ? next : multiply_add(large, offset, next);
  }
  large = multiply_add(large, offset, HL_BY_PRECISION(1.0612565, 1.0612565021243408));  // 2 ln 1.7
  large = multiply_add(t - (real)1, magnitude(x[1] - y[1]), large);
  sums[0] = multiply_add(both, choose(t < (real)0.4F, small * (t * t), large), sums[0]);
}
// A row with no features sums to 0, so it is not a distribution.
HL_FINISH(jensenshannon) {
  return choose(parameter == (real)0, (real)INFINITY, sums[0] * (real)0.25F);
}

// ---- Counts ----

// sum w [x != y] / sum w
HL_STEP(hamming) {
  sums[0] = sums[0] + choose(x[0] == y[0], (real)0, w);
  sums[1] = sums[1] + w;
}
HL_FINISH(hamming) { return sums[0] / sums[1]; }

// The same on 64-bit integers, each in the bits of a `real`.
HL_STEP(hamming_int64) {
  sums[0] = sums[0] + choose(is_same_whole(x[0], y[0]), (real)0, w);
  sums[1] = sums[1] + w;
}
HL_FINISH(hamming_int64) { return sums[0] / sums[1]; }

// The arguments are the weights of the features that are true in both rows, x, y and neither.
HL_FORMULA real boolean_distance(int metric, real tt, real tf, real ft, real ff) {
  const real differing = tf + ft;
  real above = differing;
  real rest = tt + ff;  // for Hamming; the distance is above / (above + rest)
  if (metric == metric_dice) rest = tt + tt;
  if (metric == metric_jaccard) rest = choose(differing == (real)0, (real)1, tt);
  if (metric == metric_rogerstanimoto) rest = rest * (real)0.5F;
  if (metric == metric_sokalsneath) rest = tt * (real)0.5F;
  if (metric == metric_russellrao) {
    above = differing + ff;
    rest = tt;
  }
  if (metric == metric_yule) {
    // Products of weights could leave the range of the type.
    const real scale = inverse_of_unit(unit_for(differing + rest));
    above = tf * scale * (ft * scale);
    rest = choose(above == (real)0, (real)1, tt * scale * (ff * scale));
  }
  return above / (above + rest) * (real)(metric == metric_yule ? 2 : 1);
}

// On rows of packed bits. The values and the sums are integers in the bits of a `real`.
HL_STEP(bits) {
  sums[0] = add_whole(sums[0], count_bits(common_bits(x[0], y[0])));
  sums[1] = add_whole(sums[1], count_bits(x[0]));
  sums[2] = add_whole(sums[2], count_bits(y[0]));
}
HL_FINISH(bits) {
  const real tt = value_of_whole(sums[0]);
  const real in_x = value_of_whole(sums[1]);
  const real ft = value_of_whole(sums[2]) - tt;
  return boolean_distance(metric, tt, in_x - tt, ft, parameter - in_x - ft);
}

// Hamming needs only one count.
HL_STEP(differing_bits) { sums[0] = add_whole(sums[0], count_bits(unlike_bits(x[0], y[0]))); }
HL_FINISH(differing_bits) { return value_of_whole(sums[0]) / parameter; }

// On values of 0 and 1. All four weights are summed, since deriving one from the rest could cancel.
HL_STEP(truths) {
  const real in_x = x[0] * w;
  const real not_y = (real)1 - y[0];
  sums[0] = multiply_add(in_x, y[0], sums[0]);
  sums[1] = multiply_add(in_x, not_y, sums[1]);
  sums[2] = multiply_add(w - in_x, y[0], sums[2]);
  sums[3] = multiply_add(w - in_x, not_y, sums[3]);
}
HL_FINISH(truths) { return boolean_distance(metric, sums[0], sums[1], sums[2], sums[3]); }
