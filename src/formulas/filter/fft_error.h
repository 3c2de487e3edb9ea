// Decides which outputs of an FFT are accurate enough to keep. The error depends on the largest
// values in a pair of tiles, but an output may be off by only `tolerance` times its own sum|w x|.
//
// 1. A sample of each plane sets a limit on its pixels. Pixels beyond it, including NaN and
//    infinity, are outliers. The FFT sees zeros in their place, and their terms are added later.
// 2. The FFT gathers statistics of its pixels and outputs, which give error bounds for the pair.
// 3. Unless the bounds clear the whole pair, each output is corrected, and kept if its size or a
//    few of its terms prove sum|w x| large enough. The rest are ambiguous, and are summed directly.
// 4. A plane whose direct sums would cost more than the plan's fallback is abandoned to it.
//
// Include this after flat.h. All sums and weights here are scaled (see weight_scaling.h).

// Measured errors reach 10 roundoffs of the scale in error_bounds, on flat images and sine waves.
HL_FUNCTION real error_factor() { return 16 * roundoff(); }

// Integer sums below this must be exact. The tolerance shows if the call is float32 or float64.
HL_FUNCTION real exact_limit(real tolerance) {
  return tolerance > (real)1e-8F ? (real)0x1p24F : (real)0x1p53F;
}

HL_FUNCTION real greater(real a, real b) { return a > b ? a : b; }
HL_FUNCTION bool is_whole(real value) { return rint(value) == value; }

// ---- Step 1: sample the plane ----

enum { kMostSamples = 256, kSampleLength = 4 };  // a sample is a short run along a row

HL_FUNCTION int samples_of(const Plane* image) {
  const i64 wanted = image->rows * image->columns / 256;
  return wanted < 16 ? 16 : wanted < kMostSamples ? (int)wanted : kMostSamples;
}

