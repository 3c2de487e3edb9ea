// The minimum of any footprint, as that of its runs down the columns. Each thread loads one column
// of a window in shared memory, and makes one column of ROWS outputs. In each further phase the
// window's keys become the minima of runs that are twice as long, and the outputs take those that
// they need. A large footprint goes through the window in pieces. The table lists the phases.
#include "backends/gpu/filter/rank/kernels/chunks.h"

HL_FUNCTION void load_column(const Work* work, const Tile* tile, const HL_GLOBAL int* phase) {
  const FilterShape* shape = &work->job->shape;
  const HL_GLOBAL char* layer =
      layer_at(shape, tile->image, tile->z + phase[kPhaseLayer] - shape->depth.before);
  Line line = line_at(shape, layer, tile->y + phase[kPhaseTop] - shape->top,
                      tile->x + ITEM + phase[kPhaseLeft] - shape->left, false, 1);
  if (!layer) line.origin = 0;
  const int rows = phase[kPhaseRows];
  HL_NO_UNROLL
  for (int first = 0; first < rows; first += kChunk) {
    real keys[kChunk];
    load_chunk(work->job, line, first, min(rows - first, (int)kChunk), keys);
    HL_UNROLL
    for (int k = 0; k < kChunk; ++k) {
      if (first + k < rows) work->shared[(first + k) * THREADS + ITEM] = keys[k];
    }
  }
}

// Keys are loaded a few at a time, since the compiler must assume that each store changes the next.
HL_FUNCTION void join_runs(HL_LOCAL real* column, int apart, int rows) {
  enum { kTogether = 8 };
  HL_NO_UNROLL
  for (; rows > 0; rows -= kTogether, column += kTogether * THREADS) {
    real keys[kTogether];
    HL_UNROLL
    for (int k = 0; k < kTogether; ++k)
      keys[k] = k < rows ? min(column[k * THREADS], column[(k + apart) * THREADS]) : 0;
    HL_UNROLL
    for (int k = 0; k < kTogether; ++k) {
      if (k < rows) column[k * THREADS] = keys[k];
    }
  }
}

HL_FUNCTION void run(const Work* work) {
  const RankJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const Tile tile = tile_at(work, work->group);
  const int columns = (int)min(job->columns, shape->out.columns - tile.x);
  const bool loads = ITEM < columns + shape->filter_columns - 1;
  real least[ROWS];
  HL_UNROLL
  for (int k = 0; k < ROWS; ++k) least[k] = highest_key();
  const HL_GLOBAL int* phase = work->table;
  int phases = (int)job->phases;
  HL_NO_UNROLL
  do {
    if (loads && phase[kPhaseHalf] == 0) {
      load_column(work, &tile, phase);
    } else if (loads) {
      join_runs(work->shared + ITEM, phase[kPhaseHalf], phase[kPhaseRows]);
    }
    sync_group();
    const int takes = phase[kPhaseTakes];
    HL_NO_UNROLL
    for (int take = 0; take < takes && ITEM < columns; ++take) {
      const HL_LOCAL real* keys = work->shared + ITEM + phase[kPhaseFields + take];
      HL_UNROLL
      for (int k = 0; k < ROWS; ++k) least[k] = min(least[k], keys[k * THREADS]);
    }
    sync_group();
    phase += kPhaseFields + takes;
  } while (--phases > 0);
  store_keys(job, least, output_at(shape, &tile, tile.z, tile.y, tile.x + ITEM),
             shape->out.row_step,
             ITEM < columns ? (int)min(shape->out.rows - tile.y, (i64)ROWS) : 0);
  HL_END_OF_GROUP
}
