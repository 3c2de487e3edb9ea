// Step 3 of formulas/filter/fft_error.h. A group takes one block of a tile's outputs at a time, and
// holds their sums in shared memory, row by row. job->sum says that a tile has `down` x `across`
// blocks, each 2^window wide.
//
// Stage kExamine (fft_examine.h) needs few registers, and finishes most blocks. It flags the rest
// for stage kRepair (fft_repair.h), which starts them again.
#include "backends/gpu/filter/kernels/fft_tiles.h"
#include "backends/gpu/filter/kernels/flat_search.h"

enum { kLine = kRepairLine, kLogThreads = THREADS == 256 ? 8 : 7 };
enum { kTriedTogether = 4, kFewTaps = 64, kLeastBand = 16 };

typedef struct Block {
  const HL_GLOBAL char* image;
  i64 plane;
  i64 filter;
  i64 y, x;            // of its first output, in the plane
  i64 tile_y, tile_x;  // of that output, in the tile
  int rows, columns;
  const HL_GLOBAL unsigned* masks;  // the tile's
  HL_GLOBAL unsigned* flag;
  real outlier;
  ErrorBounds bounds;
  // The thread's outputs. Neighbouring threads have adjacent ones, so accesses coalesce.
  Span span;
  int used;
  Target sums, out;
} Block;

HL_FUNCTION HL_GLOBAL unsigned* flag_of(const Work* work, i64 number, int part) {
  return masks_at(work, number, 2) + part;
}

// Block number `part` of a pair. The blocks of its two tiles alternate.
HL_FUNCTION Block block_at(const Work* work, i64 number, int part) {
  const FilterJob* job = work->job;
  const Plane* out = &job->shape.out;
  const Pair pair = pair_at(work, number);
  const int log_width = (int)job->sum.window;
  const int height = THREADS * kLine >> log_width;
  const int tile = part % 2;
  Block block;
  block.image = image_of(work, &pair, tile);
  block.plane = pair.plane;
  block.filter = pair.filter;
  block.tile_y = (i64)(part / 2 / (int)job->sum.across) * height;
  block.tile_x = (i64)(part / 2 % (int)job->sum.across) << log_width;
  block.y = (tile == 0 ? pair.y[0] : pair.y[1]) + block.tile_y;
  block.x = (tile == 0 ? pair.x[0] : pair.x[1]) + block.tile_x;
  block.rows =
      (int)max(min(min(job->fft.rows - block.tile_y, out->rows - block.y), (i64)height), (i64)0);
  block.columns = (int)max(
      min(min(job->fft.columns - block.tile_x, out->columns - block.x), (i64)1 << log_width),
      (i64)0);
  block.masks = masks_at(work, number, tile);
  block.flag = flag_of(work, number, part);
  block.outlier = thresholds_at(work, pair.plane).outlier;
  block.bounds = read_bounds(record_at(work, number * job->tallies));
  block.span = span_of(log_width, ITEM, kLogThreads);
  block.used = min((int)kLine, count_within(&block.span, block.rows, block.columns));
  block.sums = sums_at(work, &pair, number, tile, block.tile_y, block.tile_x, &block.span);
  block.out = target_at(out_of(work, &pair, tile), out->row_step, out->column_step, block.y,
                        block.x, &block.span);
  return block;
}

HL_FUNCTION real kept(real pixel, const Block* block) {
  return magnitude(pixel) <= block->outlier ? pixel : 0;
}

// The taps that can add to an output. Near a border of zeros there may be very few.
typedef struct Taps {
  int top, bottom, left, right;
} Taps;

HL_FUNCTION bool has_zero_border(const Work* work) {
  return work->job->shape.border == HL_BORDER_CONSTANT && work->constants->cval == 0;
}

