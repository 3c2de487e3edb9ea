// FFTs that are too large for shared memory. Forward passes through a global buffer split each pair
// of tiles into blocks that fft.h can finish, and inverse passes join them again. A launch does one
// pass, in which each thread transforms RADIX points. The first pass (STAGE kGather) reads the
// image and the last (kScatter) writes the output, so most pairs need no other pass. STAGE kForward
// serves any pass between those two, in either direction.
#include "backends/gpu/filter/kernels/fft_io.h"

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

// The launcher chooses a radix for which a thread's points lie on a line of the tile.
HL_FUNCTION Span own_span(const Work* work, const Spread* spread) {
  const FftTiling* fft = &work->job->fft;
  return span_of((int)fft->log_pitch, spread->place,
                 (int)fft->log_points - (31 - leading_zeros(RADIX)));
}

HL_FUNCTION void run(const Work* call) {
  const FilterJob* job = call->job;
  if (has_nothing_to_redo(call)) return;
  const i64 number = call->group * THREADS * RADIX >> job->fft.log_points;
  const Pair pair = pair_at(call, number);
  const Work own = with_filter(call, pair.filter);
  const Work* work = &own;
  if (skips_pair(work, &pair)) return;

  const i64 thread = work->group * THREADS + ITEM;
  const i64 spacing = ((i64)1 << job->log_block) / RADIX;
  const i64 place = thread & (spacing - 1);
  const Spread spread = {work->buffer + (thread - place) * RADIX + place, spacing, place};
  const real phase = ldexp((real)place, -(int)job->log_block);
  HL_LOCAL real* shared_stats = work->shared + THREADS * RADIX;
  real re[RADIX], im[RADIX];
  if (STAGE == kGather) {
    const Span span = own_span(work, &spread);
    load_pair(work, &pair, number, &span, own_slots(work), re, im, shared_stats);
  } else {
    load_points(spread.first, spacing, re, im);
  }
  if (STAGE == kGather || (STAGE != kScatter && job->stage == kForward)) {
    forward_pass(re, im, RADIX, phase);
  } else {
    inverse_pass(re, im, RADIX, phase);
  }
  if (STAGE == kScatter) {
    const Span span = own_span(work, &spread);
    store_pair(work, number, &span, re, im, shared_stats);
    record_stats(work, shared_stats, 0, kOutputStats);
  } else {
    store_points(re, im, spread.first, spacing);
    if (STAGE == kGather && !job->makes_spectrum)
      record_stats(work, shared_stats, kOutputStats, kTallied);
  }
  HL_END_OF_GROUP
}
