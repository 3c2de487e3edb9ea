// The transforms that some metrics apply to their rows or weights before any rows are compared.
// shapes.h lists the kinds.

// The power of two at or below |value|, clamped so that it and its inverse are both normal.
HL_FORMULA real unit_for(real value) {
  const real power = common_bits(value, (real)INFINITY);
  const real most = HL_BY_PRECISION(0x1p126, 0x1p1022);
  return choose(power > most, most, larger_size(power, HL_BY_PRECISION(0x1p-126, 0x1p-1022)));
}

// The exact inverse of a power of two, found by negating the exponent. 0 gives a finite value.
HL_FORMULA real inverse_of_unit(real unit) {
  return subtract_whole(HL_BY_PRECISION(0x1p127, 0x1p1023), unit);
}

// The inverse of a subnormal standard deviation overflows. It is stored divided by this constant,
// and negated to mark it, and the feature's values are multiplied by the constant instead.
#define HL_LIFT HL_BY_PRECISION(0x1p48, 0x1p128)

// A weight as a formula reads it. A negative one becomes NaN.
HL_FORMULA real recoded_weight(int kind, real given) {
  if (kind == kPlainWeights) return choose(given < (real)0, (real)NAN, given);
  if (kind == kRootsOfWeights) return square_root(given);
  return (real)1 / square_root(given);
}

// ---- Normalising ----
// A row is reduced in several passes. Each accumulates two partial results, from which finish_pass
// updates the statistics below. The row is scaled by a power of two so that no sum overflows, and
// its mean is kept in two parts (kMean and kRest) so that a large offset costs no accuracy.

enum { kLowest, kHighest, kScale, kMean, kRest, kFactor, kRowStats };

// The initial value of a pass's partial results.
HL_FUNCTION float reduce_identity(int pass) { return pass == kFindsRange ? -INFINITY : 0; }

HL_FORMULA real centred(const real* stats, real value, real w) {
  return (value * choose(w == (real)0, w, stats[kScale]) - stats[kMean]) - stats[kRest];
}

HL_FORMULA real larger(real a, real b) { return choose(a < b, b, a); }

HL_FORMULA void reduce_value(int pass, int kind, const real* stats, real* partials, real value,
                             real w) {
  if (pass == kFindsRange) {
    partials[0] = choose(w > (real)0, larger(partials[0], value), partials[0]);
    partials[1] = choose(w > (real)0, larger(partials[1], (real)0 - value), partials[1]);
    return;
  }
  real term = centred(stats, value, w);
  if (pass == kFindsSize && kind != kUnitSum) term = term * term;
  partials[0] = multiply_add(term, w, partials[0]);
  partials[1] = partials[1] + w;
}

// Merges partial results into the totals, as HL_MERGE does for a formula's sums.
HL_FORMULA void merge_partials(int pass, real* totals, real* partials) {
  HL_UNROLL
  for (int k = 0; k < 2; ++k) {
    if (pass == kFindsRange) {
      totals[k] = larger(totals[k], partials[k]);
    } else {
      add_compensated(&totals[k], &partials[k]);
    }
  }
}

HL_FORMULA void finish_pass(int pass, int kind, const real* partials, real* stats) {
  if (pass == kFindsRange) {
    stats[kScale] = inverse_of_unit(unit_for(larger(partials[0], partials[1])));
    stats[kHighest] = partials[0] * stats[kScale];
    stats[kLowest] = (real)0 - partials[1];
    stats[kMean] = stats[kRest] = (real)0;
  } else if (pass == kFindsMean) {
    // The mean is clamped to the row's range, so that a constant row becomes exactly 0.
    const real mean = larger(partials[0] / partials[1], stats[kLowest] * stats[kScale]);
    stats[kMean] = choose(mean > stats[kHighest], stats[kHighest], mean);
  } else if (pass == kFindsRest) {
    stats[kRest] = partials[0] / partials[1];
  } else if (kind == kUnitSum) {
    stats[kFactor] = (real)1 / choose(stats[kLowest] < (real)0, (real)0, partials[0]);
  } else if (kind == kInverseSpread) {
    const real root = square_root((partials[1] - (real)1) / partials[0]);
    const real inverse = stats[kScale] * root;
    const real lowered = (real)0 - stats[kScale] / HL_LIFT * root;
    // A constant feature has no scale, and is left out.
    stats[kFactor] =
        choose(partials[0] == (real)0, (real)0, choose(inverse > HL_LARGEST, lowered, inverse));
  } else {
    stats[kFactor] = (real)1 / square_root(partials[0]);
  }
}

HL_FORMULA real normalised(int kind, const real* stats, real value, real root_of_w) {
  const real fraction = centred(stats, value, root_of_w) * root_of_w * stats[kFactor];
  if (kind != kUnitSum) return fraction;
  // A row that is not a distribution becomes infinite. A fraction too small to divide by becomes 0.
  return choose(stats[kFactor] > HL_LARGEST, magnitude(value) + stats[kFactor],
                choose(fraction < HL_BY_PRECISION(0x1p-120, 0x1p-1000), (real)0, fraction));
}

// The logarithm that is stored after each value of a row that sums to 1. It is always finite.
HL_FORMULA real log_of_fraction(real fraction) {
  const real least = HL_BY_PRECISION(0x1p-120, 0x1p-1000);
  return natural_log(choose(fraction < (real)1, larger(fraction, least), (real)1));
}

// ---- Projecting ----
// Mahalanobis reads four values for feature k: x[k] times its scale; the high and the low part of
// the sum of x[j] M[j][k]; and its bound. shapes.h defines M, the scales and the bounds. This
// function adds the term of one j to the high and low parts.
HL_FORMULA void project(real* sums, real value, real entry) {
  // The additions need a rounded product. `fused` stops compilers from contracting it into them.
  const real product = fused(value, entry, (real)0);
  const real high = sums[0] + product;
  const real taken = high - sums[0];
  const real lost = (sums[0] - (high - taken)) + (product - taken);
  sums[0] = high;
  sums[1] = sums[1] + (lost + fused(value, entry, (real)0 - product));
}
