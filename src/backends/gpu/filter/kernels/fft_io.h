// What fft.h and fft_passes.h share: loading and storing a pair of tiles, and twiddles.
#include "backends/gpu/filter/kernels/fft_tiles.h"
#include "backends/gpu/filter/kernels/flat_search.h"
#include "backends/gpu/filter/kernels/reduce.h"

// A thread's slots in shared memory, for points that need a border or a conversion.
typedef struct Slots {
  HL_LOCAL real* first;
  int pitch;
} Slots;

// Reads RADIX points of one tile. Returns how many of them some output needs; the rest are zero.
HL_FUNCTION int read_span(const Work* work, const Pair* pair, int tile, const Span* span,
                          Slots slots, real* values) {
  const FilterShape* shape = &work->job->shape;
  const i64 y = pair->y[tile];
  const i64 rows = y < shape->out.rows ? shape->out.rows - y + shape->filter_rows - 1 : 0;
  const int used =
      min(RADIX,
          count_within(span, rows, shape->out.columns - pair->x[tile] + shape->filter_columns - 1));
  const Line line = line_of(work, image_of(work, pair, tile), y, pair->x[tile], span);
  const bool is_plain = used == RADIX && is_inside(&line, RADIX);
  const HL_GLOBAL char* from = line.origin + line.start * line.step;
  if (sizeof(real) == 8 && is_plain && shape->image.dtype == HL_F32) {
    HL_UNROLL
    for (int k = 0; k < RADIX; ++k, from += line.stride * line.step) {
      values[k] = *(const HL_GLOBAL float*)from;
    }
  } else if (is_plain && shape->image.dtype == REAL_DTYPE) {
    HL_UNROLL
    for (int k = 0; k < RADIX; ++k, from += line.stride * line.step) {
      values[k] = *(const HL_GLOBAL real*)from;
    }
  } else {
    stage_stretches(work, line, used, slots.first, slots.pitch);
    finish_copies();
    HL_UNROLL
    for (int k = 0; k < RADIX; ++k) {
      values[k] = k < used ? slots.first[k * slots.pitch] : 0;
    }
  }
  return used;
}

// Zeroes a tile's outliers, updates the statistics, and returns a bit for each outlier.
HL_FUNCTION unsigned screen(real* values, int tile, int used, Thresholds thresholds,
                            real pixel_scale, real* stats) {
  real capped_sum = 0;
  unsigned outliers = 0;
  HL_UNROLL
  for (int k = 0; k < RADIX; ++k) {
    const bool is_kept = magnitude(values[k]) <= thresholds.outlier;
    if (!is_kept) outliers |= 1U << k;
    if (is_kept & (k < used)) {
      stats[kHighest] = raised(stats[kHighest], values[k]);
      stats[kLowest] = raised(stats[kLowest], -values[k]);
    }
    values[k] = is_kept ? values[k] : 0;
    if (sizeof(real) == 8 && values[k] != 0)
      stats[kSmallest] = raised(stats[kSmallest], -magnitude(values[k]));
    capped_sum += lowered(thresholds.baseline, magnitude(values[k]));
  }
  stats[kHasOutliers] = outliers != 0 ? 1 : stats[kHasOutliers];
  stats[(int)kDeficit + tile] = fmax((real)used * thresholds.baseline - capped_sum, (real)0);
  if (pixel_scale > 0) {
    int fractions = 0;
    HL_UNROLL
    for (int k = 0; k < RADIX; ++k) fractions += is_whole(values[k] * pixel_scale) ? 0 : 1;
    stats[kWholes] += (real)(used - fractions);
    stats[kFractions] += (real)fractions;
  }
  return outliers;
}

// These test whether a footprint may be flat, if the filter has no zero weights. A flat one then
// puts a run of this many equal pixels on some thread's span.
HL_FUNCTION int flat_run_on(const FilterShape* shape, const Span* span) {
  const i64 length = span->is_along_row ? shape->filter_columns : shape->filter_rows;
  return (int)min(length >> span->log_stride, (i64)RADIX);
}

