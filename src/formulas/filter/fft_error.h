// Which of a transform's outputs can be kept. Its error is set by the largest values in a pair of
// tiles, but an output may be off only by `tolerance` times its own sum|w x|. So:
//
// 1. A sample of each plane sets a limit on its pixels. Those beyond it, NaN and infinity among
//    them, are outliers: the transform sees zeros, and their terms are added afterwards.
// 2. The transform tallies what it loads and stores, and the tally gives a verdict on the pair.
// 3. Unless that clears the pair, each output is corrected and then kept if its size, or a few of
//    its terms, show that sum|w x| is large enough. The others are summed directly.
// 4. A plane whose direct sums cost more than the plan's fallback is abandoned to that.
//
// It follows flat.h. All sums and weights here are scaled (see weight_scaling.h).

// Measured errors reach 10 roundoffs of the scale in verdict_on, on flat images and sine waves.
HL_FUNCTION real error_factor() { return 16 * roundoff(); }

// Whole sums are to be exact below this. The tolerance tells float32's from float64's.
HL_FUNCTION real exact_limit(real tolerance) {
  return tolerance > (real)1e-8F ? (real)0x1p24F : (real)0x1p53F;
}

HL_FUNCTION real greater(real a, real b) { return a > b ? a : b; }
HL_FUNCTION bool is_whole(real value) { return rint(value) == value; }

// ---- Step 1 ----

enum { kMostSamples = 256, kSampleLength = 4 };  // a sample is a short run along a row

HL_FUNCTION int samples_of(const Plane* image) {
  const i64 wanted = image->rows * image->columns / 256;
  return wanted < 16 ? 16 : wanted < kMostSamples ? (int)wanted : kMostSamples;
}

// Rows are evenly spaced, and columns go round by the golden ratio.
HL_FUNCTION i64 sample_row(const Plane* image, int sample) {
  return (2 * sample + 1) * image->rows / (2 * (i64)samples_of(image));
}
HL_FUNCTION i64 sample_column(const Plane* image, int sample) {
  const i64 turn = (sample * 40503 + 20000) & 0xffff;
  return (image->columns >> 16) * turn + ((image->columns & 0xffff) * turn >> 16);
}

typedef struct Sample {
  real size;  // of the largest finite pixel
  bool has_outlier, has_fraction;
} Sample;

HL_FUNCTION void add_to_sample(Sample* sample, real pixel, real pixel_scale) {
  const bool is_finite = magnitude(pixel) < (real)INFINITY;
  sample->has_outlier = sample->has_outlier || !is_finite;
  if (!is_finite) return;
  sample->size = greater(sample->size, magnitude(pixel));
  sample->has_fraction = sample->has_fraction || !is_whole(pixel * pixel_scale);
}

// Each is a mean over the samples.
enum { kTypicalSize, kDarkShare, kLitShare, kOutlierShare, kFractionShare, kShares };

// `top` is the lesser of the greatest even sample and the greatest odd one, which one star cannot
// raise.
HL_FUNCTION void shares_of(const Sample* sample, int samples, real top, real tolerance,
                           real* shares) {
  const real each = 1 / (real)samples;
  shares[kTypicalSize] = (sample->size < top ? sample->size : top) * each;
  shares[kDarkShare] =
      !sample->has_outlier && sample->size < top * (error_factor() / tolerance) ? each : 0;
  shares[kLitShare] = sample->size > 0 ? each : 0;
  shares[kOutlierShare] = sample->has_outlier ? each : 0;
  shares[kFractionShare] = sample->has_fraction ? each : 0;
}

HL_FUNCTION real sparse_share() { return (real)0.03F; }
enum { kMostSparseTerms = 40 };  // for each output

typedef struct Thresholds {
  real outlier;
  real dim;  // see kDeficit
} Thresholds;

HL_FUNCTION Thresholds thresholds_of(const real* shares, real top, const HL_GLOBAL real* header,
                                     real tolerance, i64 log_points, bool is_fallback) {
  const real overflows = ldexp((real)1, (sizeof(real) == 4 ? 125 : 1021) - (int)log_points);
  const real drowns = top * (tolerance / error_factor() / 8);
  // If sizes are evenly spread, this gives the highest floor.
  const real share = ldexp(header[kGain] / header[kLargest], -(int)log_points);
  Thresholds thresholds = {drowns > 0 && drowns < overflows ? drowns : overflows,
                           share < 1 ? share * shares[kTypicalSize] : 0};
  // On a sparse plane most outputs would be in doubt, and it has few terms to add.
  const real terms =
      (shares[kLitShare] + 1 / (real)kMostSamples) / (real)kSampleLength * header[kNonZeros];
  if (!is_fallback && shares[kLitShare] <= sparse_share() && terms <= (real)kMostSparseTerms)
    thresholds.outlier = 0;
  if (header[kIsNotFinite] != 0) thresholds.outlier = -1;
  return thresholds;
}

