// The epilogues of cdist.h. Each thread holds ROWS x 4 distances, 16 rows and 16 columns apart.
//
// For knn, each row has a bound in shared memory: the farthest of its k nearest so far. The few
// values that beat it join the row's queue in scratch memory. When any queue grows long, one thread
// per row drains its queue into the row's sorted list and tightens the bound. The bounds fall
// quickly, so that happens only about ten times in a stripe of any length. For that to hold on
// sorted data too, a tile's columns are spread over the whole stripe, and the tiles come in a
// scrambled order.

#define TILE_ROWS (kTileSide * ROWS)
#define LONGEST_LIST (kFusedBytes / (int)sizeof(real))

typedef struct Stripe {
  i64 number;  // among the stripes with the same rows of x
  i64 first_row;
  i64 first_column;
  int rows;
  int iterations;
  int entry;   // of the batch
  int spread;  // from one column of a tile to the next
  HL_LOCAL real* bounds;
  HL_LOCAL int* queued;  // each row's queue length, and then the last tile that made a queue long
} Stripe;

// The column of each row's bound, which decides ties.
HL_FUNCTION HL_LOCAL int* bound_columns(const Stripe* stripe) {
  return stripe->queued + TILE_ROWS + 1;
}

HL_FUNCTION const HL_GLOBAL char* row_of_y(const Operands* at, const Stripe* stripe, i64 row) {
  return at->y + (stripe->entry * at->job->shape.y_entry_step + row * at->job->shape.y_step);
}

// Threads that read the same row are 1 or 2 apart, which lets shared memory serve both at once.
HL_FUNCTION int row_of(int r) { return r * kTileSide + (ITEM >> 5) * 2 + (ITEM & 1); }
HL_FUNCTION int column_of(int c) { return c * kTileSide + (ITEM >> 1 & (kTileSide - 1)); }

// One output row's part of a tile. Only the tile's columns from `first` to `end` are stored.
typedef struct OutputRun {
  HL_GLOBAL char* start;
  int first;
  int end;
} OutputRun;

HL_FUNCTION OutputRun output_run(const Operands* at, const Stripe* stripe, bool is_float32, i64 row,
                                 i64 column) {
  const CdistShape* shape = &at->job->shape;
  const bool is_triangle = at->job->kind == kToTriangle;
  const i64 size = is_float32 ? 4 : 8;
  const i64 before = stripe->entry * shape->x_rows;
  const i64 start =
      is_triangle
          ? (before * (shape->y_rows - 1) / 2 + condensed_start(row - before, shape->y_rows)) * size
          : row * shape->out_step;
  const OutputRun run = {at->out + start + column * size,
                         is_triangle ? (int)(row - before + 1 - column) : 0,
                         (int)smaller(shape->y_rows - column, kTileColumns)};
  return run;
}

HL_FUNCTION void store_row(const Operands* at, const Stripe* stripe, bool is_float32, Four values,
                           i64 row, i64 column) {
  const OutputRun run = output_run(at, stripe, is_float32, row, column);
  HL_GLOBAL char* own = run.start + (i64)column_of(0) * (is_float32 ? 4 : 8);
  HL_UNROLL
  for (int c = 0; c < kFour; ++c) {
    const real distance = distance_from(LANE(values, c), IS_SQUARED, (int)at->job->metric);
    if (column_of(c) >= run.first && column_of(c) < run.end)
      store_distance(is_float32, own, c * kTileSide, distance);
  }
}

HL_FUNCTION i64 queue_place(const Operands* at, int slot, int row) {
  return (at->group * kQueueSlots + slot) * TILE_ROWS + row;
}

HL_FUNCTION void enqueue(const Operands* at, const Stripe* stripe, real value, int row, int column,
                         int tile) {
  const int slot = take_slot(&stripe->queued[row]);
  at->spare[queue_place(at, slot, row)] = value;
  ((HL_GLOBAL int*)at->spare_indices)[queue_place(at, slot, row)] = column;
  if (slot == kQueueSlack) stripe->queued[TILE_ROWS] = tile;
}