// For a long filter whose run is too short to tell. Each thread compares a pixel of its own, one in
// every RADIX, with one that is nearly the filter's length further on. Every footprint holds such a
// pair, and a border seldom does.
HL_FUNCTION bool has_equal_pixels(const Work* work, const Pair* pair, i64 thread) {
  const FilterShape* shape = &work->job->shape;
  const bool is_wide = shape->filter_columns >= 2 * RADIX;
  const Span first = span_of((int)work->job->fft.log_pitch, is_wide ? thread * RADIX : thread, 0);
  bool is_found = false;
  HL_NO_UNROLL
  for (int tile = 0; tile < 2; ++tile) {
    const i64 y = (tile == 0 ? pair->y[0] : pair->y[1]) + first.row * (is_wide ? 1 : RADIX);
    const i64 x = (tile == 0 ? pair->x[0] : pair->x[1]) + first.column;
    const i64 far_y = is_wide ? y : y + shape->filter_rows - RADIX;
    const i64 far_x = is_wide ? x + shape->filter_columns - RADIX : x;
    if (far_y >= shape->out.rows + shape->filter_rows - 1 ||
        far_x >= shape->out.columns + shape->filter_columns - 1) {
      continue;
    }
    const HL_GLOBAL char* image = image_of(work, pair, tile);
    is_found |= pixel_at(work, image, y - shape->top, x - shape->left) ==
                pixel_at(work, image, far_y - shape->top, far_x - shape->left);
  }
  return is_found;
}

HL_FUNCTION bool has_flat_run(int run, const real* values, int used) {
  unsigned starts = 0;
  HL_UNROLL
  for (int k = 1; k < RADIX; ++k) {
    if (values[k] == values[k - 1] && k < used) starts |= 1U << k;
  }
  HL_NO_UNROLL
  for (int k = 2; k < run && starts != 0; ++k) starts &= starts >> 1;
  return run < 2 || starts != 0;
}

// Writes those of a span's points that are outputs, and updates the extremes of their magnitudes.
HL_FUNCTION void write_span(const Work* work, const Pair* pair, i64 number, int tile,
                            const Span* span, const real* values, real* peak, real* least) {
  const Plane* out = &work->job->shape.out;
  const FftTiling* fft = &work->job->fft;
  const real restore = work->weights[kRestore];
  const int used = count_within(span, min(fft->rows, out->rows - pair->y[tile]),
                                min(fft->columns, out->columns - pair->x[tile]));
  Target target = sums_at(work, pair, number, tile, 0, 0, span);
  HL_UNROLL
  for (int k = 0; k < RADIX; ++k, target.first += target.step) {
    *peak = raised(*peak, magnitude(values[k]));
    if (k >= used) continue;
    *least = lowered(*least, magnitude(values[k]));
    if (sums_are_narrow(work)) {
      *(HL_GLOBAL float*)target.first = (float)(values[k] * restore);
    } else {
      *(HL_GLOBAL real*)target.first = values[k] * restore;
    }
  }
}

// The launches that make the first spectrum precede all others, so they clear the flags.
HL_FUNCTION void clear_flags(const Work* work) {
  const FilterJob* job = work->job;
  const i64 flags = job->is_fallback ? 0 : kFirstPlaneFlag + job->planes * kPlaneFlags;
  for (i64 flag = work->group * THREADS + ITEM; flag < flags; flag += job->groups * THREADS) {
    work->flags[flag] = 0;
  }
}

// These two load and store RADIX points of both tiles, and leave statistics in shared memory.
HL_FUNCTION void load_pair(const Work* work, const Pair* pair, i64 number, const Span* span,
                           Slots slots, real* re, real* im, HL_LOCAL real* shared_stats) {
  Thresholds thresholds = {(real)INFINITY, 0};
  if (work->job->makes_spectrum) {
    clear_flags(work);
  } else {
    thresholds = thresholds_at(work, pair->plane);
  }
  // Any of the filters of a bank may need any statistic.
  const bool is_shared = work->job->bank > 1;
  const real pixel_scale =
      is_shared || work->weights[kSumUnit] > 0 ? work->weights[kPixelScale] : 0;
  const FilterShape* shape = &work->job->shape;
  const i64 word = (span->row << work->job->fft.log_pitch) + span->column;
  const int run = flat_run_on(shape, span);
  bool may_be_flat = is_shared || work->weights[(int)kFlatRule + kZone] > 0;
  if (may_be_flat && run < 2 && max(shape->filter_rows, shape->filter_columns) >= 2 * RADIX)
    may_be_flat = has_equal_pixels(work, pair, word);
  const int used_re = read_span(work, pair, 0, span, slots, re);
  const int used_im = read_span(work, pair, 1, span, slots, im);
  real stats[kTallied];
  HL_UNROLL
  for (int field = 0; field < kTallied; ++field) stats[field] = empty_stat(field);
  const unsigned outliers_re = screen(re, 0, used_re, thresholds, pixel_scale, stats);
  const unsigned outliers_im = screen(im, 1, used_im, thresholds, pixel_scale, stats);
  if (may_be_flat && (has_flat_run(run, re, used_re) || has_flat_run(run, im, used_im)))
    stats[kMayBeFlat] = 1;
  HL_NO_UNROLL
  for (int k = 0; k < (int)work->job->bank && !work->job->makes_spectrum; ++k) {
    masks_at(work, number + k, 0)[word] = outliers_re;
    masks_at(work, number + k, 1)[word] = outliers_im;
  }
  HL_UNROLL
  for (int field = kOutputStats; field < kTallied; ++field)
    shared_stats[field * THREADS + ITEM] = stats[field];
}

