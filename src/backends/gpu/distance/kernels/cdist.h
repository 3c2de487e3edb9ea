// The tiled distance engine, laid out like a matrix product. A group of 16 x 16 threads computes a
// stripe of tiles that share their rows of x. Each thread keeps ROWS x 4 distances in registers, so
// it uses every value that it reads several times. Features pass through shared memory in slabs,
// and the next slab is fetched while this one is summed. BUFFERS = 2 saves a barrier per slab.
//
// scan.h leaves a flag on the device if any value is extreme, and the host never waits for it. If
// the flag chooses between two formulas, both are launched, and the groups of the wrong one return
// at once.
#include "backends/gpu/distance/kernels/operands.h"
#ifdef HL_USER_FORMULA
#include "backends/gpu/distance/kernels/user_formula.h"
#else
#include "backends/gpu/distance/kernels/built_in_formula.h"
#endif
#include "backends/gpu/distance/kernels/epilogues.h"

#define PITCH HL_SLAB_PITCH((int)sizeof(real))
#define SLAB_VALUES (HL_SLAB_LINES(TILE_ROWS) * PITCH)
#define PARTS (ROWS / kFour + 1)
#define CELLS (ROWS * kFour)
// Features that a thread reads at once.
#define READ (IS_LONG || WIDTH > LANES ? WIDTH : LANES)
// Registers alternate between two banks, and a pack fills four consecutive ones. y's features are
// swapped in pairs, so that the two operands of a term come from different banks.
#define Y_SWAP (READ == 4 && LANES == 4)

// What a thread loads of a slab: four features of one row in every 64. The last part is y's.
typedef struct Fragment {
  const HL_GLOBAL char* rows[PARTS];
  Four values[PARTS];
  Four weights;
} Fragment;

HL_FUNCTION int own_line() { return ITEM >> 2; }
HL_FUNCTION int own_feature() { return (ITEM & 3) * kFour; }

// The last row repeats to fill a tile.
HL_FUNCTION void point_at_x(const Operands* at, const Stripe* stripe, Fragment* fragment) {
  HL_UNROLL
  for (int part = 0; part < PARTS - 1; ++part) {
    const i64 row = stripe->first_row + min(own_line() + part * kTileColumns, stripe->rows - 1);
    fragment->rows[part] = at->x + row * at->job->shape.x_step;
  }
}

HL_FUNCTION void point_at_y(const Operands* at, const Stripe* stripe, Fragment* fragment,
                            int start) {
  const i64 row = stripe->first_column + (start + own_line() * stripe->spread);
  fragment->rows[PARTS - 1] = row_of_y(at, stripe, smaller(row, at->job->shape.y_rows - 1));
}

HL_FUNCTION i64 dtype_of(const DistanceJob* job, int part) {
  if (READS_BITS) return REAL_DTYPE;
  return part == PARTS - 1 ? job->y_dtype : job->x_dtype;
}

HL_FUNCTION void fetch(const Operands* at, Fragment* fragment, i64 done) {
  const DistanceJob* job = at->job;
  const int features = (int)smaller(job->shape.features - done, kSlab);
  const i64 first = done + own_feature();
  if (IS_WEIGHTED) fragment->weights = fetch_weights(at, first, features - own_feature());
  if (!HL_COMPACT && job->is_regular && features == kSlab) {
    HL_UNROLL
    for (int part = 0; part < PARTS; ++part) {
      fragment->values[part] = aligned_four((const HL_GLOBAL real*)fragment->rows[part] + first);
    }
    return;
  }
  HL_UNROLL
  for (int part = 0; part < PARTS; ++part) {
    fragment->values[part] =
        gather_four(dtype_of(job, part), fragment->rows[part], first, features - own_feature());
  }
}

HL_FUNCTION void store_four(Four values, HL_LOCAL real* to) {
  HL_UNROLL
  for (int k = 0; k < kFour; k += LANES) store_local(values.packs[k / LANES], to + k);
}

