// Stage kRepair of fft_blocks.h, for the blocks that need direct sums. Each thread keeps a line of
// kLine outputs in registers. Lines run down columns, or along rows if job->sum.is_signal. The
// block's pixels are staged in pieces of the block's shape, split into the same lines, and a thread
// visits only lines that reach its own and have a pixel to add. A sparse image therefore costs
// little, and on a dense one 2 kLine - 1 loaded weights serve kLine * kLine terms.
#include "backends/gpu/filter/kernels/fft_blocks.h"

enum {
  kLineWords = THREADS / 32,
  // Lines per unit of a plane's budget (kBudgetTerms). Most of a group's threads are idle or
  // waiting, so a term here costs about as much as eight terms of a direct filter.
  kLinesOfAUnit = 32,
  kLinesOfAReport = 8 * kLinesOfAUnit
};

// After the sums in shared memory come a word for each thread, a bit for each line of a piece, a
// count of the lines that have been added, and a flag for when the budget has run out.
HL_FUNCTION HL_LOCAL unsigned* thread_words(const Work* work) {
  return (HL_LOCAL unsigned*)(work->shared + THREADS * kLine);
}
HL_FUNCTION HL_LOCAL unsigned* line_bits(const Work* work) { return thread_words(work) + THREADS; }

// How a block is cut into lines, and the thread's own.
typedef struct Lines {
  bool is_along_row;
  int log_across;
  int row, column;  // counted in lines
} Lines;

HL_FUNCTION Lines lines_of(const SumTiling* tiling) {
  const int log_across = (int)tiling->window - (tiling->is_signal ? 31 - leading_zeros(kLine) : 0);
  const Lines lines = {tiling->is_signal != 0, log_across, ITEM >> log_across,
                       ITEM & ((1 << log_across) - 1)};
  return lines;
}

// Where output m of the thread's line is in the block.
HL_FUNCTION int place_in_block(const Lines* lines, int m) {
  return lines->is_along_row ? ITEM * kLine + m
                             : ((lines->row * kLine + m) << lines->log_across) + lines->column;
}

typedef struct LineSums {
  real total[kLine];
  real partial[kLine];
  int lines;   // how many lines have been added
  int finite;  // how many of them were finite, which is work that a fallback might save
} LineSums;

// Adds line `line` of the piece, which lies `down` and `across` lines from the thread's own.
// Returns whether it had a pixel that is not finite.
HL_FUNCTION bool add_line(const Work* work, const Lines* lines, int line, i64 down, i64 across,
                          LineSums* sums) {
  const FilterShape* shape = &work->job->shape;
  const i64 pitch = weights_pitch(shape->filter_columns);
  const i64 first = (lines->is_along_row ? across : down) * kLine - (kLine - 1);
  const i64 step = lines->is_along_row ? 1 : pitch;
  const int begin = first < 0 ? (int)-first : 0;
  const int end = (int)min(
      (lines->is_along_row ? shape->filter_columns : shape->filter_rows) - first, (i64)(2 * kLine));
  const HL_GLOBAL real* weight = work->weights + kFirstTap + (first + begin) * step +
                                 (lines->is_along_row ? down * pitch : across);
  real weights[2 * kLine - 1];
  HL_UNROLL
  for (int k = 0; k < 2 * kLine - 1; ++k) {
    weights[k] = 0;
    if ((unsigned)(k - begin) < (unsigned)(end - begin)) {
      weights[k] = *weight;
      weight += step;
    }
  }

  const unsigned is_summed = thread_words(work)[line];
  bool has_special = false;
  HL_UNROLL_FOR_GPU
  for (int m = 0; m < kLine; ++m) {
    if ((is_summed >> m & 1) == 0) continue;
    const real pixel = work->shared[m * THREADS + line];
    if (pixel - pixel == 0) {
      HL_UNROLL_FOR_GPU
      for (int k = 0; k < kLine; ++k)
        sums->partial[k] = multiply_add(weights[m - k + kLine - 1], pixel, sums->partial[k]);
    } else {
      has_special = true;
      HL_UNROLL_FOR_GPU
      for (int k = 0; k < kLine; ++k) {
        const real tap = weights[m - k + kLine - 1];
        if (tap != 0) sums->partial[k] = multiply_add(tap, pixel, sums->partial[k]);
      }
    }
  }
  if (++sums->lines % (kPlainTerms / kLine / 2) == 0) {
    HL_UNROLL
    for (int k = 0; k < kLine; ++k) add_compensated(&sums->total[k], &sums->partial[k]);
  }
  sums->finite += has_special ? 0 : 1;
  return has_special;
}

