// A caller's formula once it is validated, and the graph that its vectors unroll to.
#pragma once

#include <optional>
#include <string>

#include "formulas/expr/graph.hpp"

namespace hl::expr {

// How the results depend on one array.
struct Reading {
  int op = 0;  // HL_OP_INPUT or HL_OP_VECTOR, or 0 if they do not
  hl_dtype dtype{};
};

struct Source {
  std::vector<Node> nodes;  // only those that the results need
  std::vector<int> results;
  std::vector<i64> parameters;  // as a constant's bits
  std::vector<Reading> readings;

  // All but the parameters.
  [[nodiscard]] std::string key() const;
};

// Throws unless the nodes are well formed, and read only so many arrays.
Source validate(const hl_formula& formula, int arrays);

struct Unrolled {
  Graph graph;                // with a result for each element of the source's results
  std::vector<i64> channels;  // how many elements each of those has, or -1 for a scalar
};

// A metric's long vectors stay whole, and its floats all have one dtype.
struct Rows {
  i64 features;
  hl_dtype real;
};

// Turns vectors into scalars. `lengths` has the length of each array's vector. Throws if the
// lengths do not suit the nodes, or the graph grows too large.
Unrolled unroll(const Source& source, std::span<const i64> lengths, std::optional<Rows> rows = {});

}  // namespace hl::expr