HL_FUNCTION void store_slab(const DistanceJob* job, Fragment* fragment, HL_LOCAL real* slab) {
  HL_LOCAL real* own = slab + own_line() * PITCH + own_feature();
  if (!job->is_regular) {
    HL_UNROLL
    for (int part = 0; part < PARTS; ++part)
      fragment->values[part] = widened(job, dtype_of(job, part), fragment->values[part]);
  }
  HL_UNROLL
  for (int part = 0; part < PARTS; ++part) {
    Four values;
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) {
      LANE(values, k ^ (Y_SWAP && part == PARTS - 1)) = FORMULA_LOAD(
          LANE(fragment->values[part], k), IS_WEIGHTED ? LANE(fragment->weights, k) : (real)1);
    }
    store_four(values, own + part * kTileColumns * PITCH);
  }
  if (IS_WEIGHTED && own_line() == 0)
    store_four(fragment->weights, own + PARTS * kTileColumns * PITCH);
}

HL_FUNCTION void read_line(real* values, const HL_LOCAL real* from, int swap) {
  HL_UNROLL
  for (int k = 0; k < READ; k += READ < LANES ? 1 : LANES) {
    if (READ < LANES) {
      values[k] = from[k];
    } else {
      const Pack pack = load_local(from + k);
      HL_UNROLL
      for (int lane = 0; lane < LANES; ++lane) values[(k + lane) % READ] = pack.lane[lane ^ swap];
    }
  }
}

HL_FUNCTION void sum_features(real* sums, const HL_LOCAL real* x, const HL_LOCAL real* y,
                              const HL_LOCAL real* w, Parameter parameter) {
  real ys[kFour][READ];
  real weights[READ];
  HL_UNROLL
  for (int c = 0; c < kFour; ++c) read_line(ys[c], y + c * kTileSide * PITCH, Y_SWAP);
  if (IS_WEIGHTED) read_line(weights, w, 0);
  HL_UNROLL_FOR_GPU
  for (int r = 0; r < ROWS; ++r) {
    real xs[READ];
    read_line(xs, x + r * kTileSide * PITCH, 0);
    HL_UNROLL
    for (int k = 0; k < READ; k += WIDTH) {
      HL_UNROLL
      for (int c = 0; c < kFour; ++c) {
        FORMULA_STEP(&sums[(r * kFour + c) * SUMS], &xs[k], &ys[c][k],
                     IS_WEIGHTED ? weights[k] : (real)1, parameter);
      }
    }
  }
}

HL_FUNCTION void sum_one_feature(real* sums, const HL_LOCAL real* x, const HL_LOCAL real* y,
                                 Parameter parameter) {
  HL_UNROLL_FOR_GPU
  for (int cell = 0; cell < CELLS; ++cell) {
    const real own_x = x[cell / kFour * kTileSide * PITCH];
    const real own_y = y[cell % kFour * kTileSide * PITCH];
    FORMULA_STEP(&sums[cell * SUMS], &own_x, &own_y, (real)1, parameter);
  }
}

// A built-in formula adds nothing for the zeros that pad a slab. A caller's must not see them.
HL_FUNCTION void sum_slab(real* sums, const HL_LOCAL real* slab, int count, Parameter parameter) {
  const HL_LOCAL real* x = slab + row_of(0) * PITCH;
  const HL_LOCAL real* y = slab + (TILE_ROWS + column_of(0)) * PITCH;
  const HL_LOCAL real* w = slab + (TILE_ROWS + kTileColumns) * PITCH;
  const int least = TAKES_PADDING ? 1 : READ;
  if (TAKES_PADDING || count >= least) {
    HL_NO_UNROLL
    do {
      sum_features(sums, x, y, w, parameter);
      x += READ;
      y += READ;
      w += READ;
      count -= READ;
    } while (count >= least);
  }
  const int rest = TAKES_PADDING || READ == WIDTH ? 0 : count;
  HL_NO_UNROLL
  for (int k = 0; k < rest; ++k) sum_one_feature(sums, x + k, y + (k ^ Y_SWAP), parameter);
}

