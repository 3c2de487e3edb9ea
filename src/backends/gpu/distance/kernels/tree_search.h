// Searches a tree with a thread for each query, nearest box first. The tiles' own formula gives
// both a row's distance and, from the nearest point of a box, a bound on the distances of its rows.
// y has the order in which to take the queries, if there is one. For knn a thread keeps a heap,
// with the farthest on top, in a column of `spare` and of `spare_indices`. It gives up after
// measuring `iterations` rows and boxes.
#include "backends/gpu/distance/kernels/terms.h"
enum { REPAIRED_ROWS = 1 };
#include "backends/gpu/distance/kernels/repair.h"
#include "backends/gpu/distance/kernels/tree.h"
#include "backends/gpu/distance/kernels/found.h"

typedef struct Walk {
  i64 thread, number;
  Point query, weights;
  real farthest;
  int farthest_row;
  int budget;
} Walk;

HL_INLINE_FOR_GPU real measure_point_exactly(const Operands* at, const Walk* walk,
                                             const Point* point) {
  real sums[EXACT_SUMS] = {0};
  HL_UNROLL
  for (int j = 0; j < MOST_FOURS; ++j) {
    if (has_four(at->job, j))
      add_exact_terms(sums, walk->query.fours[j], point->fours[j], walk->weights.fours[j],
                      at->parameter);
  }
  return EXACT_FINISH(sums, (int)at->job->metric, at->parameter);
}

// A box whose distance fails the range check gets 0, as it does if the query lies inside.
HL_FUNCTION real measure_point(const Operands* at, Walk* walk, const Point* point, bool is_row) {
  real sums[SUMS] = {0};
  HL_UNROLL
  for (int j = 0; j < MOST_FOURS; ++j) {
    if (has_four(at->job, j))
      add_fours(sums, walk->query.fours[j], point->fours[j], walk->weights.fours[j], at->parameter);
  }
  --walk->budget;
  real distance = FORMULA_FINISH(sums, (int)at->job->metric, at->parameter);
  if (IS_CHECKED && out_of_range(distance) > 0)
    distance = is_row ? measure_point_exactly(at, walk, point) : 0;
  return stores_float32(at->job) ? (float)distance : distance;
}

// With room for the rounding of the box's distance.
HL_FUNCTION bool is_beyond(const Walk* walk, real bound) {
  return bound * (real)0.9999F - (real)(sizeof(real) == 4 ? 0x1p-126F : 0) > walk->farthest;
}

// Replaces the top of a heap of `size` entries.
HL_FUNCTION void replace_farthest(const Operands* at, Walk* walk, int size, real distance,
                                  int row) {
  const i64 pitch = at->job->shape.x_rows;
  HL_GLOBAL real* distances = at->spare + walk->thread;
  HL_GLOBAL int* rows = (HL_GLOBAL int*)at->spare_indices + walk->thread;
  walk->farthest = distance;
  walk->farthest_row = row;
  int place = 0;
  for (int left = 1; left < size; left = 2 * place + 1) {
    const int right = min(left + 1, size - 1);
    const real of_left = distances[left * pitch];
    const real of_right = distances[right * pitch];
    const int left_row = rows[left * pitch];
    const int right_row = rows[right * pitch];
    const bool goes_right = precedes(of_left, left_row, of_right, right_row);
    const real child = goes_right ? of_right : of_left;
    const int child_row = goes_right ? right_row : left_row;
    if (!precedes(distance, row, child, child_row)) break;
    distances[place * pitch] = child;
    rows[place * pitch] = child_row;
    walk->farthest = place == 0 ? child : walk->farthest;
    walk->farthest_row = place == 0 ? child_row : walk->farthest_row;
    place = goes_right ? right : left;
  }
  distances[place * pitch] = distance;
  rows[place * pitch] = row;
}

HL_FUNCTION void visit_rows(const Operands* at, Walk* walk, int first, int count) {
  const int end = (int)smaller(first + count, at->job->shape.y_rows);
  HL_NO_UNROLL
  for (int slot = first; slot < end; ++slot) {
    const Point point = load_point(at->job, row_in(at, slot));
    const real distance = measure_point(at, walk, &point, true);
    if (distance > walk->farthest) continue;
    const int row = numbers_of(at)[slot];
    if (at->job->k == 0) {
      offer_within(at, walk->number, row, distance);
    } else if (precedes(distance, row, walk->farthest, walk->farthest_row)) {
      replace_farthest(at, walk, (int)at->job->k, distance, row);
    }
  }
}

