// The gradient of a distance, where all rows have the same partners. A group makes 64 rows x 64
// features of it, and a thread 4 x 4. Slabs of partners pass through shared memory with their
// factors, so the inner loop is the formula alone.
#include "backends/gpu/distance/kernels/gradient_sums.h"

// Shared memory holds a slab's features, then its factors a, then its factors b.
enum { kFirstA = (int)kSlab * kGradientSide, kFirstB = kFirstA + (int)kSlab * kFactorPitch };

// Neighbouring threads take pairs that are neighbours in memory. Places past the end read the last
// one, so that no load waits behind a branch.
HL_FUNCTION void load_slab(const GradientOperands* at, i64 first_row, i64 first_feature, i64 first,
                           int count, HL_LOCAL real* slab) {
  enum { kLoads = (int)kFirstA / THREADS };
  const GradientShape* shape = at->shape;
  const HL_GLOBAL real* column = at->others + first * shape->features +
                                 min(first_feature + ITEM % kGradientSide, shape->features - 1);
  const bool is_condensed = shape->pairing == kCondensed;
  const i64 row_step = shape->by_row.strides[0][1];
  const bool is_by_rows = is_condensed ? first < first_row : row_step == 1;
  real values[kLoads];
  Reading readings[kLoads];
  int places[kLoads];
  HL_UNROLL_FOR_GPU
  for (int load = 0; load < kLoads; ++load) {
    const int line = load * (THREADS / kGradientSide) + ITEM / kGradientSide;
    values[load] = column[min(line, count - 1) * shape->features];
    const int i = is_by_rows ? ITEM % kGradientSide : load * (THREADS / kSlab) + ITEM / kSlab;
    const int j = is_by_rows ? line : ITEM % kSlab;
    const i64 row = min(first_row + i, shape->rows - 1);
    const i64 other = first + min(j, count - 1);
    const i64 number = is_condensed ? condensed_number(row, other, shape->rows)
                                    : row * row_step + other * shape->by_partner.strides[0][1];
    readings[load] = read_pair(at, row, pair_of(other, number));
    places[load] = j * kFactorPitch + i;
  }
  HL_UNROLL_FOR_GPU
  for (int load = 0; load < kLoads; ++load) {
    const Factors factors = factors_of(at, readings[load]);
    slab[load * THREADS + ITEM] = values[load];
    slab[kFirstA + places[load]] = factors.a;
    slab[kFirstB + places[load]] = factors.b;
  }
}

HL_FUNCTION void load_four(const HL_LOCAL real* from, real* to) {
  HL_UNROLL
  for (int k = 0; k < kFour; ++k) to[k] = load_local(from + k / LANES * LANES).lane[k % LANES];
}

// `row` and `feature` are the thread's first in the tile.
HL_FUNCTION void add_slab(const GradientOperands* at, const HL_LOCAL real* slab, int count, int row,
                          int feature, const real* own, real* sums) {
#pragma unroll 2
  for (int j = 0; j < count; ++j) {
    real y[kFour], a[kFour], b[kFour];
    load_four(slab + j * kGradientSide + feature, y);
    load_four(slab + kFirstA + j * kFactorPitch + row, a);
    load_four(slab + kFirstB + j * kFactorPitch + row, b);
    HL_UNROLL_FOR_GPU
    for (int k = 0; k < kFour * kFour; ++k) {
      const int i = k / kFour;
      const real more =
          add_gradient(at->gradient, sums[k], own[k], y[k % kFour], a[i], b[i], at->power);
      sums[k] = a[i] != 0 ? more : sums[k];
    }
  }
}

HL_FUNCTION void run(const GradientOperands* at, i64 group, HL_LOCAL real* slab) {
  const GradientShape* shape = at->shape;
  const i64 across = ceil_div(shape->features, kGradientSide);
  const i64 first_row = group / across / shape->slices * kGradientSide;
  const i64 first_feature = group % across * kGradientSide;
  const i64 slice = group / across % shape->slices;
  const int row = ITEM / kTileSide * kFour;
  const int feature = ITEM % kTileSide * kFour;
  real own[kFour * kFour];
  real sums[kFour * kFour] = {0};
  HL_UNROLL_FOR_GPU
  for (int i = 0; i < kFour; ++i)
    load_own(at, first_row + row + i, first_feature + feature, 1, own + i * kFour);

  const i64 begin = slice_start(slice, shape->slices, shape->partners);
  const i64 end = slice_start(slice + 1, shape->slices, shape->partners);
  for (i64 start = begin; start < end; start += kPlainPartners) {
    for (i64 first = start; first < min(start + kPlainPartners, end); first += kSlab) {
      const int count = (int)min((i64)kSlab, end - first);
      sync_group();
      load_slab(at, first_row, first_feature, first, count, slab);
      sync_group();
      add_slab(at, slab, count, row, feature, own, sums);
    }
    HL_UNROLL_FOR_GPU
    for (int i = 0; i < kFour; ++i)
      flush(at, slice, first_row + row + i, first_feature + feature, 1, start == begin,
            sums + i * kFour);
  }
  HL_END_OF_GROUP
}
