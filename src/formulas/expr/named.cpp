// The named metrics that are written as formulas.
#include "core/error.hpp"
#include "formulas/expr/metric.hpp"
#include "formulas/expr/operators.hpp"

namespace hl::expr {
namespace {

double by_precision(Value like, double single, double wide) {
  return like.dtype() == HL_F32 ? single : wide;
}

// sum (u - v)^2 / (u + v). Halves cannot overflow, and the least normal number makes 0 of 0 / 0.
Value chisquare(Value u, Value v) {
  const auto half = [](Value row) {
    return where(equal(row, 0), by_precision(row, 0x1p-126, 0x1p-1022), 0.5 * row);
  };
  const Value difference = half(u) - half(v);
  return 2 * sum(difference * (difference / (half(u) + half(v))));
}

// Scaled to sum to 1, in two steps so that the sum cannot overflow.
Value distribution(Value row) {
  const Value scaled = row / apply(HL_OP_MAX, row);
  return scaled / sum(scaled);
}

Value hellinger(Value u, Value v) {
  const Value difference = root(distribution(u)) - root(distribution(v));
  return minimum(root(0.5 * sum(square(difference))), 1);
}

// sum p log(p / q). With q - p added to each, no term is negative, so the sum does not cancel.
Value kullback_leibler(Value u, Value v) {
  const Value p = distribution(u);
  const Value q = distribution(v);
  const Value excess = (p - q) / q;
  const Value is_near = absolute(excess) < 0.5;
  const Value log_ratio = where(is_near, apply(HL_OP_LOG1P, where(is_near, excess, 0)),
                                apply(HL_OP_LOG, p) - apply(HL_OP_LOG, q));
  return maximum(sum(where(equal(p, 0), q, p * log_ratio - (p - q))), 0);
}

// The angle between two points, each a latitude and a longitude. The second sum is 1 less the
// first, but keeps its digits for points that are nearly opposite.
Value haversine(Graph& graph, hl_dtype real) {
  const auto half = [&](int row, int cell) { return 0.5 * graph.input(row, cell, real); };
  const auto sine = [](Value angle) { return square(apply(HL_OP_SIN, angle)); };
  const Value cosines =
      apply(HL_OP_COS, graph.input(0, 0, real)) * apply(HL_OP_COS, graph.input(1, 0, real));
  const Value apart = half(0, 1) - half(1, 1);
  const Value near = sine(half(0, 0) - half(1, 0)) + cosines * sine(apart);
  const Value far = sine(half(0, 0) + half(1, 0)) + cosines * square(apply(HL_OP_COS, apart));
  return 2 * apply(HL_OP_ARCTAN2, root(maximum(near, 0)), root(maximum(far, 0)));
}

// Over the features that both rows have, scaled up to all. The squares are summed at three scales,
// of which one is in range.
Value nan_euclidean(Value u, Value v, Value features) {
  const Value is_missing = is_nan(u) | is_nan(v);
  const Value difference = where(is_missing, 0, u - v);
  const double scale = by_precision(u, 0x1p90, 0x1p600);
  const Value plain = sum(square(difference));
  const Value length =
      where(plain < 1 / scale, root(sum(square(difference * scale))) / scale,
            where(plain > scale, root(sum(square(difference * (1 / scale)))) * scale, root(plain)));
  return length * root(features / sum(where(is_missing, 0, u.constant(1))));
}

Value formula_of(hl::Metric metric, Graph& graph, hl_dtype real) {
  const Value u = graph.add({.op = HL_OP_VECTOR, .dtype = real, .index = 0});
  const Value v = graph.add({.op = HL_OP_VECTOR, .dtype = real, .index = 1});
  switch (metric) {
    case metric_chisquare:
      return chisquare(u, v);
    case metric_hellinger:
      return hellinger(u, v);
    case metric_kullback_leibler:
      return kullback_leibler(u, v);
    case metric_haversine:
      return haversine(graph, real);
    case metric_nan_euclidean:
      return nan_euclidean(u, v, graph.add({HL_OP_PARAMETER, real}));
    default:
      fail(HL_ERROR_INTERNAL, "the metric has no formula");
  }
}

}  // namespace

Graph graph_of(hl::Metric metric, hl_dtype real) {
  Graph graph;
  graph.results = {formula_of(metric, graph, real).id};
  return graph;
}

}  // namespace hl::expr