// A node to visit. It is negated if its rows are all the same.
typedef struct Visit {
  int node;
  real bound;
} Visit;

HL_FUNCTION Visit visit_of(const Operands* at, Walk* walk, int node) {
  bool is_point;
  const Point nearest = nearest_in(at, node, &walk->query, &is_point);
  const Visit visit = {is_point ? -node : node, measure_point(at, walk, &nearest, false)};
  return visit;
}

// A radius search never gives up, since it has already appended some neighbours.
HL_FUNCTION void walk_tree(const Operands* at, Walk* walk) {
  const DistanceJob* job = at->job;
  Visit stack[32];
  int depth = 1;
  stack[0].node = 1;
  stack[0].bound = 0;
  while (depth > 0 && (walk->budget >= 0 || job->k == 0)) {
    Visit now = stack[--depth];
    while (now.node > 0 && now.node < job->across && !is_beyond(walk, now.bound)) {
      const int left = 2 * now.node;
      now = visit_of(at, walk, left);
      if (is_empty(job, left + 1)) continue;
      const Visit right = visit_of(at, walk, left + 1);
      const bool goes_right = right.bound < now.bound;
      stack[depth] = goes_right ? now : right;
      depth += is_beyond(walk, goes_right ? now.bound : right.bound) ? 0 : 1;
      now = goes_right ? right : now;
    }
    if (is_beyond(walk, now.bound)) continue;
    const int node = now.node < 0 ? -now.node : now.node;
    // Of rows that are all the same, only the first k can be wanted.
    visit_rows(
        at, walk, first_slot(job, node),
        now.node < 0 && job->k > 0 ? min(slots_of(job, node), (int)job->k) : slots_of(job, node));
  }
}

// A query that has failed gets NaN, which loses to any neighbours that it had before.
HL_FUNCTION void store_neighbours(const Operands* at, Walk* walk) {
  const DistanceJob* job = at->job;
  HL_GLOBAL i64* indices =
      (HL_GLOBAL i64*)((HL_GLOBAL char*)at->indices + walk->number * job->indices_step);
  if (walk->budget < 0) list_as_failed(at, walk->number);
  for (int place = (int)job->k - 1; place >= 0; --place) {
    store_distance(stores_float32(job), at->out + walk->number * job->shape.out_step, place,
                   walk->budget < 0 ? (real)NAN : walk->farthest);
    indices[place] = walk->farthest_row;
    const i64 last = place * job->shape.x_rows + walk->thread;
    replace_farthest(at, walk, place, at->spare[last], ((HL_GLOBAL int*)at->spare_indices)[last]);
  }
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  Walk walk;
  walk.thread = at->group * THREADS + ITEM;
  if (walk.thread >= job->shape.x_rows) return;
  walk.number = at->y != 0 ? ((const HL_GLOBAL i64*)at->y)[walk.thread] : walk.thread;
  walk.query = read_point(job, job->x_dtype, at->x + walk.number * job->shape.x_step);
  walk.weights = weights_of(at);
  walk.farthest = job->k == 0 ? whole_of(job->radius) : (real)NAN;
  walk.farthest_row = INT_MAX;
  walk.budget = (int)job->iterations;
  bool has_nan = false;
  HL_UNROLL
  for (int k = 0; k < kMostTreeFeatures; ++k)
    has_nan |= isnan(COORDINATE(walk.query, k)) && COORDINATE(walk.weights, k) != 0;
  if (has_nan) walk.budget = -1;
  for (i64 place = 0; place < job->k; ++place) {
    at->spare[place * job->shape.x_rows + walk.thread] = (real)NAN;
    ((HL_GLOBAL int*)at->spare_indices)[place * job->shape.x_rows + walk.thread] = INT_MAX;
  }
  if (!has_nan) walk_tree(at, &walk);
  if (job->k > 0) store_neighbours(at, &walk);
}
