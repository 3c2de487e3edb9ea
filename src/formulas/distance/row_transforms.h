// What some metrics do to their rows, or to their weights, before any two rows meet. shapes.h
// lists the kinds.

// The power of two at or below |value|, kept to those whose inverse is normal too.
HL_FORMULA real unit_for(real value) {
  const real power = common_bits(value, (real)INFINITY);
  const real most = HL_BY_PRECISION(0x1p126, 0x1p1022);
  return choose(power > most, most, larger_size(power, HL_BY_PRECISION(0x1p-126, 0x1p-1022)));
}

// Exact, by negating the exponent. 0 gives a finite value.
HL_FORMULA real inverse_of_unit(real unit) {
  return subtract_whole(HL_BY_PRECISION(0x1p127, 0x1p1023), unit);
}

// The inverse of a subnormal spread is out of range. It is kept divided by this, and negated to say
// so, and the feature's values are multiplied by this instead.
#define HL_LIFT HL_BY_PRECISION(0x1p48, 0x1p128)

// A weight as a formula reads it. A negative one becomes NaN.
HL_FORMULA real recoded_weight(int kind, real given) {
  if (kind == kPlainWeights) return choose(given < (real)0, (real)NAN, given);
  if (kind == kRootsOfWeights) return square_root(given);
  return (real)1 / square_root(given);
}

// ---- Normalising ----
// A row is surveyed in passes, each of which keeps two figures and ends in new facts. The row is
// scaled by a power of two, so that no sum overflows, and its mean comes in two parts, so that a
// large offset leaves no trace.

enum { kLowest, kHighest, kScale, kMean, kRest, kFactor, kFacts };

// What a pass's figures start at.
HL_FUNCTION float survey_start(int pass) { return pass == kFindsRange ? -INFINITY : 0; }

HL_FORMULA real centred(const real* facts, real value, real w) {
  return (value * choose(w == (real)0, w, facts[kScale]) - facts[kMean]) - facts[kRest];
}

HL_FORMULA real larger(real a, real b) { return choose(a < b, b, a); }

HL_FORMULA void survey(int pass, int kind, const real* facts, real* figures, real value, real w) {
  if (pass == kFindsRange) {
    figures[0] = choose(w > (real)0, larger(figures[0], value), figures[0]);
    figures[1] = choose(w > (real)0, larger(figures[1], (real)0 - value), figures[1]);
    return;
  }
  real term = centred(facts, value, w);
  if (pass == kFindsSize && kind != kUnitSum) term = term * term;
  figures[0] = multiply_add(term, w, figures[0]);
  figures[1] = figures[1] + w;
}

// As the formulas' sums merge.
HL_FORMULA void merge_survey(int pass, real* totals, real* figures) {
  HL_UNROLL
  for (int k = 0; k < 2; ++k) {
    if (pass == kFindsRange) {
      totals[k] = larger(totals[k], figures[k]);
    } else {
      add_compensated(&totals[k], &figures[k]);
    }
  }
}

HL_FORMULA void conclude(int pass, int kind, const real* figures, real* facts) {
  if (pass == kFindsRange) {
    facts[kScale] = inverse_of_unit(unit_for(larger(figures[0], figures[1])));
    facts[kHighest] = figures[0] * facts[kScale];
    facts[kLowest] = (real)0 - figures[1];
    facts[kMean] = facts[kRest] = (real)0;
  } else if (pass == kFindsMean) {
    // Within the range, so that a constant row becomes exactly 0.
    const real mean = larger(figures[0] / figures[1], facts[kLowest] * facts[kScale]);
    facts[kMean] = choose(mean > facts[kHighest], facts[kHighest], mean);
  } else if (pass == kFindsRest) {
    facts[kRest] = figures[0] / figures[1];
  } else if (kind == kUnitSum) {
    facts[kFactor] = (real)1 / choose(facts[kLowest] < (real)0, (real)0, figures[0]);
  } else if (kind == kInverseSpread) {
    const real root = square_root((figures[1] - (real)1) / figures[0]);
    const real inverse = facts[kScale] * root;
    const real lowered = (real)0 - facts[kScale] / HL_LIFT * root;
    // A constant feature has no scale, and is left out.
    facts[kFactor] =
        choose(figures[0] == (real)0, (real)0, choose(inverse > HL_LARGEST, lowered, inverse));
  } else {
    facts[kFactor] = (real)1 / square_root(figures[0]);
  }
}

HL_FORMULA real normalised(int kind, const real* facts, real value, real root_of_w) {
  const real share = centred(facts, value, root_of_w) * root_of_w * facts[kFactor];
  if (kind != kUnitSum) return share;
  // A row that is no distribution becomes infinite, and a share too small to divide by becomes 0.
  return choose(facts[kFactor] > HL_LARGEST, magnitude(value) + facts[kFactor],
                choose(share < HL_BY_PRECISION(0x1p-120, 0x1p-1000), (real)0, share));
}

// What follows each share of a row that sums to 1. It is finite.
HL_FORMULA real log_of_share(real share) {
  const real least = HL_BY_PRECISION(0x1p-120, 0x1p-1000);
  return natural_log(choose(share < (real)1, larger(share, least), (real)1));
}

// ---- Projecting ----
// Mahalanobis reads four values for feature k: x[k] times its scale; the sum of x[j] M[j][k], in a
// high and a low part; and its bound. shapes.h has M, the scales and the bounds. This adds one j
// to the two parts.
HL_FORMULA void project(real* sums, real value, real entry) {
  // Fused, so that no compiler contracts it into the additions, which need it rounded.
  const real product = fused(value, entry, (real)0);
  const real high = sums[0] + product;
  const real taken = high - sums[0];
  const real lost = (sums[0] - (high - taken)) + (product - taken);
  sums[0] = high;
  sums[1] = sums[1] + (lost + fused(value, entry, (real)0 - product));
}