// The samples' rows are evenly spaced, and their columns follow the golden-ratio sequence.
HL_FUNCTION i64 sample_row(const Plane* image, int sample) {
  return (2 * sample + 1) * image->rows / (2 * (i64)samples_of(image));
}
HL_FUNCTION i64 sample_column(const Plane* image, int sample) {
  const i64 phase = (sample * 40503 + 20000) & 0xffff;
  // A run that the edge cut short would too often be dark by chance.
  const i64 starts = image->columns < kSampleLength ? 1 : image->columns - kSampleLength + 1;
  return (starts >> 16) * phase + ((starts & 0xffff) * phase >> 16);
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

// Means over the samples: their size, and how often they are of each kind.
enum { kTypicalSize, kDarkRate, kNonzeroRate, kOutlierRate, kFractionRate, kSampleMeans };

// One sample's contribution to the means. `top` is the smaller of the maxima of the even and of the
// odd samples, so a single bright pixel cannot raise it.
HL_FUNCTION void means_of(const Sample* sample, int samples, real top, real tolerance,
                          real* means) {
  const real each = 1 / (real)samples;
  means[kTypicalSize] = (sample->size < top ? sample->size : top) * each;
  means[kDarkRate] =
      !sample->has_outlier && sample->size < top * (error_factor() / tolerance) ? each : 0;
  means[kNonzeroRate] = sample->size > 0 ? each : 0;
  means[kOutlierRate] = sample->has_outlier ? each : 0;
  means[kFractionRate] = sample->has_fraction ? each : 0;
}

HL_FUNCTION real sparse_rate() { return (real)0.03F; }
enum { kMostSparseTerms = 40 };  // for each output

typedef struct Thresholds {
  real outlier;   // a pixel of greater magnitude is an outlier
  real baseline;  // see kDeficit
} Thresholds;

HL_FUNCTION Thresholds thresholds_of(const real* means, real top, const HL_GLOBAL real* header,
                                     real tolerance, i64 log_points, bool is_fallback) {
  const real overflows = ldexp((real)1, (sizeof(real) == 4 ? 125 : 1021) - (int)log_points);
  const real swamps = top * (tolerance / error_factor() / 8);
  // This baseline gives the highest ErrorBounds::floor if magnitudes are uniformly distributed.
  const real ratio = ldexp(header[kGain] / header[kLargest], -(int)log_points);
  Thresholds thresholds = {swamps > 0 && swamps < overflows ? swamps : overflows,
                           ratio < 1 ? ratio * means[kTypicalSize] : 0};
  // A sparse plane would be mostly ambiguous and has few terms, so its nonzeros become outliers.
  const real terms =
      (means[kNonzeroRate] + 1 / (real)kMostSamples) / (real)kSampleLength * header[kNonZeros];
  if (!is_fallback && means[kNonzeroRate] <= sparse_rate() && terms <= (real)kMostSparseTerms)
    thresholds.outlier = 0;
  if (header[kIsNotFinite] != 0) thresholds.outlier = -1;
  return thresholds;
}

// Whether the sample already shows that the fallback would be quicker.
HL_FUNCTION bool is_abandoned_early(const real* means, real top, const HL_GLOBAL real* header,
                                    real tolerance, i64 fallback_cost) {
  if (fallback_cost == kDearFallback) return false;
  if (means[kOutlierRate] > (fallback_cost == kCheapFallback ? 0 : (real)0.02F) &&
      fallback_cost != kWideFallback)
    return true;
  const real unit = header[kSumUnit];
  if (unit > 0 && means[kFractionRate] == 0) {
    return 2 * error_factor() * header[kGain] * top >= unit &&
           header[kGain] * means[kTypicalSize] < unit * exact_limit(tolerance);
  }
  return means[kDarkRate] > (real)0.02F && means[kNonzeroRate] > sparse_rate();
}

// ---- Step 2: bound the error of a pair of tiles ----

// A pair's statistics. Those before kDeficit are maxima, so minima are negated. The rest are sums.
enum {
  kPeakOutput,   // of magnitudes, including the outputs that overlap-save drops
  kLeastOutput,  // of magnitudes, among the outputs that it keeps
  kHighest,      // of the pixels that are not outliers
  kLowest,
  kHasOutliers,
  kMayBeFlat,  // 0 if no footprint can be flat
  kSmallest,   // the least nonzero magnitude. Only float64 has the range to use it
  kDeficit,    // the sum of max(Thresholds::baseline - |pixel|, 0) over the first tile
  kSecondDeficit,
  kWholes,     // how many pixels are integers (see kPixelScale)
  kFractions,  // how many are not
  kTallied,
  kOutputStats = kHighest  // the statistics before this one describe the outputs
};

HL_FUNCTION real empty_stat(int field) { return field < kDeficit ? -(real)INFINITY : 0; }
HL_FUNCTION real merged_stat(int field, real a, real b) {
  return field < kDeficit ? greater(a, b) : a + b;
}

typedef struct ErrorBounds {
  real error;        // a bound on the error of every sum
  real floor;        // a lower bound on sum|w x|, except for zeros if kFindsZeros is set
  real exact_below;  // an integer sum is ambiguous unless sum|w x| is above this
  real unit;         // sums are rounded to multiples of this, unless it is 0
  real low, high;    // the range of the pixels that are not outliers
  int flags;
} ErrorBounds;

enum {
  kNeedsCheck = 1,  // the pair must go through step 3
  kHoldsOutliers = 2,
  kIsExact = 4,      // every sum is exact once it is rounded
  kFindsZeros = 8,   // a sum within the error of 0 may be given as 0
  kSkipsTerms = 16,  // trying a few terms would prove no more than the sum does
  kMayNeedRule = 32  // some output may be flat, or out of range
};

HL_FUNCTION ErrorBounds error_bounds(const real* stats, real baseline, const HL_GLOBAL real* header,
                                     real tolerance, i64 log_points) {
  ErrorBounds bounds = {0, 0, 0, 0, -stats[kLowest], stats[kHighest], 0};
  const real gain = header[kGain];
  const real size = greater(greater(stats[kHighest], stats[kLowest]), 0);
  if (size > 0 && gain > 0) {
    const real underflow = ldexp((real)1, (int)log_points - (sizeof(real) == 4 ? 149 : 1074));
    const real norm = square_root(gain * header[kLargest]);  // at least the weights' 2-norm
    bounds.error = error_factor() * (size * norm + stats[kPeakOutput]) + underflow;
  }
  const real deficit = greater(stats[kDeficit], stats[kSecondDeficit]);
  bounds.floor = greater(baseline * gain - header[kLargest] * deficit, 0);
  if (stats[kHasOutliers] > 0) {
    bounds.flags = kNeedsCheck | kHoldsOutliers;
  } else {
    bounds.floor = greater(bounds.floor, gain * greater(bounds.low, -bounds.high));
  }
  const bool has_one_sign = header[kHasNegatives] == 0 && (bounds.low >= 0 || bounds.high <= 0);
  const bool is_mostly_dark = 2 * deficit >= ldexp(baseline, (int)log_points);
  if (has_one_sign || is_mostly_dark) bounds.flags |= kSkipsTerms;
  const real least_term = sizeof(real) == 8 && size > 0 ? -stats[kSmallest] * header[kLeast] : 0;
  const real least = -stats[kLeastOutput];
  if (least_term * (has_one_sign ? 1 : tolerance) > 2 * bounds.error && least_term > bounds.floor) {
    bounds.floor = least_term;
    bounds.flags |= kFindsZeros | (least <= bounds.error ? kNeedsCheck : 0);
  }

  const real unit = header[kSumUnit];
  if (size > 0 && unit > 0 && stats[kWholes] >= header[kNonZeros]) {
    if (2 * bounds.error < unit) {
      bounds.unit = unit;
      bounds.flags |= kNeedsCheck | (stats[kFractions] == 0 ? kIsExact : 0);
    } else {
      bounds.exact_below = unit * exact_limit(tolerance) + bounds.error;
    }
  }
  // A sum that is not finite, or that overflows when it is stored, says nothing about the true sum.
  if (header[kIsNotFinite] != 0 || !(stats[kPeakOutput] * header[kRestore] < (real)INFINITY)) {
    const ErrorBounds useless = {0, 0, (real)INFINITY, 0, 0, 0, bounds.flags & kHoldsOutliers};
    bounds = useless;
    bounds.flags |= kNeedsCheck | kSkipsTerms;
  }

  const FlatRule rule = read_rule(header + kFlatRule);
  const real peak = stats[kPeakOutput];
  const bool is_in_range =
      peak <= rule.level * bounds.high &&
      (bounds.low >= 0 ? least >= rule.level * bounds.low : peak <= -rule.level * bounds.low);
  const bool may_need_rule =
      rule.level > 0 ? stats[kMayBeFlat] > 0 || !is_in_range
                     : stats[kMayBeFlat] > 0 && least <= bounds.error + rule.drift * size;
  if (size > 0 && rule.zone > 0 && may_need_rule) bounds.flags |= kNeedsCheck | kMayNeedRule;
  const real needed = greater(bounds.error / tolerance, bounds.exact_below);
  if (greater(least, bounds.floor) < needed) bounds.flags |= kNeedsCheck;
  return bounds;
}

// ---- Step 3: check each output ----

// For kMayNeedRule. Returns the flat value or the end of the range if either is within the sum's
// error, and otherwise the sum. It has no branch, so that compilers can vectorise it.
HL_FUNCTION real corrected(real sum, real pixel, const ErrorBounds* bounds, const FlatRule* rule) {
  const real slack = bounds->error + rule->drift * magnitude(pixel);
  const real low = rule->level * bounds->low;
  const real high = rule->level * bounds->high;
  const real inside = sum < low ? low : sum > high ? high : sum;
  const real margin = bounds->error + 4 * rule->drift * magnitude(sum);
  const real flat = multiply_add(rule->level, pixel, (real)0);
  const real value = ((rule->level > 0) & (magnitude(inside - sum) <= margin)) ? inside : sum;
  return magnitude(flat - sum) <= slack ? flat : value;
}

HL_FUNCTION real rounded(real sum, real otherwise, const ErrorBounds* bounds) {
  const real whole = multiply_add(rint(sum * (1 / bounds->unit)), bounds->unit, (real)0);
  const bool is_near = magnitude(whole - sum) <= bounds->error;
  return (((bounds->flags & kIsExact) != 0) | is_near) ? whole : otherwise;
}

HL_FUNCTION bool is_zero(real sum, const ErrorBounds* bounds) {
  return sizeof(real) == 8 &&
         ((bounds->flags & kFindsZeros) != 0) & (magnitude(sum) <= bounds->error);
}

// What sum|w x| must reach for `value` to stand for `sum`, or 0 if that is already proved.
HL_FUNCTION real still_needed(real sum, real value, const ErrorBounds* bounds, real tolerance) {
  const real needed =
      greater((bounds->error + magnitude(value - sum)) * (1 / tolerance), bounds->exact_below);
  const bool is_shown =
      (needed < (real)INFINITY) & (greater(magnitude(sum), bounds->floor) >= needed);
  return (is_shown | is_zero(sum, bounds) | ((bounds->flags & kIsExact) != 0)) ? 0 : needed;
}

// Terms are tried from the anchor on, as long as they are on course to reach the needed sum within
// an eighth of the filter. Returns the fraction of it that `tried` terms must have reached.
HL_FUNCTION real pace_after(i64 tried, i64 taps) {
  const i64 grace = 16;
  if (tried >= taps || 8 * (tried - grace) >= taps) return 1;
  return tried > grace ? 8 * (real)(tried - grace) / (real)taps : 0;
}