// A bit for each sum that is not NaN.
HL_FUNCTION unsigned numbers_among(const LineSums* sums) {
  unsigned bits = 0;
  HL_UNROLL
  for (int k = 0; k < kLine; ++k) {
    const real sum = sums->total[k] + sums->partial[k];
    bits |= sum == sum ? 1U << k : 0;
  }
  return bits;
}

// The first line from `line` to `last` that has a pixel to add, or else a later one.
HL_FUNCTION int next_line(const HL_LOCAL unsigned* bits, int line, int last) {
  HL_NO_UNROLL
  for (; line <= last; line = (line | 31) + 1) {
    const unsigned rest = bits[line >> 5] >> (line & 31);
    if (rest != 0) return line + lowest_bit(rest);
  }
  return line;
}

// Each thread stages one line of the piece that starts `top` and `left` lines into the window.
HL_FUNCTION void stage_piece(const Work* work, const Block* block, const Lines* lines, i64 top,
                             i64 left, bool of_outliers) {
  const FilterShape* shape = &work->job->shape;
  const i64 y = (top + lines->row) * (lines->is_along_row ? 1 : kLine);
  const i64 x = (left + lines->column) * (lines->is_along_row ? kLine : 1);
  const Span span = {y, x, lines->is_along_row, 0};
  const int used = min((int)kLine, count_within(&span, block->rows + shape->filter_rows - 1,
                                                block->columns + shape->filter_columns - 1));
  HL_LOCAL real* own = work->shared + ITEM;
  stage_line(work, line_of(work, block->image, block->y, block->x, &span), used, own, THREADS,
             false);
  finish_copies();
  unsigned is_summed = 0;
  HL_UNROLL
  for (int m = 0; m < kLine; ++m) {
    const real pixel = m < used ? own[m * THREADS] : 0;
    const bool is_kept = magnitude(pixel) <= block->outlier;
    is_summed |= m < used && (of_outliers ? !is_kept : is_kept && pixel != 0) ? 1U << m : 0;
  }
  thread_words(work)[ITEM] = is_summed;
  if (is_summed != 0) add_local(line_bits(work) + ITEM / 32, 1U << ITEM % 32);
}

// Adds a staged piece to the thread's sums. Returns false once all of them are NaN.
HL_FUNCTION bool add_piece(const Work* work, const Lines* lines, i64 top, i64 left,
                           LineSums* sums) {
  const FilterShape* shape = &work->job->shape;
  // The lines that reach the thread's own, counted in the piece.
  const i64 row = lines->row - top;
  const i64 column = lines->column - left;
  const i64 last_row = row + (lines->is_along_row ? shape->filter_rows - 1
                                                  : (shape->filter_rows + kLine - 2) / kLine);
  const i64 last_column =
      column + (lines->is_along_row ? (shape->filter_columns + kLine - 2) / kLine
                                    : shape->filter_columns - 1);
  if (last_row < 0 || last_column < 0) return true;
  const int rows = (int)min(last_row + 1, (i64)(THREADS >> lines->log_across));
  const int first = (int)max(column, (i64)0);
  const int last = (int)min(last_column, (i64)((1 << lines->log_across) - 1));
  HL_NO_UNROLL
  for (int r = (int)max(row, (i64)0); r < rows; ++r) {
    const int start = r << lines->log_across;
    HL_NO_UNROLL
    for (int line = next_line(line_bits(work), start + first, start + last); line <= start + last;
         line = next_line(line_bits(work), line + 1, start + last)) {
      if (add_line(work, lines, line, r - row, line - start - column, sums) &&
          numbers_among(sums) == 0)
        return false;
    }
  }
  return true;
}

// Charges a piece's work to the plane's budget. Whether that runs out does not depend on timing.
HL_FUNCTION void report_work(const Work* work, const Block* block) {
  HL_LOCAL unsigned* added = line_bits(work) + kLineWords;
  if (ITEM < kLineWords) line_bits(work)[ITEM] = 0;
  if (ITEM == 0 && !work->job->is_fallback && (*added += kLinesOfAUnit) >= kLinesOfAReport) {
    const unsigned units = *added / kLinesOfAUnit;
    HL_GLOBAL unsigned* spent = work->flags + kFirstPlaneFlag + block->plane * kPlaneFlags + kSpent;
    if ((i64)add_global(spent, units) + units > work->job->budget) {
      abandon(work, block->plane);
      added[1] = 1;
    }
    *added = 0;
  }
}

