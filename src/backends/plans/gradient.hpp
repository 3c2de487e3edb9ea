// The kernels of the gradients, and their plans. Every array is of dtype `real` unless it holds
// indices.
//
// A gradient is a sum of many terms for each of few outputs. There are no atomics: the terms are
// cut into slices by their shape alone, each slice has an output of its own, and the API adds
// those.
#pragma once

#include "backends/context.hpp"
#include "backends/plans/distance.hpp"
#include "backends/plans/filter.hpp"

// The formulas in formulas/distance/gradients.h.
#define HL_SLOPES(X) X(contrast) X(gaps) X(largest) X(powers) X(products) X(quotients) X(squares)

namespace hl {

#define HL_ENUMERATOR(name) name,
enum class Slope { HL_SLOPES(HL_ENUMERATOR) };
#undef HL_ENUMERATOR

// Which rows of the other input each row was compared with: its partners. A pair's number is its
// place among the dense distances.
struct Pairing {
  enum Kind {
    kBroadcast,   // the stops of the walks
    kCondensed,   // all other rows
    kNeighbours,  // k rows, in `indices`
    kNeighbourOf  // the rows whose neighbour it is: `indices` is sorted, and `order` has its pairs
  };
  Kind kind;
  i64 rows;
  i64 other_rows;
  i64 partners;  // of a row; for kNeighbourOf, on average
  // The operands count the other's rows, and pairs.
  StridedLoop by_row, by_partner;
  i64 k;
  const i64* indices;
  const i64* order;
};

// out[slice][row] = the sum, over that slice of the row's partners, of upstream * d distance / d
// row.
struct SlopePlan {
  Address own, others, out;        // dense rows
  Address upstream, distances;     // for each pair
  Address gaps;                    // for Bray-Curtis, each pair's cityblock distance
  Address own_sizes, other_sizes;  // for cosine, each row's length
  Pairing pairing;
  i64 features;
  i64 slices;
  Metric metric;
  Slope slope;
  double power;
  hl_dtype real;
};

// The border of a filter along the middle axis of dense outer x length x inner arrays.
struct FoldPlan {
  Address padded, out;  // `padded` is longer by before + after
  i64 outer, length, inner;
  i64 before, after;
  i64 border;
  hl_dtype real;
};

// out[slice][i][j] = the sum, over that slice of the pixels, of upstream[y][x] times the pixel that
// weight (i, j) meets there. In `shape`, upstream stands for the output.
struct TapsPlan {
  Address image, upstream, out;
  FilterShape shape;
  double cval;
  i64 slices;
  hl_dtype real;
};

class Gradients {
 public:
  virtual ~Gradients() = default;

  // How many slices would keep the device busy.
  [[nodiscard]] virtual i64 slices_for(const SlopePlan& plan) const = 0;
  [[nodiscard]] virtual i64 slices_for(const TapsPlan& plan) const = 0;

  virtual void slopes(const SlopePlan& plan, Context& context) = 0;
  // Fills plan.gaps, for a pairing of kNeighbours.
  virtual void neighbour_gaps(const SlopePlan& plan, Context& context) = 0;
  // A stable sort of int64 keys, which also gives the place that each had.
  virtual void sort(Address keys, i64 count, Address sorted, Address order, Context& context) = 0;

  // Adds each pixel of the border to the pixel that it stood for.
  virtual void fold(const FoldPlan& plan, Context& context) = 0;
  virtual void taps(const TapsPlan& plan, Context& context) = 0;
};

// The first of `count` things that belongs to a slice.
HL_HOST_DEVICE i64 slice_start(i64 slice, i64 slices, i64 count) {
  return quotient(count * slice, slices);
}

}  // namespace hl
