// Transforms that are too large for shared memory. Passes through a buffer cut each pair of tiles
// into blocks that fft.h can finish, and the inverse passes join them again. A launch does one
// pass, in which a thread does one transform of RADIX points. The first pass (kGather) reads the
// image and the last (kScatter) writes the output, so most pairs cross the buffer only there and
// back. STAGE is kGather, kScatter, or else kForward for a pass between them in either direction.

// A thread's points.
typedef struct Spread {
  HL_GLOBAL real2* first;
  i64 spacing;
  i64 place;  // of the first, in its block
} Spread;

HL_FUNCTION Slots own_slots(const Work* work) {
  const Slots slots = {work->shared + ITEM, THREADS};
  return slots;
}

// The launch chooses a radix for which these lie on a line.
HL_FUNCTION Span own_span(const Work* work, const Spread* spread) {
  const FftTiling* fft = &work->job->fft;
  return span_of(fft, spread->place, (int)fft->log_points - (31 - leading_zeros(RADIX)));
}

HL_FUNCTION void gather(const Work* work, const Pair* pair, const Spread* spread, real* re,
                        real* im) {
  const Span span = own_span(work, spread);
  const Findings findings = load_pair(work, pair, &span, own_slots(work), re, im);
  if (work->job->makes_spectrum) {
    clear_marks(work);
  } else {
    // Few threads get to write, which spares the rest from queueing for one address.
    if (findings.outlier && !pair->marks[kHoldsOutlier]) mark_outlier(work, pair);
    if (findings.negative && !pair->marks[kHoldsNegative]) pair->marks[kHoldsNegative] = 1;
  }
}

HL_FUNCTION void run(const Work* work) {
  const FilterJob* job = work->job;
  const i64 number = work->group * THREADS * RADIX >> job->fft.log_points;
  const Pair pair = pair_at(work, number);

  const i64 thread = work->group * THREADS + ITEM;
  const i64 spacing = ((i64)1 << job->log_block) / RADIX;
  const i64 place = thread & (spacing - 1);
  const Spread spread = {work->buffer + (thread - place) * RADIX + place, spacing, place};
  const real share = ldexp((real)place, -(int)job->log_block);
  real re[RADIX], im[RADIX];
  if (STAGE == kGather) {
    gather(work, &pair, &spread, re, im);
  } else {
    load_points(spread.first, spacing, re, im);  // which need not wait for the mark
    if (!job->makes_spectrum && pair.marks[kHoldsOutlier]) return;
  }
  if (STAGE == kGather || (STAGE != kScatter && job->stage == kForward)) {
    forward_pass(re, im, RADIX, share);
  } else {
    inverse_pass(re, im, RADIX, share);
  }
  if (STAGE == kScatter) {
    const Span span = own_span(work, &spread);
    const real lowest = lowest_output(work, pair.marks[kHoldsNegative] != 0);
    store_pair(work, number, &span, own_slots(work), re, im, lowest);
  } else {
    store_points(re, im, spread.first, spacing);
  }
}
