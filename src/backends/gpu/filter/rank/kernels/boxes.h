// The minimum of a box. A group makes ROWS rows of outputs, in a window in shared memory:
//
// 1. Each thread takes the minima down some columns, straight from the image, into the window.
// 2. Each thread takes those along the window's rows, for a chunk of outputs at a time.
// 3. Each thread stores some columns.
//
// A thread's neighbouring boxes share their middle, and each adds a suffix of the pixels before it
// and a prefix of those after it (van Herk). So a long box costs little more than its loads.
#include "backends/gpu/filter/rank/kernels/chunks.h"

// Where a thread's keys come from: a line of the image in step 1, and a row of the window in
// step 2.
typedef struct Source {
  bool is_image;
  Line line;
  const HL_LOCAL real* row;
} Source;

HL_FUNCTION void read_chunk(const RankJob* job, const Source* source, int first, int count,
                            real* keys) {
  if (source->is_image) {
    load_chunk(job, source->line, first, count, keys);
    return;
  }
  HL_UNROLL
  for (int k = 0; k < kChunk; ++k) keys[k] = k < count ? source->row[first + k] : 0;
}

HL_FUNCTION void least_of_long(const RankJob* job, const Source* source, int taps, int outputs,
                               real* least) {
  HL_UNROLL
  for (int first = 0; first < outputs; first += kChunk)
    read_chunk(job, source, first, kChunk, least + first);
  HL_UNROLL
  for (int k = outputs - 2; k >= 0; --k) least[k] = min(least[k], least[k + 1]);
  real shared = highest_key(), keys[kChunk];
  // The last chunk of the middle may overlap the one before, or be all of it.
  HL_NO_UNROLL
  for (int first = outputs; first < taps; first += kChunk) {
    const int count = min(taps - outputs, (int)kChunk);
    read_chunk(job, source, min(first, taps - count), count, keys);
    HL_UNROLL
    for (int k = 0; k < kChunk; ++k) shared = k < count ? min(shared, keys[k]) : shared;
  }
  HL_UNROLL
  for (int first = 0; first < outputs; first += kChunk) {
    read_chunk(job, source, taps + first, first + kChunk < outputs ? kChunk : kChunk - 1, keys);
    HL_UNROLL
    for (int k = 0; k < kChunk; ++k) {
      least[first + k] = min(least[first + k], shared);
      shared = min(shared, keys[k]);
    }
  }
}

// Makes each key the minimum of a run that is `more` longer. Up to `needed` of them matter.
HL_FUNCTION void lengthen(real* keys, int more, int needed) {
  HL_UNROLL
  for (int k = 0; k < needed; ++k) keys[k] = min(keys[k], keys[k + more]);
}

// For fewer taps than a chunk: the runs double, and then grow by each bit of what is left.
HL_FUNCTION void least_of_short(const RankJob* job, const Source* source, int taps, int outputs,
                                real* least) {
  real keys[ROWS + kChunk];
  HL_UNROLL
  for (int first = 0; first <= outputs; first += kChunk)
    read_chunk(job, source, first, first < outputs ? kChunk : taps - 1, keys + first);
  if (taps >= 2) lengthen(keys, 1, outputs + 13);
  if (taps >= 4) lengthen(keys, 2, outputs + 11);
  if (taps >= 8) lengthen(keys, 4, outputs + 7);
  if (taps >= 8 && (taps & 4) != 0) lengthen(keys, 4, outputs + 3);
  if (taps >= 4 && (taps & 2) != 0) lengthen(keys, 2, outputs + 1);
  if (taps >= 2 && (taps & 1) != 0) lengthen(keys, 1, outputs);
  HL_UNROLL
  for (int k = 0; k < outputs; ++k) least[k] = keys[k];
}

// `outputs` is a constant. The launcher sees to it that `taps` is no fewer, or less than a chunk.
HL_FUNCTION void least_of(const RankJob* job, const Source* source, int taps, int outputs,
                          real* least) {
  if (taps < kChunk) {
    least_of_short(job, source, taps, outputs, least);
  } else {
    least_of_long(job, source, taps, outputs, least);
  }
}

HL_FUNCTION void fill_window(const Work* work, const Tile* tile, i64 stretch, int width) {
  const RankJob* job = work->job;
  const FilterShape* shape = &job->shape;
  HL_NO_UNROLL
  for (int position = ITEM; position < width; position += THREADS) {
    const Source source = {
        true,
        line_at(shape, tile->image, tile->y - shape->top, tile->x + position - shape->left,
                job->is_signal != 0, job->is_signal ? stretch : 1),
        0};
    real least[ROWS];
    least_of(job, &source, (int)shape->filter_rows, ROWS, least);
    HL_UNROLL
    for (int k = 0; k < ROWS; ++k) work->shared[k * (int)job->pitch + position] = least[k];
  }
}

// A chunk of outputs replaces its pixels, which only the chunks before it read.
HL_FUNCTION void filter_rows(const Work* work, int columns) {
  const int taps = (int)work->job->shape.filter_columns;
  HL_LOCAL real* row = work->shared + ITEM % ROWS * (int)work->job->pitch;
  int done = 0;
  sync_group();
  HL_NO_UNROLL
  do {
    const int first = done + ITEM / ROWS * kChunk;
    const bool has_outputs = taps > 1 && first < columns;
    const Source source = {false, {0, 0, 0, 0, 0}, row + first};
    real least[kChunk];
    if (has_outputs) least_of(work->job, &source, taps, kChunk, least);
    sync_group();
    if (has_outputs) {
      HL_UNROLL
      for (int k = 0; k < kChunk; ++k) row[first + k] = least[k];
    }
    done += THREADS / ROWS * kChunk;
  } while (done < columns);
  sync_group();
}

HL_FUNCTION void run(const Work* work) {
  const RankJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const Tile tile = tile_at(work, work->group);
  const i64 stretch = job->is_signal ? job->columns / ROWS : job->columns;
  const i64 left = shape->out.columns - tile.x;
  const int columns = (int)min(stretch, left);
  fill_window(work, &tile, stretch, columns + (int)shape->filter_columns - 1);
  filter_rows(work, columns);
  HL_NO_UNROLL
  for (int position = ITEM; position < columns; position += THREADS) {
    real keys[ROWS];
    HL_UNROLL
    for (int k = 0; k < ROWS; ++k) keys[k] = work->shared[k * (int)job->pitch + position];
    const i64 count =
        job->is_signal ? quotient(left - position - 1, stretch) + 1 : shape->out.rows - tile.y;
    store_keys(job, keys, output_at(shape, &tile, 0, tile.y, tile.x + position),
               job->is_signal ? stretch * shape->out.column_step : shape->out.row_step,
               (int)min(count, (i64)ROWS));
  }
  HL_END_OF_GROUP
}