// Queues the values that beat the row's bound, which starts as NaN in the last column.
// `skipped` has a bit for each value that must be repaired first.
HL_FUNCTION void offer_row(const Operands* at, const Stripe* stripe, Four values, int skipped,
                           int row, int tile, int start) {
  const real bound = stripe->bounds[row];
  int passed = 0;
  HL_UNROLL
  for (int c = 0; c < kFour; ++c) passed |= !(LANE(values, c) > bound);
  if (!passed) return;
  const int first = start + column_of(0) * stripe->spread;
  const int step = kTileSide * stripe->spread;
  const int bound_column = bound_columns(stripe)[row];
  const int end = (int)smaller(at->job->shape.y_rows - stripe->first_column, INT_MAX);
  int wanted = 0;
  HL_UNROLL
  for (int c = 0; c < kFour; ++c) {
    wanted |= (precedes(LANE(values, c), first + c * step, bound, bound_column) &
               (first + c * step < end))
              << c;
  }
  wanted &= ~skipped;
  HL_NO_UNROLL
  while (wanted != 0) {
    const int c = 31 - leading_zeros(wanted);
    wanted ^= 1 << c;
    const real value = c < 2 ? (c == 0 ? LANE(values, 0) : LANE(values, 1))
                             : (c == 2 ? LANE(values, 2) : LANE(values, 3));
    enqueue(at, stripe, value, row, first + c * step, tile);
  }
}

typedef struct Entry {
  Whole bits;  // from ordered_bits
  int column;
} Entry;

HL_FUNCTION Entry entry_of(real distance, int column) {
  const Entry entry = {ordered_bits(distance), column};
  return entry;
}

// This has no variable index, so that the list stays in registers.
HL_FUNCTION void insert(Entry* list, Entry entry, int k) {
  HL_UNROLL_FOR_GPU
  for (int place = 0; place < LONGEST_LIST; ++place) {
    if ((place == 1 || place % kFour == 0) && place >= k) break;
    const Entry other = list[place];
    const bool is_before =
        (entry.bits < other.bits) | ((entry.bits == other.bits) & (entry.column < other.column));
    list[place].bits = is_before ? entry.bits : other.bits;
    list[place].column = is_before ? entry.column : other.column;
    entry.bits = is_before ? other.bits : entry.bits;
    entry.column = is_before ? other.column : entry.column;
  }
}

HL_FUNCTION void drain_queue(const Operands* at, const Stripe* stripe, int row, int tile) {
  const DistanceJob* job = at->job;
  const i64 start =
      ((stripe->first_row + row) * job->lists.count + stripe->number) * job->lists.pitch;
  HL_GLOBAL real* distances = (HL_GLOBAL real*)at->out + start;
  HL_GLOBAL i64* indices = at->indices + start;
  const HL_GLOBAL real* values = at->spare + queue_place(at, 0, row);
  const HL_GLOBAL int* columns = (HL_GLOBAL int*)at->spare_indices + queue_place(at, 0, row);
  const int k = (int)job->k;
  Entry list[LONGEST_LIST];
  HL_UNROLL_FOR_GPU
  for (int place = 0; place < LONGEST_LIST; ++place) {
    const bool is_held = tile > 0 && place < k;
    list[place].bits = ordered_bits(is_held ? distances[place] : (real)NAN);
    list[place].column = is_held ? (int)(indices[place] - stripe->first_column) : INT_MAX;
  }
  HL_NO_UNROLL
  for (int left = stripe->queued[row]; left > 0; left -= kFour) {
    // Four loads share one wait.
    real loaded[kFour];
    int places[kFour];
    HL_UNROLL
    for (int j = 0; j < kFour; ++j) {
      loaded[j] = values[max(left - 1 - j, 0) * TILE_ROWS];
      places[j] = columns[max(left - 1 - j, 0) * TILE_ROWS];
    }
    HL_NO_UNROLL
    for (int turn = min(left, (int)kFour); turn > 0; --turn) {
      insert(list, entry_of(distance_from(loaded[0], IS_SQUARED, (int)job->metric), places[0]), k);
      HL_UNROLL
      for (int j = 1; j < kFour; ++j) {
        loaded[j - 1] = loaded[j];
        places[j - 1] = places[j];
      }
    }
  }
  real last = 0;
  int last_column = 0;
  HL_UNROLL_FOR_GPU
  for (int place = 0; place < LONGEST_LIST; ++place) {
    if (place < k) {
      distances[place] = last = from_ordered(list[place].bits);
      last_column = list[place].column;
      indices[place] = stripe->first_column + last_column;
    }
  }
  stripe->bounds[row] = bound_for(last, IS_SQUARED, (int)job->metric);
  bound_columns(stripe)[row] = last_column;
  stripe->queued[row] = 0;
}

