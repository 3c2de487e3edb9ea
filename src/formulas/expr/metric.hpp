// A formula on two rows, in the forms that the distance engines take.
#pragma once

#include <optional>

#include "formulas/distance/metric_list.hpp"
#include "formulas/expr/program.hpp"

namespace hl::expr {

// For the tiles, all that depends on one row is computed first. A prepared row has `width` channels
// for each feature, side by side, and then its scalars. Both inputs are prepared alike.
struct TiledMetric {
  Formula formula;  // whose shape suits
  int width = 0;    // 0 if the formula has no sum over both rows
  int scalars = 0;
  std::vector<Stage> channel_stages, scalar_stages;  // both empty if the rows serve as they are
  Program step;                                      // arrays 0 and 1 are a feature's channels
  Program finish;                                    // and here they are the scalars
  std::string key;
};

struct Metric {
  // The graph has one result, and reads `arrays` arrays.
  Metric(Graph given, int array_count, hl_dtype its_real);

  Graph graph;
  int arrays;
  hl_dtype real;
  // For rows that each have one partner, and for those that have many.
  std::vector<Stage> together, separated;
  // Nothing if the formula needs two passes over a pair, or too many sums or channels.
  std::optional<TiledMetric> tiled;
  int operations = 1;  // for each feature of a pair
};

// In named.cpp. The metrics that are such formulas. Parameter 0 is the number of features.
Graph graph_of(hl::Metric metric, hl_dtype real);

// The arrays of the next function's graphs, after the two rows.
enum { kWeightsArray = 2, kDistanceArray = 3 };

// A graph that has the gradients that a metric's own kernels lack, though not always its value. It
// has no result if the metric has no gradient. Parameter 0 is Minkowski's p.
Graph graph_for_gradients(hl::Metric metric, hl_dtype real);

}  // namespace hl::expr