// Adds the terms of the outliers, or else of the other pixels, in threads for which `is_wanted`.
HL_FUNCTION void add_terms(const Work* work, const Block* block, const Lines* lines,
                           bool of_outliers, bool is_wanted, LineSums* sums) {
  const FilterShape* shape = &work->job->shape;
  const i64 rows = block->rows + shape->filter_rows - 1;
  const i64 columns = block->columns + shape->filter_columns - 1;
  const i64 down = lines->is_along_row ? rows : (rows + kLine - 1) / kLine;
  const i64 across = lines->is_along_row ? (columns + kLine - 1) / kLine : columns;
  i64 top = 0, left = 0;
  HL_NO_UNROLL
  while (any_of_group(is_wanted && top < down, work->vote) &&
         line_bits(work)[kLineWords + 1] == 0) {
    stage_piece(work, block, lines, top, left, of_outliers);
    sync_group();
    const int before = sums->finite;
    if (is_wanted) is_wanted = add_piece(work, lines, top, left, sums);
    if (sums->finite > before) add_local(line_bits(work) + kLineWords, sums->finite - before);
    sync_group();
    report_work(work, block);
    left += 1 << lines->log_across;
    if (left >= across) {
      left = 0;
      top += THREADS >> lines->log_across;
    }
  }
}

// A line with an ambiguous output is summed from scratch. Any other only adds its outliers' terms.
HL_FUNCTION void sum_directly(const Work* work, const Block* block, Findings findings,
                              const FlatRule* rule) {
  const Lines lines = lines_of(&work->job->sum);
  thread_words(work)[ITEM] = findings.live | findings.ambiguous << kLine;
  if (ITEM < kLineWords + 2) line_bits(work)[ITEM] = 0;
  sync_group();
  unsigned live = 0, ambiguous = 0;
  HL_UNROLL
  for (int m = 0; m < kLine; ++m) {
    const int place = place_in_block(&lines, m);
    const unsigned word = thread_words(work)[place % THREADS] >> place / THREADS;
    live |= (word & 1) << m;
    ambiguous |= (word >> kLine & 1) << m;
  }
  LineSums sums;
  sums.lines = sums.finite = 0;
  HL_UNROLL
  for (int m = 0; m < kLine; ++m) {
    const bool is_replaced = ambiguous != 0 && (live >> m & 1) != 0;
    sums.total[m] = is_replaced ? 0 : work->shared[place_in_block(&lines, m)];
    sums.partial[m] = 0;
  }
  HL_NO_UNROLL
  for (int pass = 0; pass < 2; ++pass) {
    const bool is_wanted = pass == 0 ? live != 0 && (block->bounds.flags & kHoldsOutliers) != 0
                                     : ambiguous != 0 && numbers_among(&sums) != 0;
    add_terms(work, block, &lines, pass == 0, is_wanted, &sums);
  }
  HL_UNROLL
  for (int m = 0; m < kLine; ++m)
    work->shared[place_in_block(&lines, m)] = sums.total[m] + sums.partial[m];
  // If the FFT saw only zeros, the sum is just the outliers' terms, and so is a direct sum too.
  const bool is_direct = ambiguous != 0 || block->bounds.error == 0;
  FlatRun flat = no_run(lines.is_along_row);
  HL_NO_UNROLL
  for (unsigned rest = is_direct && sums.lines > 0 && rule->zone > 0 ? live : 0; rest != 0;
       rest &= rest - 1) {
    flat.position = lowest_bit(rest);
    const int place = place_in_block(&lines, lowest_bit(rest));
    const int log_width = (int)work->job->sum.window;
    const Footprint footprint =
        footprint_of(work, block->image, block->y + (place >> log_width),
                     block->x + (place & ((1 << log_width) - 1)), work->job->shape.filter_columns);
    work->shared[place] = kept_flat(work, &footprint, &flat, work->shared[place], rule);
  }
  sync_group();
}

HL_FUNCTION void work_on(const Work* work, const Block* block) {
  const FlatRule rule = read_rule(work->weights + kFlatRule);
  const Findings findings = examine(work, block, &rule, true);
  sum_directly(work, block, findings, &rule);
  write_block(work, block, true);
}

#include "backends/gpu/filter/kernels/fft_repair_loop.h"
