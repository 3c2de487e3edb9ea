// What a back end is given for a caller's formula.
#pragma once

#include <memory>

#include "core/view.hpp"
#include "formulas/expr/metric.hpp"

namespace hl {

// Makes the cells of input 0 its neighbours. On each axis, tap t of output i is at i + t - before,
// which lies less than the input's length beyond its ends.
struct Neighbours {
  std::array<i64, kMaxAxes> taps, before;
  std::array<i64, kMaxAxes> cell_steps;  // what one more tap adds to a cell's number
  int border;
  double cval;

  [[nodiscard]] i64 tap_of(i64 cell, int axis) const {
    return cell / cell_steps[axis] % taps[axis];
  }
};

// Runs a program at each index of a shape of at least one axis. Every array has those axes, and
// then one of cells. A program with one result may write over the very elements that it reads.
struct MapPlan {
  const expr::Program& program;
  std::span<const i64> parameters;
  std::vector<View> arrays;  // the program's inputs, and then its outputs
  int inputs;
  const Neighbours* window = nullptr;

  [[nodiscard]] int ndim() const { return arrays.back().ndim - 1; }
  [[nodiscard]] Shape shape() const { return arrays.back().shape().first(ndim()); }
};

// Runs a reducing program along the inputs' last axis but the cells, which is `length` long. The
// one output has an index on that axis for each `segment` terms.
struct ReducePlan : MapPlan {
  i64 length, segment;
  bool is_along_memory;  // else neighbouring outputs have neighbouring terms
};

// A metric's formula for one call. Each array is one dense row, on the call's device.
struct UserMetric {
  std::shared_ptr<const expr::Metric> forms;
  std::vector<i64> parameters;
  std::vector<View> arrays;  // those after the two rows
};

}  // namespace hl
