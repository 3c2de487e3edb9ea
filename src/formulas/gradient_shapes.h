// The shapes that gradient kernels are given, in the common subset of C++ and OpenCL C. See
// core/strides.h.

// The partners of a row are the rows of the other input that it was compared with.
enum {
  kBroadcast,   // those along `by_partner`
  kCondensed,   // all other rows of its entry in the batch, which has `partners` rows
  kNeighbours,  // k rows, in `indices`
  kNeighbourOf  // the rows whose neighbour it is: `indices` is sorted, and `order` has its pairs
};

typedef struct GradientShape {
  i64 pairing;  // one of the above
  i64 rows, other_rows, features;
  i64 partners;  // of a row; for kNeighbourOf, on average
  i64 k;
  i64 slices;
  i64 metric, gradient;
  StridedLoop by_row, by_partner;  // their operands count the other input's rows, and pairs
} GradientShape;

// The border of a filter along the middle axis of a dense array of outer x padded length x inner.
typedef struct BorderShape {
  i64 outer, length, inner;
  i64 before, after;
  i64 edges;  // only this many pixels, half at each end, have copies
  i64 border;
} BorderShape;

// The first of `count` terms that belongs to a slice.
HL_FUNCTION i64 slice_start(i64 slice, i64 slices, i64 count) {
  return quotient(count * slice, slices);
}
