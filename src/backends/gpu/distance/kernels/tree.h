// A balanced k-d tree of y_rows rows, in `table`. Node 1 is the root, and node j has the children
// 2 j and 2 j + 1. There are `across` leaves, a power of two, and those past the last row are
// empty. The table has each node's low and high corner, then the rows in the order of the leaves,
// and then their numbers. Corners and rows are `pitch` values long.

#define MOST_FOURS ((int)kMostTreeFeatures / kFour)

typedef struct Point {
  Four fours[MOST_FOURS];
} Point;
#define COORDINATE(point, k) LANE((point).fours[(k) / kFour], (k) % kFour)

HL_FUNCTION HL_GLOBAL real* box_of(const Operands* at, i64 node) {
  return (HL_GLOBAL real*)at->table + 2 * node * at->job->pitch;
}
HL_FUNCTION HL_GLOBAL real* row_in(const Operands* at, i64 slot) {
  return box_of(at, 2 * at->job->across) + slot * at->job->pitch;
}
HL_FUNCTION HL_GLOBAL int* numbers_of(const Operands* at) {
  return (HL_GLOBAL int*)row_in(at, at->job->shape.y_rows);
}

// How many slots a node has, and the first of them.
HL_FUNCTION int slots_of(const DistanceJob* job, int node) {
  return (int)(job->across * kLeafRows) >> (31 - leading_zeros(node));
}
HL_FUNCTION int first_slot(const DistanceJob* job, int node) {
  return (node ^ 1 << (31 - leading_zeros(node))) * slots_of(job, node);
}
HL_FUNCTION bool is_empty(const DistanceJob* job, int node) {
  return first_slot(job, node) >= job->shape.y_rows;
}

HL_FUNCTION bool has_four(const DistanceJob* job, int j) { return j == 0 || job->pitch > kFour; }

HL_FUNCTION Point load_point(const DistanceJob* job, const HL_GLOBAL real* from) {
  Point point = {0};
  HL_UNROLL
  for (int j = 0; j < MOST_FOURS; ++j) {
    if (has_four(job, j)) point.fours[j] = aligned_four(from + j * kFour);
  }
  return point;
}

// From a row of the caller's, padded with zeros.
HL_FUNCTION Point read_point(const DistanceJob* job, i64 dtype, const HL_GLOBAL char* row) {
  Point point = {0};
  HL_UNROLL
  for (int j = 0; j < MOST_FOURS; ++j) {
    if (has_four(job, j))
      point.fours[j] = read_four(job, dtype, row, j * kFour, (int)job->shape.features - j * kFour);
  }
  return point;
}

HL_FUNCTION Point weights_of(const Operands* at) {
  Point point;
  HL_UNROLL
  for (int j = 0; j < MOST_FOURS; ++j)
    point.fours[j] = fetch_weights(at, j * kFour, (int)at->job->shape.features - j * kFour);
  return point;
}

// The point of a node's box that is nearest to the query. `is_point` says that its rows are all the
// same. They are then in the order of their numbers.
HL_FUNCTION Point nearest_in(const Operands* at, int node, const Point* query, bool* is_point) {
  Point low = load_point(at->job, box_of(at, node));
  const Point high = load_point(at->job, box_of(at, node) + at->job->pitch);
  *is_point = true;
  HL_UNROLL
  for (int k = 0; k < kMostTreeFeatures; ++k) {
    if (!has_four(at->job, k / kFour)) break;
    *is_point &= COORDINATE(low, k) == COORDINATE(high, k);
    COORDINATE(low, k) = fmin(fmax(COORDINATE(*query, k), COORDINATE(low, k)), COORDINATE(high, k));
  }
  return low;
}