HL_FUNCTION void store_pair(const Work* work, i64 number, const Span* span, const real* re,
                            const real* im, HL_LOCAL real* shared_stats) {
  const Pair pair = pair_at(work, number);  // cheaper than keeping it in registers
  real peak = 0, least = INFINITY;
  write_span(work, &pair, number, 0, span, re, &peak, &least);
  write_span(work, &pair, number, 1, span, im, &peak, &least);
  shared_stats[kPeakOutput * THREADS + ITEM] = peak;
  shared_stats[kLeastOutput * THREADS + ITEM] = -least;
}

// Reduces the threads' statistics from `first` to `end` into the group's record, or into those of
// all the pairs that share its pixels.
HL_FUNCTION void record_stats(const Work* work, HL_LOCAL real* shared_stats, int first, int end) {
  const real result = reduce_group(shared_stats, first, end - first, kDeficit);
  const int copies = first == kOutputStats ? (int)work->job->bank : 1;
  HL_NO_UNROLL
  for (int k = 0; k < copies && ITEM < end - first; ++k)
    record_at(work, work->group * copies + k)[first + ITEM] = result;
}

// Whether the group has nothing to do.
HL_FUNCTION bool skips_pair(const Work* work, const Pair* pair) {
  return !work->job->makes_spectrum && is_skipped(work, pair->plane);
}

// Multiplies point m by exp(i pi angle m). Each factor is a product of at most five computed roots.
HL_FUNCTION void twiddle(real* re, real* im, int count, real angle) {
  real low_re[4], low_im[4], four_re, four_im, high_re = 1, high_im = 0;
  half_turns(angle, &low_re[1], &low_im[1]);
  half_turns(4 * angle, &four_re, &four_im);
  HL_UNROLL
  for (int m = 2; m < 4; ++m) {
    low_re[m] = low_re[m - 1];
    low_im[m] = low_im[m - 1];
    multiply_complex(&low_re[m], &low_im[m], low_re[1], low_im[1]);
  }
  HL_UNROLL
  for (int m = 1; m < kLargestRadix; ++m) {
    if (m >= count) continue;
    if (m == 4) {
      high_re = four_re;
      high_im = four_im;
    } else if (m == 16) {
      half_turns(16 * angle, &high_re, &high_im);
    } else if (m % 4 == 0) {
      multiply_complex(&high_re, &high_im, four_re, four_im);
    }
    real by_re = m < 4 ? low_re[m % 4] : high_re;
    real by_im = m < 4 ? low_im[m % 4] : high_im;
    if (m > 4 && m % 4 != 0) multiply_complex(&by_re, &by_im, low_re[m % 4], low_im[m % 4]);
    multiply_complex(&re[m], &im[m], by_re, by_im);
  }
}

// One pass of an FFT by decimation in frequency, on `count` points that are evenly spread over a
// block. `phase` is the first point's position as a fraction of the block, from 0 to 1 / count.
HL_FUNCTION void forward_pass(real* re, real* im, int count, real phase) {
  small_transform(re, im, count);
  twiddle(re, im, count, -2 * phase);
}

HL_FUNCTION void inverse_pass(real* re, real* im, int count, real phase) {
  twiddle(re, im, count, 2 * phase);
  small_transform(im, re, count);
}

HL_FUNCTION real2 complex_of(real re, real im) {
  real2 number;
  number.x = re;
  number.y = im;
  return number;
}

// These two load and store RADIX points of the buffer.
HL_FUNCTION void load_points(const HL_GLOBAL real2* from, i64 spacing, real* re, real* im) {
  HL_UNROLL
  for (int m = 0; m < RADIX; ++m) {
    const real2 point = from[m * spacing];
    re[m] = point.x;
    im[m] = point.y;
  }
}

HL_FUNCTION void store_points(const real* re, const real* im, HL_GLOBAL real2* to, i64 spacing) {
  HL_UNROLL
  for (int m = 0; m < RADIX; ++m) to[m * spacing] = complex_of(re[m], im[m]);
}
