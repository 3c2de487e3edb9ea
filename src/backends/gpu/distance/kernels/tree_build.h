// The steps that build a tree from the rows at y, with a thread for each of `capacity` items.
// Between them, the rows' numbers are sorted by keys: `out` takes the keys and `indices` the
// numbers, and `spare_indices` has the order so far, if there is one.
#include "backends/gpu/distance/kernels/operands.h"
#include "backends/gpu/distance/kernels/tree.h"

// The widest feature of some rows is judged on this many.
enum { kSampledRows = 8 };

HL_FUNCTION i64 number_in(const Operands* at, i64 slot) {
  return at->spare_indices != 0 ? ((const HL_GLOBAL i64*)at->spare_indices)[slot] : slot;
}

HL_FUNCTION Point given_row(const Operands* at, i64 slot) {
  return read_point(at->job, at->job->y_dtype, at->y + number_in(at, slot) * at->job->shape.y_step);
}

HL_FUNCTION void store_point(const DistanceJob* job, const Point* point, HL_GLOBAL real* to) {
  HL_UNROLL
  for (int k = 0; k < kMostTreeFeatures; k += LANES) {
    if (k < job->pitch) store_pack(point->fours[k / kFour].packs[k % kFour / LANES], to + k, LANES);
  }
}

typedef struct Bounds {
  Point low, high;
} Bounds;

// A box need not hold a row with NaN, whose distances come last. But it is then no single point.
HL_FUNCTION void widen(Bounds* bounds, const Point* low, const Point* high, bool is_first) {
  HL_UNROLL
  for (int k = 0; k < kMostTreeFeatures; ++k) {
    const real top = isnan(COORDINATE(*high, k)) ? (real)INFINITY : COORDINATE(*high, k);
    COORDINATE(bounds->low, k) =
        fmin(is_first ? (real)0x1p127F : COORDINATE(bounds->low, k), COORDINATE(*low, k));
    COORDINATE(bounds->high, k) = is_first ? top : fmax(COORDINATE(bounds->high, k), top);
  }
}

// A row's key is its value in the widest feature of its run of `iterations` slots.
HL_FUNCTION void key_row(const Operands* at, i64 slot) {
  const i64 first = slot & -at->job->iterations;
  const i64 last = smaller(at->job->iterations, at->job->shape.y_rows - first) - 1;
  Bounds bounds = {0};
  Point own;
  HL_NO_UNROLL
  for (int j = 0; j <= kSampledRows; ++j) {
    own = given_row(at, j < kSampledRows ? first + (2 * j + 1) * last / (2 * kSampledRows) : slot);
    if (j < kSampledRows) widen(&bounds, &own, &own, j == 0);
  }
  const Point weights = weights_of(at);
  real value = COORDINATE(own, 0);
  real most = 0;
  HL_UNROLL
  for (int k = 0; k < kMostTreeFeatures; ++k) {
    const real width = (COORDINATE(bounds.high, k) - COORDINATE(bounds.low, k)) *
                       magnitude(COORDINATE(weights, k));
    const bool is_wider = width > most && !isinf(width);
    value = is_wider ? COORDINATE(own, k) : value;
    most = is_wider ? width : most;
  }
  ((HL_GLOBAL i64*)at->out)[slot] = (i64)((unsigned long)ordered_bits(value) ^ HL_TOP_BIT);
  at->indices[slot] = number_in(at, slot);
}

// A query's key is a leaf near it, so that the threads of a warp take much the same path.
HL_FUNCTION void key_query(const Operands* at, i64 number) {
  const DistanceJob* job = at->job;
  const Point query = read_point(job, job->x_dtype, at->x + number * job->shape.x_step);
  int node = 1;
  while (node < job->across) {
    real gaps[2] = {0, 0};
    HL_UNROLL
    for (int side = 0; side < 2; ++side) {
      bool is_point;
      const Point nearest =
          nearest_in(at, 2 * node + (is_empty(job, 2 * node + 1) ? 0 : side), &query, &is_point);
      HL_UNROLL
      for (int k = 0; k < kMostTreeFeatures; ++k)
        gaps[side] += magnitude(COORDINATE(nearest, k) - COORDINATE(query, k));
    }
    node = 2 * node + (gaps[1] < gaps[0] ? 1 : 0);
  }
  ((HL_GLOBAL i64*)at->out)[number] = node;
  at->indices[number] = number;
}

HL_FUNCTION void bound_node(const Operands* at, int node) {
  const DistanceJob* job = at->job;
  const bool is_leaf = job->kind == kBoundsRows;
  const int first = first_slot(job, node);
  const int count = is_leaf ? (int)smaller(kLeafRows, job->shape.y_rows - first)
                    : is_empty(job, 2 * node + 1) ? 1
                                                  : 2;
  Bounds bounds = {0};
  HL_NO_UNROLL
  for (int j = 0; j < count; ++j) {
    const HL_GLOBAL real* from = is_leaf ? row_in(at, first + j) : box_of(at, 2 * node + j);
    const Point low = load_point(job, from);
    const Point high = load_point(job, from + (is_leaf ? 0 : job->pitch));
    widen(&bounds, &low, &high, j == 0);
  }
  store_point(job, &bounds.low, box_of(at, node));
  store_point(job, &bounds.high, box_of(at, node) + job->pitch);
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 item = at->group * THREADS + ITEM;
  if (item >= job->capacity) return;
  if (job->kind == kKeysOfRows) {
    key_row(at, item);
  } else if (job->kind == kKeysOfQueries) {
    key_query(at, item);
  } else if (job->kind == kGathersRows) {
    const Point row = given_row(at, item);
    store_point(job, &row, row_in(at, item));
    numbers_of(at)[item] = (int)number_in(at, item);
  } else {
    bound_node(at, (int)(job->first + item));
  }
}