// The first tile's barrier orders this before any offer. Rows past the end get a bound of -inf.
HL_FUNCTION void start_stripe(const Stripe* stripe) {
  if (ITEM < TILE_ROWS) stripe->bounds[ITEM] = (real)(ITEM < stripe->rows ? NAN : -INFINITY);
  if (ITEM < TILE_ROWS) bound_columns(stripe)[ITEM] = ITEM < stripe->rows ? INT_MAX : -1;
  if (ITEM <= TILE_ROWS) stripe->queued[ITEM] = 0;
}

#ifdef HL_USER_FORMULA
// Cells past the end of a tile take the last rows' scalars.
HL_FUNCTION real finish_cell(const Operands* at, const Stripe* stripe, const real* sums, int row,
                             int column) {
  const CdistShape* shape = &at->job->shape;
  const HL_GLOBAL char* x =
      at->x + (stripe->first_row + min(row, stripe->rows - 1)) * shape->x_step;
  const HL_GLOBAL char* y =
      row_of_y(at, stripe, smaller(stripe->first_column + column, shape->y_rows - 1));
  return user_finish(sums, (const HL_GLOBAL real*)x + shape->features,
                     (const HL_GLOBAL real*)y + shape->features, parameter_of(at));
}

#define failed_checks(at, stripe, values, zero, start) 0U
#define repair_cells(at, stripe, failed, tile, start)
#else
#define finish_cell(at, stripe, sums, row, column) \
  FORMULA_FINISH(sums, (int)(at)->job->metric, (at)->parameter)
#include "backends/gpu/distance/kernels/checks.h"
#endif

HL_FUNCTION void end_tile(const Operands* at, const Stripe* stripe, const real* sums, int tile,
                          int start) {
  // Without this, compilers would hold every row's addresses in registers between tiles.
  const int zero = opaque_zero(tile);
  Four values[ROWS];
  HL_UNROLL_FOR_GPU
  for (int cell = 0; cell < ROWS * kFour; ++cell) {
    LANE(values[cell / kFour], cell % kFour) =
        finish_cell(at, stripe, &sums[cell * SUMS], row_of(cell / kFour) + zero,
                    start + column_of(cell % kFour) * stripe->spread);
  }
  const unsigned failed = failed_checks(at, stripe, values, zero, start);
  if (selects(at->job)) {
    HL_UNROLL_FOR_GPU
    for (int r = 0; r < ROWS; ++r)
      offer_row(at, stripe, values[r], (int)(failed >> r * kFour & 15), row_of(r) + zero, tile,
                start);
  } else {
    const bool is_float32 = REAL_DTYPE == HL_F32 || (!READS_BITS && stores_float32(at->job));
    HL_UNROLL_FOR_GPU
    for (int r = 0; r < ROWS; ++r) {
      const int row = row_of(r) + zero;
      if (row >= stripe->rows) continue;
      store_row(at, stripe, is_float32, values[r], stripe->first_row + row,
                stripe->first_column + start);
    }
  }
  repair_cells(at, stripe, failed, tile, start);
  sync_with_global();
  if (selects(at->job) && ITEM < stripe->rows &&
      (stripe->queued[TILE_ROWS] == tile || tile + 1 == stripe->iterations)) {
    drain_queue(at, stripe, ITEM + zero, tile);
  }
}
