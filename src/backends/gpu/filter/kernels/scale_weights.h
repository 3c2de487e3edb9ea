// Prepares weights that are on the device (at `image`), as ops/filter/weights.cpp does on the host.
// Each filter has job->slices groups, which all need its totals. One group computes those of a
// small filter itself. For a large filter, an earlier launch of stage kSurvey leaves partial totals
// in `buffer`.
#include "backends/gpu/filter/kernels/work.h"
#include "formulas/filter/flat.h"

// The totals: the largest magnitude, its anchor_rank in two parts, the least nonzero one, and sums.
enum {
  kTopSize,
  kTopRankHigh,
  kTopRankLow,
  kLeastSize,
  kMagnitudes,
  kSum,
  kZeros,
  kNegatives,
  kNotWhole
};

// `other` is in private or shared memory, which one OpenCL C function could not accept.
#define HL_MERGE_TOTALS(totals, other, pitch)                                                     \
  {                                                                                               \
    const real size = (other)[0], high = (other)[pitch], low = (other)[2 * (pitch)];              \
    if (size > totals[kTopSize] || (size == totals[kTopSize] && (high < totals[kTopRankHigh] ||   \
                                                                 (high == totals[kTopRankHigh] && \
                                                                  low < totals[kTopRankLow])))) { \
      totals[kTopSize] = size;                                                                    \
      totals[kTopRankHigh] = high;                                                                \
      totals[kTopRankLow] = low;                                                                  \
    }                                                                                             \
    totals[kLeastSize] = fmin(totals[kLeastSize], (other)[kLeastSize * (pitch)]);                 \
    for (int k = kMagnitudes; k < kSurveyed; ++k) totals[k] += (other)[k * (pitch)];              \
  }

HL_FUNCTION i64 centre_tap(const FilterShape* shape) {
  return shape->filter_rows / 2 * shape->filter_columns + shape->filter_columns / 2;
}

HL_FUNCTION void survey(const Work* work, i64 first, i64 step, real* totals) {
  const FilterShape* shape = &work->job->shape;
  real sum = 0;
  for (i64 tap = first; tap < shape->filter_rows * shape->filter_columns; tap += step) {
    const real weight = ((const HL_GLOBAL real*)work->image)[tap];
    const i64 rank = anchor_rank(tap, centre_tap(shape));
    const real own[kSurveyed] = {magnitude(weight),
                                 (real)(rank >> kAnchorBits),
                                 (real)(rank & ((1 << kAnchorBits) - 1)),
                                 weight == 0 ? (real)INFINITY : magnitude(weight),
                                 magnitude(weight),
                                 weight,
                                 (real)(weight == 0 ? 1 : 0),
                                 (real)(weight < 0 ? 1 : 0),
                                 (real)(rint(weight) == weight ? 0 : 1)};
    HL_MERGE_TOTALS(totals, own, 1)
    add_compensated(&sum, &totals[kSum]);
  }
  totals[kSum] += sum;
}

HL_FUNCTION void total_of_group(real* totals, HL_LOCAL real* shared) {
  for (int span = THREADS / 2; span > 0; span /= 2) {
    for (int k = 0; k < kSurveyed; ++k) shared[k * THREADS + ITEM] = totals[k];
    sync_group();
    if (ITEM < span) HL_MERGE_TOTALS(totals, shared + ITEM + span, THREADS)
    sync_group();
  }
  for (int k = 0; k < kSurveyed && ITEM == 0; ++k) shared[k] = totals[k];
  sync_group();
  for (int k = 0; k < kSurveyed; ++k) totals[k] = shared[k];
}
#undef HL_MERGE_TOTALS

HL_FUNCTION void write_header(const Work* work, const real* totals, int kind, int exponent) {
  const FilterShape* shape = &work->job->shape;
  const i64 taps = shape->filter_rows * shape->filter_columns;
  const bool is_finite = isfinite(totals[kMagnitudes]);
  HL_GLOBAL real* header = work->weights;
  for (int field = 0; field < kFirstTap; ++field) header[field] = 0;
  header[kRestore] = ldexp((real)1, exponent);
  header[kHasZeros] = totals[kZeros];
  header[kHasNegatives] = totals[kNegatives];
  header[kIsNotFinite] = is_finite ? 0 : 1;
  header[kGain] = ldexp(totals[kMagnitudes], -exponent);
  header[kLargest] = ldexp(fmax(totals[kTopSize], (real)0), -exponent);
  header[kLeast] = fmin(ldexp(totals[kLeastSize], -exponent), header[kLargest]);
  header[kNonZeros] = (real)taps - totals[kZeros];
  header[kPixelScale] = 1;
  header[kSumUnit] = is_finite && totals[kNotWhole] == 0 ? ldexp((real)1, -exponent) : 0;
  const i64 rank = ((i64)totals[kTopRankHigh] << kAnchorBits) + (i64)totals[kTopRankLow];
  write_rule(flat_rule(kind, header[kGain], ldexp(totals[kSum], -exponent), header[kLargest], taps,
                       tap_of_rank(rank, centre_tap(shape))),
             header + kFlatRule);
}

HL_FUNCTION void write_scaled(const Work* work, const real* totals, i64 first, i64 step) {
  const i64 rows = work->job->shape.filter_rows;
  const i64 columns = work->job->shape.filter_columns;
  const int kind = kind_of_weights(totals[kMagnitudes], totals[kSum], totals[kNegatives] > 0);
  const int exponent = kind == kAverage ? 1 : restoring_exponent(totals[kMagnitudes]);
  if (first == 0) write_header(work, totals, kind, exponent);
  const i64 pitch = weights_pitch(columns);
  for (i64 cell = first; cell < padded_taps(rows * pitch) + kReadAhead; cell += step) {
    const i64 i = quotient(cell, pitch);
    const i64 j = cell - i * pitch;
    const bool is_tap = i < rows && j < columns;
    work->weights[kFirstTap + cell] =
        is_tap ? ldexp(((const HL_GLOBAL real*)work->image)[i * columns + j], -exponent) : 0;
  }
}

HL_FUNCTION void run(const Work* call) {
  const FilterJob* job = call->job;
  const i64 filter = quotient(call->group, job->slices);
  Work own = with_filter(call, filter);
  own.group -= filter * job->slices;
  own.image += filter * job->shape.filter_rows * job->shape.filter_columns * (i64)sizeof(real);
  const Work* work = &own;
  HL_GLOBAL real* surveys = (HL_GLOBAL real*)work->buffer + filter * job->slices * kSurveyed;
  const i64 first = work->group * THREADS + ITEM;
  real totals[kSurveyed] = {-1, 0, 0, (real)INFINITY, 0, 0, 0, 0, 0};
  if (job->stage == kSurvey || job->slices == 1) {
    survey(work, first, job->slices * THREADS, totals);
  } else if (ITEM < job->slices) {
    for (int k = 0; k < kSurveyed; ++k) totals[k] = surveys[ITEM * kSurveyed + k];
  }
  total_of_group(totals, work->shared);
  if (job->stage != kSurvey) {
    write_scaled(work, totals, first, job->slices * THREADS);
  } else if (ITEM == 0) {
    for (int k = 0; k < kSurveyed; ++k) surveys[work->group * kSurveyed + k] = totals[k];
  }
}
