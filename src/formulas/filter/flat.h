// Keeps flat regions flat. An output's footprint is the pixels under its nonzero weights. With an
// average (weights that are not negative and sum to 1), a flat footprint must give its own value,
// and no output may leave its footprint's range. With a difference (weights that sum to 0), a flat
// footprint must give 0. Rounding can break these rules only where a sum is close to `level` times
// its anchor pixel, the one under the largest weight. Kernels test for that, and search the
// footprints of the few outputs that are close.
// All sums and weights here are scaled (see weight_scaling.h).

enum { kOtherWeights, kAverage, kDifference };

HL_FUNCTION real roundoff() { return sizeof(real) == 4 ? (real)0x1p-24F : (real)0x1p-53F; }

// `gain` is the sum of the weights' magnitudes and `sum` is their sum, both before scaling.
HL_FUNCTION int kind_of_weights(real gain, real sum, bool has_negatives) {
  const real slack = 16 * roundoff();
  if (!has_negatives) return magnitude(sum - 1) <= slack ? kAverage : kOtherWeights;
  return magnitude(sum) <= slack * gain && gain < (real)INFINITY ? kDifference : kOtherWeights;
}

// Among equal weights the anchor is the one of lowest rank, which is the nearest to the centre.
HL_FUNCTION i64 anchor_rank(i64 tap, i64 centre) {
  return tap > centre ? 2 * (tap - centre) : tap < centre ? 2 * (centre - tap) - 1 : 0;
}
HL_FUNCTION i64 tap_of_rank(i64 rank, i64 centre) {
  return rank % 2 == 0 ? centre + rank / 2 : centre - (rank + 1) / 2;
}

typedef struct FlatRule {
  real level;  // what the weights would sum to without rounding
  real drift;  // a bound on how far their actual sum is from `level`
  real snap;   // a sum this close to flat, relative to the anchor pixel, is taken as flat
  real zone;   // a sum further from flat than this needs no search. 0 if there is no rule
  i64 anchor;  // the index of the anchor's tap, in row-major order
} FlatRule;

// An average is scaled to sum to 1/2, so that not even its rounding can overflow.
HL_FUNCTION FlatRule flat_rule(int kind, real gain, real sum, real largest, i64 taps, i64 anchor) {
  FlatRule rule = {0, 0, 0, 0, anchor};
  if (kind == kOtherWeights) return rule;
  rule.level = kind == kAverage ? (real)0.5F : 0;
  rule.drift = magnitude(sum - rule.level) + 4 * roundoff() * gain;
  const real terms = (real)(taps < kPlainTerms ? taps : (i64)kPlainTerms);
  rule.zone = rule.drift + terms * roundoff() * gain;
  if (kind == kAverage) {
    // If a sum exceeds the greatest pixel, the anchor pixel is within error / weight of that pixel.
    const real reach = rule.zone / largest;
    rule.zone = 2 * reach < 1 ? (rule.zone + reach * rule.level) / (1 - reach) : (real)INFINITY;
    // Rounding errors are seldom larger than this, so most flat regions need no search.
    rule.snap = (2 + square_root(terms)) * roundoff() * rule.level;
  }
  return rule;
}

HL_FUNCTION void write_rule(FlatRule rule, HL_GLOBAL real* fields) {
  fields[kLevel] = rule.level;
  fields[kDrift] = rule.drift;
  fields[kSnap] = rule.snap;
  fields[kZone] = rule.zone;
  fields[kAnchorHigh] = (real)(rule.anchor >> kAnchorBits);
  fields[kAnchorLow] = (real)(rule.anchor & ((1 << kAnchorBits) - 1));
}

HL_FUNCTION FlatRule read_rule(const HL_GLOBAL real* fields) {
  const FlatRule rule = {fields[kLevel], fields[kDrift], fields[kSnap], fields[kZone],
                         ((i64)(int)fields[kAnchorHigh] << kAnchorBits) + (int)fields[kAnchorLow]};
  return rule;
}

// A quicker test that is false if `snapped` would change nothing. It ignores anchor pixels of zero.
HL_FUNCTION bool is_near_flat(real sum, real pixel, const FlatRule* rule) {
  return magnitude(multiply_add(-rule->level, pixel, sum)) < rule->zone * magnitude(pixel);
}

// Returns the flat value if the sum differs from it only in the last few bits, and otherwise the
// sum. Sets `needs_search` if they are further apart, but too close for the sum to be trusted.
HL_FUNCTION real snapped(real sum, real pixel, const FlatRule* rule, bool* needs_search) {
  const real flat = multiply_add(rule->level, pixel, (real)0);
  const real diff = magnitude(sum - flat);
  const bool is_flat = diff <= rule->snap * magnitude(pixel);
  *needs_search = !is_flat && diff <= rule->zone * magnitude(pixel);
  return is_flat ? flat : sum;
}

// The range of the pixels that a search has seen.
typedef struct Range {
  real low, high;
} Range;

HL_FUNCTION Range widened(Range range, real pixel) {
  const Range wider = {pixel < range.low ? pixel : range.low,
                       pixel > range.high ? pixel : range.high};
  return wider;
}

// Applies the rule as if `range` were the whole footprint's. A search ends if this returns `sum`.
HL_FUNCTION real bounded(real sum, Range range, real level) {
  if (level == 0) return range.low == range.high ? 0 : sum;
  return sum < level * range.low    ? level * range.low
         : sum > level * range.high ? level * range.high
                                    : sum;
}