// Whether the sample already shows that the fallback would be quicker.
HL_FUNCTION bool is_abandoned_early(const real* shares, real top, const HL_GLOBAL real* header,
                                    real tolerance, i64 fallback_cost) {
  if (fallback_cost == kDearFallback) return false;
  if (shares[kOutlierShare] > (fallback_cost == kCheapFallback ? 0 : (real)0.02F) &&
      fallback_cost != kWideFallback)
    return true;
  const real unit = header[kSumUnit];
  if (unit > 0 && shares[kFractionShare] == 0) {
    return 2 * error_factor() * header[kGain] * top >= unit &&
           header[kGain] * shares[kTypicalSize] < unit * exact_limit(tolerance);
  }
  return shares[kDarkShare] > (real)0.02F && shares[kLitShare] > sparse_share();
}

// ---- Step 2 ----

// A tally's fields. The first are maxima, so a least value is negated, and the rest are sums.
enum {
  kPeakOutput,  // of magnitudes, with the outputs that overlap-save drops
  kLeastOutput,
  kHighest,  // of the pixels that are not outliers
  kLowest,
  kHasOutliers,
  kMayBeFlat,  // 0 if no footprint can be
  kFaintest,   // of their magnitudes that are not 0. Only float64 has the range to use it
  kDeficit,    // how far the magnitudes of the first tile's pixels fall short of Thresholds::dim
  kSecondDeficit,
  kWholes,
  kFractions,
  kTallied,
  kTalliedOutputs = kHighest
};

HL_FUNCTION real empty_tally(int field) { return field < kDeficit ? -(real)INFINITY : 0; }
HL_FUNCTION real merged_tally(int field, real a, real b) {
  return field < kDeficit ? greater(a, b) : a + b;
}

typedef struct Verdict {
  real error;        // of any sum
  real floor;        // no output's sum|w x| is less, unless it is 0 and kFindsZeros is set
  real exact_below;  // whole sums are in doubt unless sum|w x| is above this
  real unit;         // that sums are rounded to, or 0
  real low, high;
  int flags;
} Verdict;

enum {
  kNeedsLook = 1,
  kHoldsOutliers = 2,
  kIsExact = 4,      // once rounded
  kFindsZeros = 8,   // a sum within the error of 0 may be given as 0
  kSkipsTerms = 16,  // a few of them would show no more than the sum does
  kMayNeedRule = 32  // some output may be flat, or out of range
};

