// Stage kExamine of fft_blocks.h. The FFT's masks say where a block's outliers are. If they are
// few, the group lists them in shared memory, and each thread adds their terms to its own outputs.
#include "backends/gpu/filter/kernels/fft_blocks.h"

typedef struct List {
  HL_LOCAL real* pixels;
  HL_LOCAL int* rows;  // in the block's window
  HL_LOCAL int* columns;
  HL_LOCAL int* places;  // row * columns + column, in the order in which they were found
  HL_LOCAL unsigned* count;
} List;

HL_FUNCTION List list_of(const Work* work) {
  HL_LOCAL real* pixels = work->shared + THREADS * kLine;
  HL_LOCAL int* rows = (HL_LOCAL int*)(pixels + kMostListed);
  const List list = {pixels, rows, rows + kMostListed, rows + 2 * kMostListed,
                     (HL_LOCAL unsigned*)(rows + 3 * kMostListed)};
  return list;
}

// Finds the outliers in a window of `rows` x `columns`, but stops soon after the list is full.
HL_FUNCTION void find_outliers(const Work* work, const Block* block, const List* list, int rows,
                               int columns) {
  const int log_pitch = (int)work->job->fft.log_pitch;
  const int log_masks = (int)work->job->log_masks;
  const i64 words = (i64)1 << log_masks;
  // This many rows and columns at the window's corner visit each of its mask words exactly once.
  const int down = (int)min((i64)rows, max(words >> log_pitch, (i64)1));
  const int across = (int)min((i64)columns, words);
  const int log_across = 32 - leading_zeros(across - 1);
  HL_NO_UNROLL
  for (int index = ITEM; index < down << log_across; index += THREADS) {
    const int column = index & ((1 << log_across) - 1);
    const i64 word =
        (((block->tile_y + (index >> log_across)) << log_pitch) + block->tile_x + column) &
        (words - 1);
    HL_NO_UNROLL
    for (unsigned rest = column < across ? block->masks[word] : 0; rest != 0; rest &= rest - 1) {
      const i64 point = word + ((i64)lowest_bit(rest) << log_masks);
      const i64 y = (point >> log_pitch) - block->tile_y;
      const i64 x = (point & (((i64)1 << log_pitch) - 1)) - block->tile_x;
      if (y < 0 || y >= rows || x < 0 || x >= columns) continue;
      const unsigned slot = add_local(list->count, 1U);
      if (slot >= kMostListed) return;
      list->places[slot] = (int)y * columns + (int)x;
    }
  }
}

// Sorts the outliers by place, so that their order does not depend on timing, and loads them.
HL_FUNCTION void sort_outliers(const Work* work, const Block* block, const List* list, int count,
                               int columns) {
  const FilterShape* shape = &work->job->shape;
  const int place = list->places[ITEM];
  int rank = 0;
  for (int other = 0; other < count; ++other) rank += list->places[other] < place ? 1 : 0;
  list->rows[rank] = place / columns;
  list->columns[rank] = place % columns;
  list->pixels[rank] = pixel_at(work, block->image, block->y + place / columns - shape->top,
                                block->x + place % columns - shape->left);
}

HL_FUNCTION void add_outliers(const Work* work, const Block* block, const List* list, int count,
                              const FlatRule* rule, Findings* findings) {
  const FilterShape* shape = &work->job->shape;
  const bool is_along_row = block->span.is_along_row;
  const int pitch = (int)weights_pitch(shape->filter_columns);
  const unsigned length = (unsigned)(is_along_row ? shape->filter_columns : shape->filter_rows);
  const unsigned width = (unsigned)(is_along_row ? shape->filter_rows : shape->filter_columns);
  const int stride = 1 << block->span.log_stride;
  const int step = is_along_row ? stride : stride * pitch;
  const HL_GLOBAL real* weights = work->weights + kFirstTap;
  Range range = {block->bounds.low, block->bounds.high};
  real sums[kLine];
  HL_UNROLL
  for (int k = 0; k < kLine; ++k) sums[k] = 0;
  HL_NO_UNROLL
  for (int entry = 0; entry < count; ++entry) {
    const int i = list->rows[entry] - (int)block->span.row;
    const int j = list->columns[entry] - (int)block->span.column;
    int along = is_along_row ? j : i;
    if ((unsigned)(is_along_row ? i : j) >= width || along < 0) continue;
    const real pixel = list->pixels[entry];
    range = widened(range, pixel);
    const HL_GLOBAL real* tap = weights + (i * pitch + j);
    real taps[kLine];
    HL_UNROLL
    for (int k = 0; k < kLine; ++k, along -= stride, tap -= step)
      taps[k] = (unsigned)along < length ? *tap : 0;
    HL_UNROLL
    for (int k = 0; k < kLine; ++k) {
      if (taps[k] != 0) sums[k] = multiply_add(taps[k], pixel, sums[k]);
    }
  }
  HL_LOCAL real* own = work->shared + ITEM;
  HL_UNROLL
  for (int k = 0; k < kLine; ++k) {
    if (sums[k] == 0) continue;
    const real sum = own[k * THREADS] + sums[k];
    own[k * THREADS] = rule->level > 0 ? bounded(sum, range, rule->level) : sum;
    findings->changed |= 1U << k;
    if (sums[k] != sums[k]) findings->ambiguous &= ~(1U << k);
  }
}

HL_FUNCTION void work_on(const Work* work, const Block* block) {
  const FilterShape* shape = &work->job->shape;
  const List list = list_of(work);
  const i64 rows = block->rows + shape->filter_rows - 1;
  const i64 columns = block->columns + shape->filter_columns - 1;
  const bool has_outliers = (block->bounds.flags & kHoldsOutliers) != 0 && block->rows > 0;
  const bool is_too_large = (rows + THREADS * kLine) * columns >= 1 << 30;
  if (ITEM == 0) *list.count = has_outliers && is_too_large ? kMostListed + 1 : 0;
  sync_group();
  if (has_outliers && !is_too_large) find_outliers(work, block, &list, (int)rows, (int)columns);
  sync_group();
  // Outliers that are numerous enough to fill a footprint might be flat, so they go to kRepair.
  const int count = (int)*list.count;
  const bool is_listed =
      count == 0 || (count <= kMostListed && (real)count < work->weights[kNonZeros]);
  if (is_listed && ITEM < count) sort_outliers(work, block, &list, count, (int)columns);
  const FlatRule rule = read_rule(work->weights + kFlatRule);
  Findings findings = {0, 0, 1};
  if (is_listed) findings = examine(work, block, &rule, false);
  sync_group();
  if (is_listed && count > 0) add_outliers(work, block, &list, count, &rule, &findings);
  const bool needs_repair = any_of_group(findings.ambiguous != 0, work->vote);
  if (ITEM == 0) {
    *block->flag = needs_repair ? 1 : 0;
    if (needs_repair) work->flags[kAnyRepair] = 1;
  }
  write_block(work, block, !needs_repair && (work->sums || findings.changed != 0));
}

#include "backends/gpu/filter/kernels/fft_repair_loop.h"
