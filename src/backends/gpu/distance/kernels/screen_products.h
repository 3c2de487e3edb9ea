// The screen's products in float32. cuda/distance/screen.cu has them on tensor cores.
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
HL_FUNCTION void take_scores(const Operands* at, int query, int tile, const real* scores,
                             real threshold) {
  const DistanceJob* job = at->job;
  real best = scores[0];
  HL_UNROLL
  for (int k = 1; k < OWN; ++k) best = fmax(best, scores[k]);
  if (!(best > threshold)) return;
  if (job->kind == kKeepsMaxima) {
    keep_maximum(at, query, tile * kTileSide + ITEM % kTileSide, best);
    return;
  }
  // The variable index puts this copy in memory, and leaves the scores in registers.
  real copy[OWN];
  int hits = 0;
  HL_UNROLL
  for (int k = 0; k < OWN; ++k) {
    copy[k] = scores[k];
    hits |= scores[k] > threshold ? 1 << k : 0;
  }
  HL_NO_UNROLL
  while (hits != 0) {
    const int k = 31 - leading_zeros(hits);
    hits ^= 1 << k;
    const int column = tile * SIDE + place_of(ITEM % kTileSide, k);
    if (column < job->shape.y_rows) append_candidate(at, query, column, copy[k]);
  }
}

// A tile's `edges` are its columns' margins, and then its queries' thresholds. A thread loads one.
HL_FUNCTION real fetch_edge(const Operands* at, int query, int row) {
  const bool is_sample = at->job->kind == kKeepsMaxima;
  const HL_GLOBAL Margins* margins = (const HL_GLOBAL Margins*)at->spare + row;
  if (ITEM % 2 == 0) return is_sample ? margins->most : margins->least;
  if (query >= at->job->shape.x_rows) return INFINITY;
  return is_sample ? -INFINITY : *(volatile HL_GLOBAL float*)&at->queries[query].threshold;
}

HL_FUNCTION void end_tile(const Operands* at, int first_query, int tile, real* sums,
                          const HL_LOCAL real* edges) {
  HL_UNROLL_FOR_GPU
  for (int k = 0; k < OWN; ++k) {
    HL_UNROLL_FOR_GPU
    for (int r = 0; r < OWN; ++r) sums[r * OWN + k] -= edges[place_of(ITEM % kTileSide, k)];
  }
  HL_UNROLL_FOR_GPU
  for (int r = 0; r < OWN; ++r) {
    const int line = place_of(ITEM / kTileSide, r);
    take_scores(at, first_query + line + opaque_zero(tile), tile, sums + r * OWN,
                edges[SIDE + line]);
  }
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const int down = ((int)job->shape.x_rows + SIDE - 1) / SIDE;
  const int stripe = (int)at->group / down;
  const int first_query = (int)at->group % down * SIDE;
  const int query = min(first_query + ITEM / 2, (int)job->shape.x_rows - 1);
  HL_LOCAL real* columns = at->shared + kSlab * LINE;
  HL_LOCAL real* edges = columns + kSlab * LINE;
  const int end = (int)((stripe + 1) * job->iterations / job->across);
  int tile = (int)(stripe * job->iterations / job->across);
  HL_NO_UNROLL
  do {
    const int row = row_at(job, (i64)tile * SIDE + ITEM / 2);
    real sums[OWN * OWN] = {0};
    Pack x = fetch_halves(at, at->x, query, 0);
    Pack y = fetch_halves(at, at->y, row, 0);
    edges[ITEM % 2 * SIDE + ITEM / 2] = fetch_edge(at, first_query + ITEM / 2, row);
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
    end_tile(at, first_query, tile, sums, edges);
    sync_group();
  } while (++tile < end);
  HL_END_OF_GROUP
}

#undef OWN
#undef SIDE
#undef LINE