HL_FUNCTION Taps taps_of(const Work* work, i64 y, i64 x) {
  const FilterShape* shape = &work->job->shape;
  Taps taps = {0, (int)shape->filter_rows, 0, (int)shape->filter_columns};
  if (!has_zero_border(work)) return taps;
  taps.top = (int)min(max(shape->top - y, (i64)0), shape->filter_rows);
  taps.left = (int)min(max(shape->left - x, (i64)0), shape->filter_columns);
  taps.bottom = (int)max(min(shape->image.rows + shape->top - y, shape->filter_rows), (i64)0);
  taps.right = (int)max(min(shape->image.columns + shape->left - x, shape->filter_columns), (i64)0);
  return taps;
}

enum { kUnproved, kProved, kSummed };

// Keeps at least a quarter of the columns, round column j.
HL_FUNCTION void narrow_to_band(Taps* taps, int j) {
  const int band = ((taps->right - taps->left - 1) / (4 * kLeastBand) + 1) * kLeastBand;
  taps->left = max(min(j - band / 2, taps->right - band), taps->left);
  taps->right = min(taps->left + band, taps->right);
}

HL_FUNCTION int next_within(int place, int step, int first, int end) {
  return place + step < end ? place + step : first;
}

// Tries a few terms of output (y, x), from about tap (i, j) on, to prove that sum|w x| reaches
// `*needed`. If it runs out of terms instead, their sum may replace that. It keeps to a band of
// columns, which has the largest weights of a peaked filter. There it follows diagonals, so that a
// dark row or column of the image does not hold it up.
HL_FUNCTION int try_terms(const Work* work, const Block* block, i64 y, i64 x, int i, int j,
                          HL_LOCAL real* needed) {
  const FilterShape* shape = &work->job->shape;
  Taps taps = taps_of(work, y, x);
  const int all = (taps.bottom - taps.top) * (taps.right - taps.left);
  const bool are_few = all <= kFewTaps && *needed < (real)INFINITY;
  i = max(min(i, taps.bottom - 1), taps.top);
  j = max(min(j, taps.right - 1), taps.left);
  if (!are_few) narrow_to_band(&taps, j);
  j -= (j - taps.left) % kTriedTogether;
  const int most = (taps.bottom - taps.top) * (taps.right - taps.left);
  const int first_column = j;
  int first_row = i;  // of the diagonal
  real found = 0, sum = 0, gain = 0;
  HL_NO_UNROLL
  for (int tried = 0; tried < most;) {
    const HL_GLOBAL real* weights =
        work->weights + kFirstTap + i * weights_pitch(shape->filter_columns) + j;
    const Line line =
        line_at(shape, block->image, y + i - shape->top, x + j - shape->left, true, 1);
    const int count = min((int)kTriedTogether, taps.right - j);
    if (!are_few && shape->image.dtype == REAL_DTYPE && count == kTriedTogether &&
        is_inside(&line, kTriedTogether)) {
      HL_UNROLL
      for (int k = 0; k < kTriedTogether; ++k) {
        const real pixel = *(const HL_GLOBAL real*)(line.origin + (line.start + k) * line.step);
        found += magnitude(weights[k] * kept(pixel, block));
      }
    } else {
      HL_NO_UNROLL
      for (int k = 0; k < count && found < *needed; ++k) {
        const real pixel =
            kept(pixel_at(work, block->image, y + i - shape->top, line.start + k), block);
        found += magnitude(weights[k] * pixel);
        sum = multiply_add(weights[k], pixel, sum);
        gain += magnitude(weights[k]);
      }
    }
    tried += count;
    if (found >= *needed) return kProved;
    if (!are_few && found < *needed * pace_after(tried, all)) return kUnproved;
    j = next_within(j, kTriedTogether, taps.left, taps.right);
    i = next_within(j == first_column ? first_row : i, 1, taps.top, taps.bottom);
    if (j == first_column) first_row = i;
  }
  // With half of the weight on zeros, the sum is neither flat nor near the end of its range.
  if (!are_few || 2 * gain > work->weights[kGain]) return kUnproved;
  *needed = sum;
  return kSummed;
}

