// The named metrics that are written as formulas, and the graphs for the other metrics' gradients.
#include <cmath>

#include "core/error.hpp"
#include "formulas/expr/metric.hpp"
#include "formulas/expr/operators.hpp"

namespace hl::expr {
namespace {

double by_precision(Value like, double single, double wide) {
  return like.dtype() == HL_F32 ? single : wide;
}

// sum (u - v)^2 / (u + v), at two scales. Halves cannot overflow, and raised values keep the digits
// of a tiny result, in which values above 1 can only be equal. Adding the least normal number makes
// 0 of 0 / 0.
Value chisquare(Value u, Value v) {
  const auto at_scale = [&](double scale, double cap) {
    const double least = by_precision(u, 0x1p-126, 0x1p-1022);
    const Value a = scale * minimum(u, cap) + least;
    const Value b = scale * minimum(v, cap) + least;
    return sum((a - b) * ((a - b) / (a + b))) / scale;
  };
  const double up = by_precision(u, 0x1p60, 0x1p600);
  const Value plain = at_scale(0.5, INFINITY);
  return where(plain < 1 / up, at_scale(up, 1), plain);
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
  // No share may underflow to 0, which would decide whether the result is infinite.
  const auto shares = [](Value row) {
    const Value least = row.constant(by_precision(row, 0x1p-149, 0x1p-1074));
    return distribution(row) + where(equal(row, 0), 0, least);
  };
  const Value p = shares(u);
  const Value q = shares(v);
  const Value excess = (p - q) / q;
  const Value is_near = absolute(excess) < 0.5;
  const auto log = [](Value value) { return apply(HL_OP_LOG, value); };
  // A tiny share has lost digits, so its logarithm comes from the row itself.
  const Value top = apply(HL_OP_MAX, v);
  const Value log_q = where(q < by_precision(v, 0x1p-100, 0x1p-960),
                            log(v) - (log(top) + log(sum(v / top))), log(q));
  const Value log_ratio =
      where(is_near, apply(HL_OP_LOG1P, where(is_near, excess, 0)), log(p) - log_q);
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

// Scaled by a power of two, which is a constant to the gradient, so that its squares are in range.
Value near_one(Value row) {
  const Value level = apply(HL_OP_FLOOR, apply(HL_OP_LOG2, apply(HL_OP_MAX, absolute(row))));
  const double most = by_precision(row, 126, 1022);
  return row * apply(HL_OP_EXP2, -minimum(maximum(level, -most), most));
}

Value cosine_distance(Value u, Value v, Value w) {
  u = near_one(u);
  v = near_one(v);
  const Value sizes = root(sum(w * square(u))) * root(sum(w * square(v)));
  return where(equal(sizes, 0), 0, -sum(w * u * v) / sizes);
}

// The square of the Jensen-Shannon distance.
Value divergence(Value u, Value v) {
  const Value p = distribution(u);
  const Value q = distribution(v);
  const auto half = [](Value own, Value other) {
    return where(equal(own, 0), 0, 0.5 * own * apply(HL_OP_LOG, 2 * own / (own + other)));
  };
  return sum(half(p, q) + half(q, p));
}

// A norm D of power p has the gradients of D / p * sum w (|x - y| / D)^p, if that holds D constant.
// Its terms are then in range whenever D is.
Value form_for_gradients(hl::Metric metric, Value u, Value v, Value w, Value distance) {
  const Value gap = absolute(u - v);
  const auto if_apart = [&](Value form) { return where(equal(distance, 0), 0, form); };
  const auto centred = [&](Value row) { return row - sum(w * row) / sum(w); };
  switch (metric) {
    case metric_braycurtis: {
      const Value below = sum(w * absolute(u + v));
      return where(equal(below, 0), 0, sum(w * gap) / below);
    }
    case metric_canberra:
      return sum(w * where(equal(gap, 0), 0, gap / (absolute(u) + absolute(v))));
    case metric_chebyshev:  // its rows have kernels, and its weights only select
      return distance;
    case metric_cityblock:
      return sum(w * gap);
    case metric_correlation:
      return cosine_distance(centred(u), centred(v), w);
    case metric_cosine:
      return cosine_distance(u, v, w);
    case metric_euclidean:
      return if_apart(0.5 * distance * sum(w * square(gap / distance)));
    case metric_jensenshannon:
      return if_apart(divergence(u, v) / (2 * distance));
    case metric_minkowski: {
      const Value p = u.graph->add({HL_OP_PARAMETER, u.dtype()});
      return if_apart(distance / p * sum(w * apply(HL_OP_POWER, gap / distance, p)));
    }
    case metric_seuclidean:
      return if_apart(0.5 * distance * sum(square(gap / distance) / w));
    case metric_sqeuclidean:
      return sum(w * square(gap));
    default:
      return {};
  }
}

}  // namespace

Graph graph_for_gradients(hl::Metric metric, hl_dtype real) {
  Graph graph;
  const auto row = [&](int array) {
    return graph.add({.op = HL_OP_VECTOR, .dtype = real, .index = array});
  };
  const Value u = row(0), v = row(1);
  const Value w = row(kWeightsArray);
  if (const Value form = form_for_gradients(metric, u, v, w, graph.input(kDistanceArray, 0, real)))
    graph.results = {form.id};
  return graph;
}

Graph graph_of(hl::Metric metric, hl_dtype real) {
  Graph graph;
  graph.results = {formula_of(metric, graph, real).id};
  return graph;
}

}  // namespace hl::expr
