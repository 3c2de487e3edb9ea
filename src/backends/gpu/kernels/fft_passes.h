// Transforms that are too large for shared memory. Some pairs of tiles are gathered into a buffer.
// Passes through that buffer cut each pair into blocks that fft.h can finish, and the inverse
// passes join them again before the outputs are scattered. Each launch does one stage.

// The logarithm of the distance between the kBatch points that a thread gathers or scatters. They
// go down a column if the tile has the rows, and else along a row.
HL_FUNCTION int batch_log_stride(const FftTiling* fft) {
  const bool is_tall = ((i64)kBatch << fft->log_pitch) <= (i64)1 << fft->log_points;
  return is_tall ? (int)fft->log_pitch : 31 - leading_zeros(THREADS);
}

HL_FUNCTION Slots own_slots(const Work* work) {
  const Slots slots = {work->shared + ITEM, THREADS};
  return slots;
}

HL_FUNCTION void gather(const Work* work, const Pair* pair, const Span* span,
                        HL_GLOBAL real2* points, i64 stride) {
  real re[kBatch], im[kBatch];
  read_span(work, pair, 0, span, own_slots(work), re, kBatch);
  read_span(work, pair, 1, span, own_slots(work), im, kBatch);
  bool has_outlier = work->weights[kIsNotFinite] != 0;
  bool has_negative = false;
  HL_UNROLL
  for (int k = 0; k < kBatch; ++k) {
    points[k * stride] = complex_of(re[k], im[k]);
    has_outlier |= is_outlier(re[k]) | is_outlier(im[k]);
    has_negative |= (re[k] < 0) | (im[k] < 0);
  }
  if (work->job->makes_spectrum) {
    clear_marks(work);
    return;
  }
  // Few threads get to write, which spares the rest from queueing for one address.
  if (has_outlier && !pair->marks[kHoldsOutlier]) mark_outlier(work, pair);
  if (has_negative && !pair->marks[kHoldsNegative]) pair->marks[kHoldsNegative] = 1;
}

HL_FUNCTION void scatter(const Work* work, const Pair* pair, const Span* span,
                         const HL_GLOBAL real2* points, i64 stride) {
  const real lowest = lowest_output(work, pair->marks[kHoldsNegative] != 0);
  real re[kBatch], im[kBatch];
  HL_UNROLL
  for (int k = 0; k < kBatch; ++k) {
    const real2 point = points[k * stride];
    re[k] = point.x;
    im[k] = point.y;
  }
  write_span(work, pair, 0, span, own_slots(work), re, kBatch, lowest);
  write_span(work, pair, 1, span, own_slots(work), im, kBatch, lowest);
}

// A thread does one transform of RADIX points.
HL_FUNCTION void pass(const Work* work) {
  const FilterJob* job = work->job;
  const i64 spacing = ((i64)1 << job->log_block) / RADIX;
  const i64 thread = work->group * THREADS + ITEM;
  const i64 place = thread & (spacing - 1);
  HL_GLOBAL real2* points = work->buffer + (thread - place) * RADIX + place;
  real re[RADIX], im[RADIX];
  HL_UNROLL
  for (int m = 0; m < RADIX; ++m) {
    const real2 point = points[m * spacing];
    re[m] = point.x;
    im[m] = point.y;
  }
  const real share = ldexp((real)place, -(int)job->log_block);
  if (job->stage == kForward) {
    forward_pass(re, im, RADIX, share);
  } else {
    inverse_pass(re, im, RADIX, share);
  }
  HL_UNROLL
  for (int m = 0; m < RADIX; ++m) points[m * spacing] = complex_of(re[m], im[m]);
}

// RADIX is 1 for the stages that gather and scatter.
HL_FUNCTION void run(const Work* work) {
  const FilterJob* job = work->job;
  const i64 thread = work->group * THREADS + ITEM;
  const i64 number = thread * (RADIX > 1 ? RADIX : kBatch) >> job->fft.log_points;
  const Pair pair = pair_at(work, number);
  if (job->stage != kGather && !job->makes_spectrum && pair.marks[kHoldsOutlier]) return;
  if (RADIX > 1) {
    pass(work);
  } else {
    const int log_stride = batch_log_stride(&job->fft);
    const i64 stride = (i64)1 << log_stride;
    const i64 first = (thread & -stride) * kBatch + (thread & (stride - 1));
    const Span span = span_of(&job->fft, first - (number << job->fft.log_points), log_stride);
    if (job->stage == kGather) {
      gather(work, &pair, &span, work->buffer + first, stride);
    } else {
      scatter(work, &pair, &span, work->buffer + first, stride);
    }
  }
}
