// The tiled distance engine, laid out like a matrix product. A group of 16 x 16 threads makes a
// stripe of tiles along its rows, and a thread keeps ROWS x 4 distances in registers. Features go
// by in slabs, transposed into shared memory, and the next slab is fetched while this one is
// summed. With BUFFERS = 2, slabs alternate between two places, which saves a barrier.
//
// The host never learns whether the data suits a fast formula. scan.h leaves a flag on the device,
// both formulas are launched, and the groups of the wrong one return at once.

#define X_PITCH (TILE_ROWS + kFour)
#define Y_PITCH (kTileColumns + kFour)
#define Y_START (kSlab * X_PITCH)
#define W_START (Y_START + kSlab * Y_PITCH)
#define CELLS (ROWS * kFour)
#define UNROLLED (IS_LONG || HL_COMPACT ? WIDTH : kFour)

// A thread's share of a slab: four features of one row in each 64. The last row repeats to fill a
// tile.
typedef struct Share {
  Four x[ROWS / kFour];
  Four y;
  Four w;
} Share;

HL_FUNCTION int own_line() { return ITEM / (kSlab / kFour); }
HL_FUNCTION int own_feature() { return ITEM % (kSlab / kFour) * kFour; }

HL_FUNCTION void fetch(const Operands* at, const Stripe* stripe, Share* share, int turn, i64 done) {
  const DistanceJob* job = at->job;
  const CdistShape* shape = &job->shape;
  const int count = (int)smaller(shape->features - done, kSlab) - own_feature();
  const i64 first = done + own_feature();
  HL_UNROLL
  for (int part = 0; part < ROWS / kFour; ++part) {
    const i64 row = stripe->first_row + min(own_line() + part * kTileColumns, stripe->rows - 1);
    share->x[part] = fetch_four(job->x_dtype, at->x + row * shape->x_step, first, count);
  }
  const i64 row =
      smaller(stripe->first_column + (turn * kTileColumns + own_line()), shape->y_rows - 1);
  share->y = fetch_four(job->y_dtype, at->y + row * shape->y_step, first, count);
  if (IS_WEIGHTED) share->w = fetch_weights(at, first, count);
}

HL_FUNCTION void deposit_four(Four values, const Share* share, HL_LOCAL real* to, int pitch) {
  HL_UNROLL
  for (int k = 0; k < kFour; ++k) {
    to[(own_feature() + k) * pitch + own_line()] =
        FORMULA_LOAD(LANE(values, k), IS_WEIGHTED ? LANE(share->w, k) : (real)1);
  }
}

HL_FUNCTION void deposit(const DistanceJob* job, const Share* share, HL_LOCAL real* slab) {
  HL_UNROLL
  for (int part = 0; part < ROWS / kFour; ++part) {
    deposit_four(widened(job->x_dtype, share->x[part]), share, slab + part * kTileColumns, X_PITCH);
  }
  deposit_four(widened(job->y_dtype, share->y), share, slab + Y_START, Y_PITCH);
  if (IS_WEIGHTED && own_line() == 0) {
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) slab[W_START + own_feature() + k] = LANE(share->w, k);
  }
}

// WIDTH features of four neighbouring rows.
HL_FUNCTION void read_rows(real* values, const HL_LOCAL real* from, int pitch) {
  HL_UNROLL
  for (int part = 0; part < WIDTH; ++part) {
    HL_UNROLL
    for (int k = 0; k < kFour; k += LANES) {
      const Pack pack = load_local(from + part * pitch + k);
      HL_UNROLL
      for (int lane = 0; lane < LANES; ++lane) values[(k + lane) * WIDTH + part] = pack.lane[lane];
    }
  }
}

