// What one kernel computes at each index, and the stages of a graph that needs several kernels.
#pragma once

#include <string>

#include "formulas/expr/graph.hpp"

namespace hl::expr {

// The array from which a reducing program reads its running totals, one in each cell.
constexpr int kTotals = -1;

// Where a result goes.
struct Target {
  int output;
  int cell;
};

// A graph of scalars, with no reductions.
struct Program {
  Program() = default;
  // Without `given_targets`, the results are the cells of one output.
  explicit Program(Graph given, std::vector<Target> given_targets = {});

  // The program that combines each of this one's results with its total so far.
  [[nodiscard]] Program reducing(std::vector<int> kinds) const;

  Graph graph;
  std::vector<Target> targets;
  std::vector<int> reductions;  // for each result of such a program
  bool has_float64 = false;
  int cost = 0;
  std::string key;  // equal only for equal programs
};

// What a program's input is, among the arrays of the graph that it came from.
struct Origin {
  int array;
  bool is_vector;  // it moves along the features; else its cells do

  bool operator==(const Origin&) const = default;
};

struct Stage {
  Program program;
  std::vector<Origin> inputs;
  bool has_features = false;  // it runs for each feature
};

// The stage that computes the graph's results, if it has no reductions. If they read array 0, that
// is its first input.
Stage single_stage(const Graph& graph, std::vector<Target> targets = {});

// The stages of a graph on rows. Each but the last writes the cells of a new array, whose number
// follows the graph's own `arrays`. If it `separates`, what depends on one row is a stage apart,
// which can run once for a row that has many partners.
std::vector<Stage> split_in_stages(const Graph& graph, int arrays, hl_dtype real,
                                   bool gives_vectors, bool separates);

// In lower.cpp. The graph's results on the types that machines have: bools, and numbers of 64 bits
// or, unless `is_wide`, of 32. No shift is then out of range, no integer is divided by 0 or -1, and
// no cast takes a bool or NaN, or gives a bool. A cast to an integer saturates.
Graph lowered(const Graph& graph, bool is_wide = false);
hl_dtype machine_type(hl_dtype dtype, bool is_wide = false);

}  // namespace hl::expr
