// Any rank of a large footprint, from the order of its tile's pixels (Weiss 2025). A thread slides
// the footprint over some outputs, and keeps a coarse histogram of the ranks under it. That gives
// the bucket of each answer. It then walks the sorted pixels from the last answer or from the
// bucket's end, and counts those that are under the footprint. So the cost goes by the footprint's
// edge. With HAS_BITS the tile is so small that the thread has a bit for each rank instead, and
// counts those.
//
// The table has the rank for each count of missing pixels, the taps, the pairs of places that a
// step loses and gains, and a bit for each place that is a tap.
#include "backends/gpu/filter/rank/kernels/work.h"

enum { kBuckets = 1 << kLogBuckets, kWalkedTogether = 4 };

typedef struct Slider {
  const HL_GLOBAL real* keys;  // these three are the tile's
  const HL_GLOBAL int* places;
  const HL_GLOBAL int* ranks;
  HL_LOCAL unsigned* buckets;  // or the words of bits; THREADS apart
  int log_bucket;
  int corner;          // the place of the footprint's first tap
  int first_valid;     // the ranks before this are of missing pixels
  int pivot;           // a rank
  int below, missing;  // the footprint's pixels before those two
} Slider;

HL_FUNCTION int count_missing(const HL_GLOBAL real* keys, int count, real valid) {
  int missing = 0;
  if (keys[0] >= valid) return 0;
  HL_NO_UNROLL
  for (int step = count / 2; step > 0; step /= 2)
    missing += keys[missing + step] < valid ? step : 0;
  return missing + 1;
}

// `change` is 1 or -1. The bucket is the thread's own, but an atomic sum need not be waited for.
HL_FUNCTION void tally(Slider* slider, int rank, int change) {
  add_local(slider->buckets + (rank >> slider->log_bucket) * THREADS,
            (unsigned)change << (HAS_BITS ? rank & 31 : 0));
  slider->below += rank < slider->pivot ? change : 0;
  slider->missing += rank < slider->first_valid ? change : 0;
}

HL_FUNCTION bool is_under(const Work* work, const Slider* slider, int rank) {
  const RankJob* job = work->job;
  const HL_GLOBAL int* bits = work->table + 2 * (job->count + job->order.edges) + 1;
  const unsigned tap = slider->places[rank] - slider->corner;
  return tap < (unsigned)job->order.span && (bits[tap / 32] >> tap % 32 & 1) != 0;
}

// Moves the pivot to the footprint's pixel number `wanted`.
HL_FUNCTION void walk(const Work* work, Slider* slider, int wanted) {
  const int last = (kBuckets << slider->log_bucket) - 1;
  const int step = slider->below <= wanted ? 1 : -1;
  int left = step > 0 ? wanted - slider->below + 1 : slider->below - wanted;
  int rank = slider->pivot - (step > 0 ? 1 : 0);
  HL_NO_UNROLL
  while (left > 0) {
    bool are_under[kWalkedTogether];
    HL_UNROLL
    for (int k = 0; k < kWalkedTogether; ++k)
      are_under[k] = is_under(work, slider, min(max(rank + (k + 1) * step, 0), last));
    HL_UNROLL
    for (int k = 0; k < kWalkedTogether; ++k) {
      rank += left > 0 ? step : 0;
      left -= are_under[k] ? 1 : 0;
    }
  }
  slider->pivot = rank;
  slider->below = wanted;
}

// The rank of the footprint's pixel number `wanted`. The pivot stays at the start of its word.
HL_FUNCTION int count_bits(Slider* slider, int wanted) {
  int word = slider->pivot / 32;
  while (slider->below > wanted) slider->below -= (int)popcount(slider->buckets[--word * THREADS]);
  unsigned bits = slider->buckets[word * THREADS];
  for (; slider->below + (int)popcount(bits) <= wanted; bits = slider->buckets[++word * THREADS])
    slider->below += (int)popcount(bits);
  int rank = slider->pivot = 32 * word, left = wanted - slider->below;
  HL_UNROLL
  for (int size = 16; size > 0; size /= 2) {
    const int low = (int)popcount(bits & ((1U << size) - 1));
    const int skipped = left >= low ? size : 0;
    left -= left >= low ? low : 0;
    rank += skipped;
    bits >>= skipped;
  }
  return rank;
}