HL_FUNCTION void sum_feature(real* sums, const HL_LOCAL real* slab, int feature, real parameter) {
  real xs[ROWS * WIDTH];
  real ys[kFour * WIDTH];
  HL_UNROLL
  for (int r = 0; r < ROWS; r += kFour) {
    read_rows(&xs[r * WIDTH], slab + feature * X_PITCH + row_of(r), X_PITCH);
  }
  read_rows(ys, slab + Y_START + feature * Y_PITCH + own_column(), Y_PITCH);
  const real w = IS_WEIGHTED ? slab[W_START + feature] : (real)1;
  HL_UNROLL_FOR_GPU
  for (int r = 0; r < ROWS; ++r) {
    HL_UNROLL
    for (int c = 0; c < kFour; ++c) {
      FORMULA_STEP(&sums[(r * kFour + c) * SUMS], &xs[r * WIDTH], &ys[c * WIDTH], w, parameter);
    }
  }
}

HL_FUNCTION void sum_slab(real* sums, const HL_LOCAL real* slab, int count, real parameter) {
  int feature = 0;
  HL_NO_UNROLL
  do {
    HL_UNROLL
    for (int k = 0; k < UNROLLED; k += WIDTH) sum_feature(sums, slab, feature + k, parameter);
    feature += UNROLLED;
  } while (feature < count);
}

// Folds the sums into the totals. After the last slab, the sums get the result.
HL_FUNCTION void fold_cells(real* totals, real* sums, bool is_last, real parameter) {
  HL_UNROLL_FOR_GPU
  for (int cell = 0; cell < CELLS; ++cell) {
    FORMULA_MERGE(&totals[cell * SUMS], &sums[cell * SUMS], SUMS, parameter);
  }
  if (is_last) {
    HL_UNROLL_FOR_GPU
    for (int k = 0; k < CELLS * SUMS; ++k) {
      sums[k] = totals[k];
      totals[k] = 0;
    }
  }
}

HL_FUNCTION Stripe own_stripe(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 number = job->first + at->group;
  const i64 down = quotient(number, job->across);
  Stripe stripe;
  stripe.number = number - down * job->across;
  stripe.first_row = down * TILE_ROWS;
  stripe.first_column = stripe.number * job->turns * kTileColumns;
  stripe.rows = (int)smaller(job->shape.x_rows - stripe.first_row, TILE_ROWS);
  stripe.turns = (int)smaller(
      job->turns, (job->shape.y_rows - stripe.first_column + kTileColumns - 1) / kTileColumns);
  stripe.bounds = at->shared + BUFFERS * HL_SLAB_VALUES(TILE_ROWS);
  stripe.queued = (HL_LOCAL int*)(stripe.bounds + TILE_ROWS);
  return stripe;
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 features = job->shape.features;
  const Stripe stripe = own_stripe(at);
  if ((job->data != kAnyData && (*at->extreme != 0) != (job->data == kExtremeData)) ||
      (job->kind == kToTriangle && stripe.first_column + kTileColumns <= stripe.first_row + 1)) {
    return;
  }
  start_stripe(&stripe);
  Share share;
  fetch(at, &stripe, &share, 0, 0);
  real totals[CELLS * SUMS] = {0};
  int buffer = 0;
  int turn = 0;
  HL_NO_UNROLL
  do {
    real sums[CELLS * SUMS] = {0};
    i64 done = 0;
    HL_NO_UNROLL
    do {
      HL_LOCAL real* slab = at->shared + buffer * HL_SLAB_VALUES(TILE_ROWS);
      deposit(job, &share, slab);
      sync_group();
      const int count = (int)smaller(features - done, kSlab);
      done += kSlab;
      const bool is_last = done >= features;
      if (!is_last || turn + 1 < stripe.turns) {
        fetch(at, &stripe, &share, turn + is_last, is_last ? 0 : done);
      }
      sum_slab(sums, slab, count, at->parameter);
      if (!NEVER_ROUNDS && (is_last ? done > kPlainTerms : (int)done % kPlainTerms == 0)) {
        fold_cells(totals, sums, is_last, at->parameter);
      }
      if (BUFFERS == 1) sync_group();
      buffer = BUFFERS - 1 - buffer;
    } while (done < features);
    end_tile(at, &stripe, sums, turn);
  } while (++turn < stripe.turns);
  HL_END_OF_GROUP
}
