// Differentiates an unrolled graph, in reverse mode.
#pragma once

#include "formulas/expr/graph.hpp"

namespace hl::expr {

struct Differentiation {
  int array;  // whose gradient is wanted
  hl_dtype real;
  std::vector<Node> upstreams;  // a leaf for each result
  // The length of the array's vector or, for a row that stays whole, -1. The graph then gives one
  // value for each feature, and may read the features' numbers from the HL_I32 array `positions`.
  i64 cells;
  int positions = 0;
};

// A graph with a result for each cell. A product with a factor of 0 counts as 0, even beside an
// infinity or NaN, so nothing comes through a branch that was not taken, or from a root of 0.
Graph gradient_of(Graph graph, const Differentiation& wanted);

}  // namespace hl::expr