HL_FUNCTION real select_key(const Work* work, Slider* slider) {
  const int wanted = work->table[slider->missing];
  if (wanted < 0) return (real)work->job->keying.missing;
  if (HAS_BITS) return slider->keys[count_bits(slider, wanted)];
  int bucket = 0, before = 0, total = 0;
  HL_UNROLL_FOR_GPU
  for (int k = 0; k < kBuckets - 1; ++k) {
    total += (int)slider->buckets[k * THREADS];
    bucket += total <= wanted ? 1 : 0;
    before = total <= wanted ? total : before;
  }
  const int first = bucket << slider->log_bucket, end = (bucket + 1) << slider->log_bucket;
  if (slider->keys[first] == slider->keys[end - 1]) return slider->keys[first];
  if (slider->pivot < first) {
    slider->pivot = first;
    slider->below = before;
  } else if (slider->pivot > end) {
    slider->pivot = end;
    slider->below = before + (int)slider->buckets[bucket * THREADS];
  }
  walk(work, slider, wanted);
  return slider->keys[slider->pivot];
}

HL_FUNCTION void slide(const Work* work, int tile, int corner, int outputs, HL_GLOBAL char* out) {
  const RankJob* job = work->job;
  const Ordering* order = &job->order;
  const int pixels = 1 << (int)order->log_pixels;
  const int first = tile * pixels;
  Slider slider = {work->keys + first,
                   work->places + first,
                   work->ranks + first,
                   (HL_LOCAL unsigned*)work->shared + ITEM,
                   HAS_BITS ? 5 : (int)order->log_pixels - kLogBuckets,
                   corner,
                   count_missing(work->keys + first, pixels, (real)job->keying.valid),
                   0,
                   0,
                   0};
  for (int k = 0; k < pixels >> slider.log_bucket; ++k) slider.buckets[k * THREADS] = 0;
  const HL_GLOBAL int* taps = work->table + job->count + 1;
  const HL_GLOBAL int* edges = taps + job->count;
#pragma unroll 8
  for (int k = 0; k < (int)job->count; ++k) tally(&slider, slider.ranks[corner + taps[k]], 1);
  HL_NO_UNROLL
  for (;; out += order->out_step, slider.corner += (int)order->slide_step) {
    store_key(job, select_key(work, &slider), out);
    if (--outputs == 0) break;
#pragma unroll 4
    for (int k = 0; k < (int)order->edges; ++k) {
      const int lost = slider.ranks[slider.corner + edges[2 * k]];
      const int gained = slider.ranks[slider.corner + edges[2 * k + 1]];
      tally(&slider, lost, -1);
      tally(&slider, gained, 1);
    }
  }
}

// Takes the last digit off a thread's number, for an axis of the tile. Gives its first output.
HL_FUNCTION int take_position(int* number, i64 outputs, i64 slide_length) {
  const int slides = ((int)outputs + (int)slide_length - 1) / (int)slide_length;
  const int digit = *number % slides;
  *number /= slides;
  return digit * (int)slide_length;
}

HL_FUNCTION int outputs_from(int position, i64 slide_length, i64 in_tile, i64 in_image) {
  return (int)max(min(min(in_tile, in_image) - position, slide_length), (i64)0);
}

HL_FUNCTION void run(const Work* work) {
  const RankJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const Ordering* order = &job->order;
  int number = (int)work->group * THREADS + ITEM;
  const int x = take_position(&number, job->columns, order->slide_columns);
  const int y = take_position(&number, job->rows, order->slide_rows);
  const int z = take_position(&number, job->layers, order->slide_layers);
  if (number >= order->tiles) return;
  const Tile tile = tile_at(work, order->first_tile + number);
  const int outputs =
      outputs_from(z, order->slide_layers, job->layers, shape->depth.outputs - tile.z) *
      outputs_from(y, order->slide_rows, job->rows, shape->out.rows - tile.y) *
      outputs_from(x, order->slide_columns, job->columns, shape->out.columns - tile.x);
  if (outputs == 0) return;
  slide(work, number, (z * (int)order->window_rows + y) * (int)order->window_columns + x, outputs,
        output_at(shape, &tile, tile.z + z, tile.y + y, tile.x + x));
}