HL_FUNCTION Verdict verdict_on(const real* tally, real dim, const HL_GLOBAL real* header,
                               real tolerance, i64 log_points) {
  Verdict verdict = {0, 0, 0, 0, -tally[kLowest], tally[kHighest], 0};
  const real gain = header[kGain];
  const real size = greater(greater(tally[kHighest], tally[kLowest]), 0);
  if (size > 0 && gain > 0) {
    const real underflow = ldexp((real)1, (int)log_points - (sizeof(real) == 4 ? 149 : 1074));
    const real norm = square_root(gain * header[kLargest]);  // no less than the weights' length
    verdict.error = error_factor() * (size * norm + tally[kPeakOutput]) + underflow;
  }
  const real deficit = greater(tally[kDeficit], tally[kSecondDeficit]);
  verdict.floor = greater(dim * gain - header[kLargest] * deficit, 0);
  if (tally[kHasOutliers] > 0) {
    verdict.flags = kNeedsLook | kHoldsOutliers;
  } else {
    verdict.floor = greater(verdict.floor, gain * greater(verdict.low, -verdict.high));
  }
  const bool has_one_sign = header[kHasNegatives] == 0 && (verdict.low >= 0 || verdict.high <= 0);
  const bool is_mostly_dim = 2 * deficit >= ldexp(dim, (int)log_points);
  if (has_one_sign || is_mostly_dim) verdict.flags |= kSkipsTerms;
  const real least_term = sizeof(real) == 8 && size > 0 ? -tally[kFaintest] * header[kLeast] : 0;
  const real least = -tally[kLeastOutput];
  if (least_term * (has_one_sign ? 1 : tolerance) > 2 * verdict.error &&
      least_term > verdict.floor) {
    verdict.floor = least_term;
    verdict.flags |= kFindsZeros | (least <= verdict.error ? kNeedsLook : 0);
  }

  const real unit = header[kSumUnit];
  if (size > 0 && unit > 0 && tally[kWholes] >= header[kNonZeros]) {
    if (2 * verdict.error < unit) {
      verdict.unit = unit;
      verdict.flags |= kNeedsLook | (tally[kFractions] == 0 ? kIsExact : 0);
    } else {
      verdict.exact_below = unit * exact_limit(tolerance) + verdict.error;
    }
  }
  // A sum that is not finite, or would not be once it is stored, says nothing of the true one.
  if (header[kIsNotFinite] != 0 || !(tally[kPeakOutput] * header[kRestore] < (real)INFINITY)) {
    const Verdict useless = {0, 0, (real)INFINITY, 0, 0, 0, verdict.flags & kHoldsOutliers};
    verdict = useless;
    verdict.flags |= kNeedsLook | kSkipsTerms;
  }

  const FlatRule rule = read_rule(header + kFlatRule);
  const real peak = tally[kPeakOutput];
  const bool is_in_range =
      peak <= rule.level * verdict.high &&
      (verdict.low >= 0 ? least >= rule.level * verdict.low : peak <= -rule.level * verdict.low);
  const bool may_need_rule =
      rule.level > 0 ? tally[kMayBeFlat] > 0 || !is_in_range
                     : tally[kMayBeFlat] > 0 && least <= verdict.error + rule.drift * size;
  if (size > 0 && rule.zone > 0 && may_need_rule) verdict.flags |= kNeedsLook | kMayNeedRule;
  const real needed = greater(verdict.error / tolerance, verdict.exact_below);
  if (greater(least, verdict.floor) < needed) verdict.flags |= kNeedsLook;
  return verdict;
}

// ---- Step 3 ----

// With kMayNeedRule, the flat or extreme value that lies within the sum's error, if one does. It
// has no branch, so that a compiler can vectorise it.
HL_FUNCTION real corrected(real sum, real pixel, const Verdict* verdict, const FlatRule* rule) {
  const real slack = verdict->error + rule->drift * magnitude(pixel);
  const real low = rule->level * verdict->low;
  const real high = rule->level * verdict->high;
  const real inside = sum < low ? low : sum > high ? high : sum;
  const real room = verdict->error + 4 * rule->drift * magnitude(sum);
  const real flat = multiply_add(rule->level, pixel, (real)0);
  const real value = ((rule->level > 0) & (magnitude(inside - sum) <= room)) ? inside : sum;
  return magnitude(flat - sum) <= slack ? flat : value;
}

HL_FUNCTION real rounded(real sum, real otherwise, const Verdict* verdict) {
  const real whole = multiply_add(rint(sum * (1 / verdict->unit)), verdict->unit, (real)0);
  const bool is_near = magnitude(whole - sum) <= verdict->error;
  return (((verdict->flags & kIsExact) != 0) | is_near) ? whole : otherwise;
}

HL_FUNCTION bool is_zero(real sum, const Verdict* verdict) {
  return sizeof(real) == 8 &&
         ((verdict->flags & kFindsZeros) != 0) & (magnitude(sum) <= verdict->error);
}

// What sum|w x| has yet to be shown to reach, if `sum` is to be given as `value`; or else 0.
HL_FUNCTION real still_needed(real sum, real value, const Verdict* verdict, real tolerance) {
  const real needed =
      greater((verdict->error + magnitude(value - sum)) * (1 / tolerance), verdict->exact_below);
  const bool is_shown =
      (needed < (real)INFINITY) & (greater(magnitude(sum), verdict->floor) >= needed);
  return (is_shown | is_zero(sum, verdict) | ((verdict->flags & kIsExact) != 0)) ? 0 : needed;
}

// Terms are tried from the anchor on, for as long as they are on course to reach what is needed
// within an eighth of the filter. This is the share of it that they must have reached by now.
HL_FUNCTION real pace_after(i64 tried, i64 taps) {
  const i64 grace = 16;
  if (tried >= taps || 8 * (tried - grace) >= taps) return 1;
  return tried > grace ? 8 * (real)(tried - grace) / (real)taps : 0;
}
