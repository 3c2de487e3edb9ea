// What becomes of a tile of distances. A thread has ROWS x 4 of them, its rows in fours that
// interleave with the other threads'.
//
// For knn, each row has a bound in shared memory: the last of its k nearest so far. The few values
// that pass it join the row's queue, in scratch memory. When one queue grows long, a thread for
// each row moves that row's queue into its sorted list and tightens the bound. The bounds fall
// quickly, so that happens about ten times in a stripe of any length.

#define TILE_ROWS (kTileSide * ROWS)

typedef struct Stripe {
  i64 number;  // among those of its rows
  i64 first_row;
  i64 first_column;
  int rows;
  int turns;
  HL_LOCAL real* bounds;
  HL_LOCAL int* queued;  // for each row; and then the last turn that left a queue long
} Stripe;

HL_FUNCTION int row_of(int r) {
  return (r / kFour * kTileSide + ITEM / kTileSide) * kFour + r % kFour;
}
HL_FUNCTION int own_column() { return ITEM % kTileSide * kFour; }

HL_FUNCTION void store_row(const Operands* at, Four values, i64 row, i64 column) {
  const CdistShape* shape = &at->job->shape;
  const bool is_triangle = at->job->kind == kToTriangle;
  HL_GLOBAL real* to = is_triangle
                           ? (HL_GLOBAL real*)at->out + condensed_start(row, shape->y_rows) + column
                           : (HL_GLOBAL real*)(at->out + row * shape->out_step) + column;
  const int first = is_triangle && row >= column ? (int)smaller(row + 1 - column, kFour) : 0;
  const int end = (int)smaller(shape->y_rows - column, kFour);
  HL_UNROLL
  for (int c = 0; c < kFour; ++c) {
    LANE(values, c) = distance_from(LANE(values, c), IS_SQUARED, (int)at->job->metric);
  }
  if (first == 0 && end == kFour && is_pack_aligned(to)) {
    HL_UNROLL
    for (int c = 0; c < kFour; c += LANES) store_pack(values.packs[c / LANES], to + c, LANES);
  } else {
    HL_UNROLL
    for (int c = 0; c < kFour; ++c) {
      if (c >= first && c < end) to[c] = LANE(values, c);
    }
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
  HL_NO_UNROLL
  for (int c = 0; c < kFour; ++c) {
    const real value = c == 0   ? LANE(values, 0)
                       : c == 1 ? LANE(values, 1)
                       : c == 2 ? LANE(values, 2)
                                : LANE(values, 3);
    const int column = turn * kTileColumns + own_column() + c;
    if ((turn == 0 || is_nearer(value, bound)) &&
        stripe->first_column + column < at->job->shape.y_rows) {
      const int slot = take_slot(&stripe->queued[row]);
      at->spare[queue_place(at, slot, row)] = value;
      ((HL_GLOBAL int*)at->spare_indices)[queue_place(at, slot, row)] = column;
      if (slot == kQueueSlack) stripe->queued[TILE_ROWS] = turn;
    }
  }
}

// The list is sorted in private memory, which unlike global memory is cached when written.
HL_FUNCTION void empty_queue(const Operands* at, const Stripe* stripe, int turn) {
  const DistanceJob* job = at->job;
  const i64 list =
      ((stripe->first_row + ITEM) * job->lists.count + stripe->number) * job->lists.pitch;
  HL_GLOBAL real* listed = (HL_GLOBAL real*)at->out + list;
  const int k = (int)job->k;
  real distances[kMostFused];
  int columns[kMostFused];
  int length = turn == 0 ? 0 : k;
  for (int place = 0; place < length; ++place) {
    distances[place] = listed[place];
    columns[place] = (int)(at->indices[list + place] - stripe->first_column);
  }
  const int count = stripe->queued[ITEM];
  HL_NO_UNROLL
  for (int slot = 0; slot < count; ++slot) {
    const real distance =
        distance_from(at->spare[queue_place(at, slot, ITEM)], IS_SQUARED, (int)job->metric);
    const int column = ((HL_GLOBAL int*)at->spare_indices)[queue_place(at, slot, ITEM)];
    if (length == k && !precedes(distance, column, distances[k - 1], columns[k - 1])) continue;
    int place = length < k ? length++ : k - 1;
    HL_NO_UNROLL
    for (; place > 0 && precedes(distance, column, distances[place - 1], columns[place - 1]);
         --place) {
      distances[place] = distances[place - 1];
      columns[place] = columns[place - 1];
    }
    distances[place] = distance;
    columns[place] = column;
  }
  HL_NO_UNROLL
  for (int place = 0; place < length; ++place) {
    listed[place] = distances[place];
    at->indices[list + place] = stripe->first_column + columns[place];
  }
  stripe->bounds[ITEM] = bound_for(distances[length - 1], IS_SQUARED, (int)job->metric);
  stripe->queued[ITEM] = 0;
}

// The first barrier of the first tile comes before any offer.
HL_FUNCTION void start_stripe(const Stripe* stripe) {
  if (ITEM < TILE_ROWS) stripe->bounds[ITEM] = (real)NAN;
  if (ITEM <= TILE_ROWS) stripe->queued[ITEM] = 0;
}

HL_FUNCTION void end_tile(const Operands* at, const Stripe* stripe, const real* sums, int turn) {
  const bool selects = at->job->kind == kToNearest;
  HL_UNROLL_FOR_GPU
  for (int r = 0; r < ROWS; ++r) {
    Four values;
    HL_UNROLL_FOR_GPU
    for (int c = 0; c < kFour; ++c) {
      LANE(values, c) =
          FORMULA_FINISH(&sums[(r * kFour + c) * SUMS], (int)at->job->metric, at->parameter);
    }
    if (row_of(r) >= stripe->rows) continue;
    if (selects) {
      offer_row(at, stripe, values, row_of(r), turn);
    } else {
      store_row(at, values, stripe->first_row + row_of(r), stripe->first_column + own_column());
    }
  }
  sync_with_global();
  if (selects && ITEM < stripe->rows &&
      (stripe->queued[TILE_ROWS] == turn || turn + 1 == stripe->turns)) {
    empty_queue(at, stripe, turn);
  }
}
