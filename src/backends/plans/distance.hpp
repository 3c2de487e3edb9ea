// What a back end is given for distances.
#pragma once

#include <algorithm>

#include "formulas/distance/shapes.hpp"

namespace hl {

// These are defined in formulas/distance/metric_list.hpp.
enum Metric : int;
enum class Formula : int;
struct UserMetric;  // in expr.hpp

// Transforms each dense row of the strided loop into a row of dtype `real`. Packing reads any
// dtype. Weights and VI are `real` already, and other kinds read a Measure's dtypes.
struct PreparePlan {
  Address from, to;
  Runs runs;
  int kind;  // see formulas/distance/shapes.h
  hl_dtype dtype;
  hl_dtype real;
  Address weights;  // null, or plain weights; for whitening and projecting, the dense matrix

  [[nodiscard]] bool normalises() const { return kind <= kInverseSpread; }
};

// How many values of dtype `real` a transformed row has.
inline i64 prepared_length(int kind, i64 features, hl_dtype real) {
  if (kind == kPacked) return ceil_div(features, 8 * size_of(real));
  if (kind == kPackedBytes) return ceil_div(features, size_of(real));
  if (kind == kInverseSpread) return 1;
  if (kind == kWhitened) return limit_place(features) + 2;
  return features * (kind == kProjected ? kProjectedWidth : kind == kUnitSum ? 2 : 1);
}

// How two rows are compared. If `real` is HL_F32, their dtypes are floats of at most 32 bits.
struct Measure {
  Metric metric;
  Formula formula;  // an engine replaces it with its exact form where necessary
  double parameter;
  Address weights;  // null for ones; else dense, of dtype `real`, and as the formula reads them
  hl_dtype x_dtype, y_dtype;
  hl_dtype real;
  hl_dtype out_dtype;  // `real`, or HL_F32
  Address factor;      // the matrix that whitened or projected the rows, if any
  int operations = 1;  // for each value of a pair
  // For a formula with kIsUsers. The tiles read its parameters from `weights`.
  const UserMetric* user = nullptr;
};

// One distance for each index of the strided loop. The runs of x and y are dense, and may be empty.
struct PairedPlan {
  Address x, y, out;
  Runs runs;
  Measure measure;
};

struct CdistPlan {
  Address x, y, out;
  CdistShape shape;
  Measure measure;
  bool is_condensed = false;  // y is x, and `out` is the upper triangles as one dense run

  // The rows of x in all entries.
  [[nodiscard]] i64 queries() const { return shape.entries * shape.x_rows; }

  // How many of them, from `first` on and at most `most`, can make a part.
  [[nodiscard]] i64 batch_from(i64 first, i64 most) const {
    if (shape.entries == 1 || most < shape.x_rows)
      return std::min(most, shape.x_rows - first % shape.x_rows);
    return std::min(most - most % shape.x_rows, queries() - first);
  }

  // The same work for the rows of x and y in these ranges, into another matrix. In a batch, the
  // rows of x must lie within one entry, or be whole entries.
  [[nodiscard]] CdistPlan part(i64 x_row, i64 x_rows, i64 y_row, i64 y_rows, Address to,
                               i64 to_step) const {
    const bool is_batch = shape.entries > 1;
    const i64 rows = is_batch ? std::min(x_rows, shape.x_rows) : x_rows;
    return {x + x_row * shape.x_step,
            y + (y_row * shape.y_step + (is_batch ? x_row / shape.x_rows * shape.y_entry_step : 0)),
            to,
            {rows, y_rows, shape.features, shape.x_step, shape.y_step, to_step,
             is_batch ? x_rows / rows : 1, shape.y_entry_step},
            measure};
  }

  // The same work as a PairedPlan. The side with fewer rows is the inner loop, so it stays cached.
  [[nodiscard]] PairedPlan as_pairs() const {
    const int down = shape.x_rows > 1 && shape.x_rows < shape.y_rows ? 0 : 1;
    StridedLoop loop = {
        queries() * shape.y_rows,
        shape.entries > 1  ? 3
        : shape.x_rows > 1 ? 2
                           : 1,
        {0, 0, shape.entries},
        {{}, {}, {shape.x_rows * shape.x_step, shape.y_entry_step, shape.x_rows * shape.out_step}}};
    loop.shape[down] = shape.x_rows;
    loop.strides[down][0] = shape.x_step;
    loop.strides[down][2] = shape.out_step;
    loop.shape[1 - down] = shape.y_rows;
    loop.strides[1 - down][1] = shape.y_step;
    loop.strides[1 - down][2] = size_of(measure.out_dtype);
    return {x, y, out, {loop, shape.features, {}}, measure};
  }
};

}  // namespace hl
