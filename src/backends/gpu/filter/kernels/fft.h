// A group transforms THREADS * RADIX points, multiplies them by the filter's spectrum and
// transforms them back, all on chip. The spectrum is made by the same code.
//
// In stage kWhole the points are a pair of tiles, so the image crosses memory only once. In stage
// kMiddle they are one block of a larger FFT, in the buffer (see fft_passes.h). A bank splits
// kWhole in two: kGather leaves each pair's transform in the buffer, and kScatter finishes it for
// each filter.
#include "backends/gpu/filter/kernels/fft_group.h"

// Few groups fit a multiprocessor, so there is little other work to hide their load latency. This
// prefetches a later group's points into the cache.
HL_FUNCTION void prefetch_block(const HL_GLOBAL real2* block) {
  HL_UNROLL
  for (int m = 0; m < RADIX / kSectorPoints; ++m)
    prefetch_pixel((const HL_GLOBAL char*)(block + (m * THREADS + ITEM) * kSectorPoints));
}

HL_FUNCTION void run(const Work* call) {
  const FilterJob* job = call->job;
  if (has_nothing_to_redo(call)) return;
    // PoCL takes far longer to compile barriers under a condition.
#if HL_IS_GPU
  const int stage = (int)job->stage;
#else
  const int stage = STAGE;
#endif
  const i64 number =
      stage == kGather ? call->group * job->bank : call->group * kPoints >> job->fft.log_points;
  const Pair pair = pair_at(call, number);
  const Work own = with_filter(call, pair.filter);
  const Work* work = &own;
  HL_GLOBAL real2* block =
      work->buffer + ITEM +
      (stage == kScatter ? quotient(work->group, job->bank) : work->group) * kPoints;
  HL_LOCAL real* shared_stats = work->shared + 2 * THREADS * (RADIX + 1);
  if (stage != kGather && skips_pair(work, &pair)) return;
  real re[RADIX], im[RADIX];
  if (stage == kWhole || stage == kGather) {
    const Span span = own_span(work);
    load_pair(work, &pair, number, &span, own_slots(work), re, im, shared_stats);
  } else {
    load_points(block, THREADS, re, im);
  }

  if (!HL_COMPACT && stage == kMiddle && work->group + job->ahead < job->groups)
    prefetch_block(block - ITEM + job->ahead * kPoints);
  if (stage != kScatter) forward(work, re, im);
  HL_GLOBAL real2* spectrum =
      work->spectrum + (work->group * kPoints & (((i64)1 << job->fft.log_points) - 1)) + ITEM;
  if (job->makes_spectrum) {
    // Conjugating turns convolution into correlation. The inverse FFT's scale is applied here.
    const real scale = ldexp((real)1, -(int)job->fft.log_points);
    HL_UNROLL
    for (int m = 0; m < RADIX; ++m)
      spectrum[m * THREADS] = complex_of(re[m] * scale, -im[m] * scale);
    return;
  }
  if (stage != kGather) {
    HL_UNROLL
    for (int m = 0; m < RADIX; ++m) {
      const real2 factor = spectrum[m * THREADS];
      multiply_complex(&re[m], &im[m], factor.x, factor.y);
    }
    inverse(work, re, im);
  }

  if (stage == kWhole || stage == kScatter) {
    const Span span = own_span(work);
    store_pair(work, number, &span, re, im, shared_stats);
  } else {
    store_points(re, im, block, THREADS);
  }
  if (stage != kMiddle) {
    record_stats(work, shared_stats, stage == kGather ? kOutputStats : 0,
                 stage == kScatter ? kOutputStats : kTallied);
  }
  HL_END_OF_GROUP
}
