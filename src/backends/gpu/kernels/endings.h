// What becomes of a tile of distances. A thread has ROWS x 4 of them, 16 rows and 16 columns apart.
//
// For knn, each row has a bound in shared memory: the last of its k nearest so far. The few values
// that pass it join the row's queue, in scratch memory. When one queue grows long, a thread for
// each row moves that row's queue into its sorted list and tightens the bound. The bounds fall
// quickly, so that happens about ten times in a stripe of any length.

#define TILE_ROWS (kTileSide * ROWS)
#define LONGEST_LIST (kFusedBytes / (int)sizeof(real))

typedef struct Stripe {
  i64 number;  // among those of its rows
  i64 first_row;
  i64 first_column;
  int rows;
  int turns;
  HL_LOCAL real* bounds;
  HL_LOCAL int* queued;  // for each row; and then the last turn that left a queue long
} Stripe;

// 0, though no compiler can tell.
HL_FUNCTION int hidden_zero(int turn) { return turn >> 30; }

// Threads that read one line are 1 or 2 apart, which lets shared memory serve both at once.
HL_FUNCTION int row_of(int r) { return r * kTileSide + (ITEM >> 5) * 2 + (ITEM & 1); }
HL_FUNCTION int column_of(int c) { return c * kTileSide + (ITEM >> 1 & (kTileSide - 1)); }

HL_FUNCTION void store_row(const Operands* at, Four values, i64 row, i64 column) {
  const CdistShape* shape = &at->job->shape;
  const bool is_triangle = at->job->kind == kToTriangle;
  HL_GLOBAL real* to = is_triangle ? (HL_GLOBAL real*)at->out + condensed_start(row, shape->y_rows)
                                   : (HL_GLOBAL real*)(at->out + row * shape->out_step);
  to += column + column_of(0);
  const int first = is_triangle ? (int)(row + 1 - column) : 0;
  const int end = (int)smaller(shape->y_rows - column, kTileColumns);
  HL_UNROLL
  for (int c = 0; c < kFour; ++c) {
    const real distance = distance_from(LANE(values, c), IS_SQUARED, (int)at->job->metric);
    if (column_of(c) >= first && column_of(c) < end) to[c * kTileSide] = distance;
  }
}

HL_FUNCTION i64 queue_place(const Operands* at, int slot, int row) {
  return (at->group * kQueueSlots + slot) * TILE_ROWS + row;
}

// A bound of NaN lets every number pass. NaN itself is wanted only to fill a list, which the first
// tile does.
HL_FUNCTION void offer_row(const Operands* at, const Stripe* stripe, Four values, int row,
                           int turn) {
  const real bound = stripe->bounds[row];
  int passed = 0;
  HL_UNROLL
  for (int c = 0; c < kFour; ++c) passed |= !(LANE(values, c) >= bound);
  if (!passed) return;
  const int first = turn * kTileColumns + column_of(0);
  const int end = (int)smaller(at->job->shape.y_rows - stripe->first_column, INT_MAX);
  int wanted = 0;
  HL_UNROLL
  for (int c = 0; c < kFour; ++c) {
    wanted |= (((turn == 0) | is_nearer(LANE(values, c), bound)) & (first + c * kTileSide < end))
              << c;
  }
  HL_NO_UNROLL
  while (wanted != 0) {
    const int c = 31 - leading_zeros(wanted);
    wanted ^= 1 << c;
    const int slot = take_slot(&stripe->queued[row]);
    at->spare[queue_place(at, slot, row)] = c < 2 ? (c == 0 ? LANE(values, 0) : LANE(values, 1))
                                                  : (c == 2 ? LANE(values, 2) : LANE(values, 3));
    ((HL_GLOBAL int*)at->spare_indices)[queue_place(at, slot, row)] = first + c * kTileSide;
    if (slot == kQueueSlack) stripe->queued[TILE_ROWS] = turn;
  }
}

// A distance's bits are in the order of neighbours, once every NaN is the same one.
typedef struct Entry {
  Whole bits;
  int column;
} Entry;

HL_FUNCTION Entry entry_of(real distance, int column) {
  const Entry entry = {bits_of(distance == distance ? magnitude(distance) : (real)NAN), column};
  return entry;
}

// With no branch and no variable index, so that the list stays in registers.
HL_FUNCTION void insert(Entry* list, Entry entry) {
  HL_UNROLL_FOR_GPU
  for (int place = 0; place < LONGEST_LIST; ++place) {
    const Entry other = list[place];
    const bool is_before =
        (entry.bits < other.bits) | ((entry.bits == other.bits) & (entry.column < other.column));
    list[place].bits = is_before ? entry.bits : other.bits;
    list[place].column = is_before ? entry.column : other.column;
    entry.bits = is_before ? other.bits : entry.bits;
    entry.column = is_before ? other.column : entry.column;
  }
}

HL_FUNCTION void empty_queue(const Operands* at, const Stripe* stripe, int row, int turn) {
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
    const bool is_held = turn > 0 && place < k;
    list[place].bits = bits_of(is_held ? distances[place] : (real)NAN);
    list[place].column = is_held ? (int)(indices[place] - stripe->first_column) : INT_MAX;
  }
  HL_NO_UNROLL
  for (int slot = stripe->queued[row] - 1; slot >= 0; --slot) {
    const real distance = distance_from(values[slot * TILE_ROWS], IS_SQUARED, (int)job->metric);
    insert(list, entry_of(distance, columns[slot * TILE_ROWS]));
  }
  real last = 0;
  HL_UNROLL_FOR_GPU
  for (int place = 0; place < LONGEST_LIST; ++place) {
    if (place < k) {
      distances[place] = last = whole_of(list[place].bits);
      indices[place] = stripe->first_column + list[place].column;
    }
  }
  stripe->bounds[row] = bound_for(last, IS_SQUARED, (int)job->metric);
  stripe->queued[row] = 0;
}

// The first barrier of the first tile comes before any offer. A row beyond the last keeps its
// bound.
HL_FUNCTION void start_stripe(const Stripe* stripe) {
  if (ITEM < TILE_ROWS) stripe->bounds[ITEM] = (real)(ITEM < stripe->rows ? NAN : -INFINITY);
  if (ITEM <= TILE_ROWS) stripe->queued[ITEM] = 0;
}

HL_FUNCTION void end_tile(const Operands* at, const Stripe* stripe, const real* sums, int turn) {
  const bool selects = at->job->kind == kToNearest;
  // Without this, compilers would hold every row's addresses in registers between tiles.
  const int nothing = hidden_zero(turn);
  Four values[ROWS];
  HL_UNROLL_FOR_GPU
  for (int cell = 0; cell < ROWS * kFour; ++cell) {
    LANE(values[cell / kFour], cell % kFour) =
        FORMULA_FINISH(&sums[cell * SUMS], (int)at->job->metric, at->parameter);
  }
  if (selects) {
    HL_UNROLL_FOR_GPU
    for (int r = 0; r < ROWS; ++r) offer_row(at, stripe, values[r], row_of(r) + nothing, turn);
  } else {
    HL_UNROLL_FOR_GPU
    for (int r = 0; r < ROWS; ++r) {
      const int row = row_of(r) + nothing;
      if (row >= stripe->rows) continue;
      store_row(at, values[r], stripe->first_row + row, stripe->first_column + turn * kTileColumns);
    }
  }
  sync_with_global();
  if (selects && ITEM < stripe->rows &&
      (stripe->queued[TILE_ROWS] == turn || turn + 1 == stripe->turns)) {
    empty_queue(at, stripe, ITEM + nothing, turn);
  }
}
