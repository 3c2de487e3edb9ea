// The screen's products in float32, for OpenCL. cuda/distance/screen.cu has them on tensor cores.
// A group takes 128 rounded queries, at x, along one of `across` stripes of the `iterations` tiles
// of the rounded data, at y. A thread has 8 x 8 products, in two runs of four each way.
#include "backends/gpu/distance/kernels/operands.h"
#include "backends/gpu/distance/kernels/scores.h"

#define OWN (2 * kFour)
#define SIDE (OWN * kTileSide)
#define LINE (SIDE + kFour)

HL_FUNCTION int place_of(int thread, int k) {
  return k / kFour * (SIDE / 2) + thread * kFour + k % kFour;
}

// Two threads load 16 features of a row, which are transposed on their way to shared memory.
HL_FUNCTION Pack fetch_halves(const Operands* at, const HL_GLOBAL char* table, i64 row, int first) {
  return load_aligned(
      (const HL_GLOBAL real*)(table + (row * at->job->pitch + first + ITEM % 2 * OWN) * 2));
}

HL_FUNCTION void store_halves(Pack halves, HL_LOCAL real* slab) {
  HL_UNROLL
  for (int k = 0; k < OWN; ++k)
    slab[(ITEM % 2 * OWN + k) * LINE + ITEM / 2] =
        widen_half(HL_F16, bits_of(halves.lane[k / 2]) >> k % 2 * 16);
}

HL_FUNCTION void multiply_slabs(real* sums, const HL_LOCAL real* x, const HL_LOCAL real* y) {
  HL_UNROLL_FOR_GPU
  for (int feature = 0; feature < kSlab; ++feature) {
    Pack xs[2];
    Pack ys[2];
    HL_UNROLL
    for (int run = 0; run < 2; ++run) {
      xs[run] = load_local(x + feature * LINE + place_of(ITEM / kTileSide, run * kFour));
      ys[run] = load_local(y + feature * LINE + place_of(ITEM % kTileSide, run * kFour));
    }
    HL_UNROLL
    for (int cell = 0; cell < OWN * OWN; ++cell)
      sums[cell] = multiply_add(xs[cell / OWN / kFour].lane[cell / OWN % kFour],
                                ys[cell % OWN / kFour].lane[cell % kFour], sums[cell]);
  }
}

// Takes one query's scores. Few beat its threshold, so those are picked out by a loop.
HL_FUNCTION void take_scores(const Operands* at, i64 query, i64 tile, const real* scores) {
  const DistanceJob* job = at->job;
  real best = scores[0];
  HL_UNROLL
  for (int k = 1; k < OWN; ++k) best = fmax(best, scores[k]);
  if (job->kind == kKeepsMaxima) {
    keep_maximum(at, query, tile * kTileSide + ITEM % kTileSide, best);
    return;
  }
  const real threshold = *(volatile HL_GLOBAL float*)&at->queries[query].threshold;
  HL_NO_UNROLL
  for (int k = 0; best > threshold && k < OWN; ++k) {
    real score = scores[0];
    HL_UNROLL
    for (int j = 1; j < OWN; ++j) score = j == k ? scores[j] : score;
    const i64 column = tile * SIDE + place_of(ITEM % kTileSide, k);
    if (score > threshold && column < job->shape.y_rows)
      append_candidate(at, query, (int)column, score);
  }
}

HL_FUNCTION void end_tile(const Operands* at, i64 first_query, i64 tile, real* sums) {
  HL_UNROLL_FOR_GPU
  for (int k = 0; k < OWN; ++k) {
    const Margins margins =
        ((const HL_GLOBAL Margins*)
             at->spare)[row_at(at->job, tile * SIDE + place_of(ITEM % kTileSide, k))];
    HL_UNROLL_FOR_GPU
    for (int r = 0; r < OWN; ++r)
      sums[r * OWN + k] -= at->job->kind == kKeepsMaxima ? margins.most : margins.least;
  }
  HL_UNROLL_FOR_GPU
  for (int r = 0; r < OWN; ++r) {
    const i64 query = first_query + place_of(ITEM / kTileSide, r);
    if (query < at->job->shape.x_rows) take_scores(at, query, tile, sums + r * OWN);
  }
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 down = (job->shape.x_rows + SIDE - 1) / SIDE;
  const i64 stripe = at->group / down;
  const i64 first_query = at->group % down * SIDE;
  const i64 query = smaller(first_query + ITEM / 2, job->shape.x_rows - 1);
  HL_LOCAL real* columns = at->shared + kSlab * LINE;
  i64 tile = stripe * job->iterations / job->across;
  HL_NO_UNROLL
  do {
    const int row = row_at(job, tile * SIDE + ITEM / 2);
    real sums[OWN * OWN] = {0};
    Pack x = fetch_halves(at, at->x, query, 0);
    Pack y = fetch_halves(at, at->y, row, 0);
    int done = 0;
    HL_NO_UNROLL
    do {
      store_halves(x, at->shared);
      store_halves(y, columns);
      sync_group();
      done += kSlab;
      x = fetch_halves(at, at->x, query, done < job->shape.features ? done : 0);
      y = fetch_halves(at, at->y, row, done < job->shape.features ? done : 0);
      multiply_slabs(sums, at->shared, columns);
      sync_group();
    } while (done < job->shape.features);
    end_tile(at, first_query, tile, sums);
    sync_group();
  } while (++tile < (stripe + 1) * job->iterations / job->across);
  HL_END_OF_GROUP
}
