// What boxes.h and runs.h share. Each thread loads and stores along a line of the image, beside its
// neighbours' lines, a chunk at a time so that the latencies overlap.
#include "backends/gpu/filter/rank/kernels/work.h"

HL_FUNCTION void load_evenly(int bytes, const HL_GLOBAL char* from, i64 step, int count,
                             real* bits) {
  HL_UNROLL
  for (int k = 0; k < kChunk; ++k, from += step) bits[k] = k < count ? load_bits(bytes, from) : 0;
}

// Gives the keys of `count` pixels, from number `first` of the line on. The chunk's others are
// junk.
HL_FUNCTION void load_chunk(const RankJob* job, Line line, int first, int count, real* keys) {
  line.start += first * line.stride;
  const HL_GLOBAL char* from = line.origin + line.start * line.step;
  if (HL_COMPACT || !is_inside(&line, count)) {
    HL_UNROLL_FOR_GPU
    for (int k = 0; k < kChunk; ++k, line.start += line.stride) {
      const i64 index =
          line.origin && k < count ? source_index(job->shape.border, line.start, line.length) : -1;
      keys[k] = index < 0 ? (real)job->keying.cval
                          : load_bits((int)job->bytes, line.origin + index * line.step);
    }
  } else if (is_wide(job)) {
    load_evenly(4, from, line.stride * line.step, count, keys);
  } else if (job->bytes == 2) {
    load_evenly(2, from, line.stride * line.step, count, keys);
  } else {
    load_evenly(1, from, line.stride * line.step, count, keys);
  }
  to_keys(&job->keying, keys, kChunk);
}

HL_FUNCTION void store_evenly(const real* bits, int bytes, HL_GLOBAL char* to, i64 step,
                              int count) {
  HL_UNROLL
  for (int k = 0; k < ROWS; ++k, to += step) {
    if (k < count) store_bits(bits[k], bytes, to);
  }
}

// Stores the first `count` of ROWS keys as outputs, which are `step` apart.
HL_FUNCTION void store_keys(const RankJob* job, real* keys, HL_GLOBAL char* to, i64 step,
                            int count) {
  to_bits(&job->keying, keys, ROWS);
  if (is_wide(job)) {
    store_evenly(keys, 4, to, step, count);
  } else if (job->bytes == 2) {
    store_evenly(keys, 2, to, step, count);
  } else {
    store_evenly(keys, 1, to, step, count);
  }
}