// Merges the partial sums into the totals. After the last slab, the result is left in `sums`.
HL_FUNCTION void merge_cells(real* totals, real* sums, i64 done, bool is_last,
                             HL_UNUSED Parameter parameter) {
  HL_UNROLL_FOR_GPU
  for (int k = 0; k < CELLS * SUMS; k += SUMS) {
    real own[SUMS];
    HL_UNROLL
    for (int s = 0; s < SUMS; ++s) own[s] = done > kPlainTerms ? totals[k + s] : 0;
    FORMULA_MERGE(own, &sums[k], SUMS, parameter);
    HL_UNROLL
    for (int s = 0; s < SUMS; ++s) {
      if (is_last) {
        sums[k + s] = own[s];
      } else {
        totals[k + s] = own[s];
      }
    }
  }
}

HL_FUNCTION Stripe own_stripe(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 number = job->first + at->group;
  const i64 down = quotient(number, job->across);
  Stripe stripe;
  stripe.number = number - down * job->across;
  stripe.entry = job->shape.entries > 1
                     ? (int)quotient(down, (job->shape.x_rows + TILE_ROWS - 1) / TILE_ROWS)
                     : 0;
  const i64 row =
      (down - stripe.entry * ((job->shape.x_rows + TILE_ROWS - 1) / TILE_ROWS)) * TILE_ROWS;
  stripe.first_row = stripe.entry * job->shape.x_rows + row;
  stripe.first_column = stripe.number * job->iterations * kTileColumns;
  stripe.rows = (int)smaller(job->shape.x_rows - row, TILE_ROWS);
  stripe.iterations = (int)smaller(
      job->iterations, (job->shape.y_rows - stripe.first_column + kTileColumns - 1) / kTileColumns);
  stripe.spread = selects(job) ? stripe.iterations : 1;
  stripe.bounds = at->shared + BUFFERS * SLAB_VALUES;
  stripe.queued = (HL_LOCAL int*)(stripe.bounds + TILE_ROWS);
  return stripe;
}

// The first column of the tile after the one that starts at `start`.
HL_FUNCTION int next_start(const DistanceJob* job, const Stripe* stripe, int start) {
  if (!selects(job)) return start + kTileColumns;
  return step_round(start,
                    (int)(stripe->iterations == job->iterations ? job->stride : job->last_stride),
                    stripe->iterations);
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 features = job->shape.features;
  const Stripe stripe = own_stripe(at);
  if (is_idle(at, stripe.first_row) ||
      (job->data != kAnyData && (*at->extreme != 0) != (job->data == kExtremeData)) ||
      (job->kind == kToTriangle && stripe.first_column + stripe.iterations * kTileColumns <=
                                       stripe.first_row - stripe.entry * job->shape.x_rows + 1)) {
    return;
  }
  start_stripe(&stripe);
  Fragment fragment;
  point_at_x(at, &stripe, &fragment);
  point_at_y(at, &stripe, &fragment, 0);
  fetch(at, &fragment, 0);
  int buffer = 0;
  int tile = 0;
  int start = 0;
  HL_NO_UNROLL
  do {
    real totals[CELLS * SUMS + 1];
    real sums[CELLS * SUMS];
    HL_UNROLL_FOR_GPU
    for (int k = 0; k < CELLS * SUMS; ++k) sums[k] = start_of_sum(k % SUMS);
    i64 done = 0;
    HL_NO_UNROLL
    do {
      HL_LOCAL real* slab = at->shared + buffer * SLAB_VALUES;
      store_slab(job, &fragment, slab);
      sync_with_global();  // this also waits until the previous tile's queues are drained
      const int count = (int)smaller(features - done, kSlab);
      done += kSlab;
      const bool is_last = done >= features;
      if (is_last) point_at_y(at, &stripe, &fragment, next_start(job, &stripe, start));
      if (!is_last || tile + 1 < stripe.iterations) fetch(at, &fragment, is_last ? 0 : done);
      sum_slab(sums, slab, count, parameter_of(at));
      if (!NEVER_ROUNDS && features > kPlainTerms && (is_last || (int)done % kPlainTerms == 0)) {
        // The totals are seldom used, and a variable index keeps them out of the registers.
        merge_cells(totals + opaque_zero(tile), sums, done, is_last, parameter_of(at));
      }
      if (BUFFERS == 1) sync_group();
      buffer = BUFFERS - 1 - buffer;
    } while (done < features);
    end_tile(at, &stripe, sums, tile, start);
    start = next_start(job, &stripe, start);
  } while (++tile < stripe.iterations);
  HL_END_OF_GROUP
}