// A bit for each of a thread's outputs.
typedef struct Findings {
  unsigned changed;
  unsigned live;  // it is not known to be NaN
  unsigned ambiguous;
} Findings;

// Corrects the thread's sums and leaves them in shared memory. Unless `is_final`, it stops trying
// terms at the first output that stays ambiguous, since the block will be repaired anyway.
HL_FUNCTION Findings examine(const Work* work, const Block* block, const FlatRule* rule,
                             bool is_final) {
  const ErrorBounds* bounds = &block->bounds;
  const Span* span = &block->span;
  const int used = block->used;
  HL_LOCAL real* own = work->shared + ITEM;
  const i64 i = quotient(rule->anchor, work->job->shape.filter_columns);
  const i64 j = rule->anchor - i * work->job->shape.filter_columns;
  // An output whose anchor is NaN needs no direct sum.
  const bool seeks_nan =
      is_final && (bounds->flags & kHoldsOutliers) != 0 && work->weights[kLargest] > 0;
  const bool corrects = (bounds->flags & kMayNeedRule) != 0;
  const bool reads_anchors = corrects || seeks_nan;
  const real scale = 1 / work->weights[kRestore];
  real values[kLine];
  const HL_GLOBAL char* from = block->sums.first;
  HL_UNROLL
  for (int k = 0; k < kLine; ++k, from += block->sums.step) {
    values[k] = k >= used               ? 0
                : sums_are_narrow(work) ? (real) * (const HL_GLOBAL float*)from
                                        : *(const HL_GLOBAL real*)from;
  }
  if (reads_anchors) {
    stage_line(work, line_of(work, block->image, block->y + i, block->x + j, span), used, own,
               THREADS, false);
    finish_copies();
  }

  Findings findings = {0, 0, 0};
  HL_UNROLL
  for (int k = 0; k < kLine; ++k) {
    const real anchor = reads_anchors && k < used ? own[k * THREADS] : 0;
    const real sum = values[k] * scale;
    real value = corrects ? corrected(sum, kept(anchor, block), bounds, rule) : sum;
    if (bounds->unit > 0) value = rounded(sum, value, bounds);
    const real needed = still_needed(sum, value, bounds, work->constants->tolerance);
    const bool is_live = k < used && (anchor == anchor || !seeks_nan);
    values[k] = !is_live ? (real)NAN : is_zero(sum, bounds) ? 0 : value;
    if (is_live && values[k] != sum) findings.changed |= 1U << k;
    if (is_live) findings.live |= 1U << k;
    if (is_live && needed > 0) findings.ambiguous |= 1U << k;
    own[k * THREADS] = needed;
  }
  // A tile may seem dark only because of its border, which the terms leave out.
  const bool skips_terms = (bounds->flags & kSkipsTerms) != 0 && !has_zero_border(work);
  unsigned summed = 0;
  HL_NO_UNROLL
  for (unsigned rest = skips_terms ? 0 : findings.ambiguous; rest != 0; rest &= rest - 1) {
    const int k = lowest_bit(rest);
    const int along = k << span->log_stride;
    const int outcome =
        try_terms(work, block, block->y + span->row + (span->is_along_row ? 0 : along),
                  block->x + span->column + (span->is_along_row ? along : 0), (int)i, (int)j,
                  own + k * THREADS);
    if (outcome == kUnproved && !is_final) break;
    if (outcome != kUnproved) findings.ambiguous &= ~(1U << k);
    if (outcome == kSummed) summed |= 1U << k;
  }
  findings.changed |= summed;
  HL_UNROLL
  for (int k = 0; k < kLine; ++k) {
    if ((summed >> k & 1) == 0) own[k * THREADS] = values[k];
  }
  return findings;
}

HL_FUNCTION void write_block(const Work* work, const Block* block, bool is_wanted) {
  write_line(work, block->out.first, block->out.step, is_wanted ? block->used : 0,
             work->shared + ITEM, THREADS, work->weights[kRestore]);
}
