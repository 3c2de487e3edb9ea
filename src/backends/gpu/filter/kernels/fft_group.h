// The transform of THREADS * RADIX points by one group. Each thread holds RADIX points in
// registers, and threads exchange points through shared memory between the three passes in each
// direction. The inverse runs the passes backwards, so a spectrum is never reordered.
#include "backends/gpu/filter/kernels/fft_io.h"

enum { kPoints = THREADS * RADIX, kLastRadix = THREADS / RADIX, kSectorPoints = LANES };

// Where a thread's point m lies in shared memory during a pass. One slot of padding after every
// RADIX points keeps all three passes free of bank conflicts.
HL_FUNCTION int slot_of(int pass, int m) {
  if (pass == 0) return ITEM + ITEM / RADIX + m * (THREADS + kLastRadix);
  if (pass == 2) return ITEM * (RADIX + 1) + m;
  return ITEM / kLastRadix * (THREADS + kLastRadix) + ITEM % kLastRadix + m * kLastRadix +
         m * kLastRadix / RADIX;
}

// A thread writes the slots that it last read, so one barrier is enough. Between the last two
// passes, points move only among kLastRadix neighbouring threads.
HL_FUNCTION void exchange(const Work* work, real* re, real* im, int from, int to) {
  HL_LOCAL real2* slots = (HL_LOCAL real2*)work->shared;
  HL_UNROLL
  for (int m = 0; m < RADIX; ++m) slots[slot_of(from, m)] = complex_of(re[m], im[m]);
  if (from == 0 || to == 0) {
    sync_group();
  } else {
    sync_neighbours();
  }
  HL_UNROLL
  for (int m = 0; m < RADIX; ++m) {
    const real2 point = slots[slot_of(to, m)];
    re[m] = point.x;
    im[m] = point.y;
  }
}

HL_FUNCTION void forward(const Work* work, real* re, real* im) {
  forward_pass(re, im, RADIX, (real)ITEM / kPoints);
  exchange(work, re, im, 0, 1);
  forward_pass(re, im, RADIX, (real)(ITEM % kLastRadix) / THREADS);
  exchange(work, re, im, 1, 2);
  HL_UNROLL
  for (int m = 0; m < RADIX; m += kLastRadix) small_transform(re + m, im + m, kLastRadix);
}

HL_FUNCTION void inverse(const Work* work, real* re, real* im) {
  HL_UNROLL
  for (int m = 0; m < RADIX; m += kLastRadix) small_transform(im + m, re + m, kLastRadix);
  exchange(work, re, im, 2, 1);
  inverse_pass(re, im, RADIX, (real)(ITEM % kLastRadix) / THREADS);
  exchange(work, re, im, 1, 0);
  inverse_pass(re, im, RADIX, (real)ITEM / kPoints);
}

// A thread's points lie on a line, since a tile is one row or is no wider than the group.
HL_FUNCTION Span own_span(const Work* work) {
  return span_of((int)work->job->fft.log_pitch, ITEM, 31 - leading_zeros(THREADS));
}

// The thread's slots in the first pass, which no other thread reads before the first barrier.
HL_FUNCTION Slots own_slots(const Work* work) {
  const Slots slots = {work->shared + 2 * slot_of(0, 0), 2 * (THREADS + kLastRadix)};
  return slots;
}
