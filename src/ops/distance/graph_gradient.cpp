#include "ops/distance/graph_gradient.hpp"

#include <numeric>

#include "backends/evaluation.hpp"
#include "core/recent.hpp"
#include "formulas/expr/gradient.hpp"
#include "formulas/expr/operators.hpp"
#include "ops/distance/formula_metric.hpp"
#include "runtime/devices.hpp"

namespace hl {
namespace {

using expr::Graph;
using expr::Value;
using Stages = std::vector<expr::Stage>;

Value row_of(Graph& graph, int array, hl_dtype real) {
  return graph.add({.op = HL_OP_VECTOR, .dtype = real, .index = array});
}

// `make` gives a graph on that many arrays, if none with this key is cached.
std::shared_ptr<const Stages> stages_of(std::string key, std::size_t arrays, hl_dtype real,
                                        bool gives_vectors, const std::function<Graph()>& make) {
  add_to_key(key, real);
  return recent<Stages>().find(key, [&] {
    return std::make_shared<const Stages>(
        expr::split_in_stages(make(), static_cast<int>(arrays), real, gives_vectors, true));
  });
}

// Runs a graph that has no parameters. Its result is a vector if `out` has an axis for the
// features.
void evaluate(std::string key, const std::function<Graph()>& make, Shape shape, i64 features,
              std::span<const View> arrays, const View& out, Call& call) {
  const bool gives_vectors = out.ndim > std::ssize(shape) + 1;
  Evaluator{call.backend(), call.context(), {}}.run(
      *stages_of(std::move(key), arrays.size(), out.dtype, gives_vectors, make), shape, features,
      arrays, out, out.dtype);
}

View as_rows(const View& dense, i64 length) {
  return View::dense(std::array{dense.count() / length, length}, dense.dtype, dense.device,
                     dense.address);
}

View as_row(const View& dense, int ndim) {
  return with_leading_axes(
      View::dense(std::array{dense.count()}, dense.dtype, dense.device, dense.address), ndim);
}

View positions_of(i64 features, Call& call) {
  std::vector<std::int32_t> positions(features);
  std::iota(positions.begin(), positions.end(), 0);
  return copy_of(View::dense(std::array{features}, HL_I32, kHost, {positions.data()}), HL_I32,
                 call.device(), call.context());
}

View weights_or_ones(const MetricRequest& metric, i64 features, Call& call) {
  if (metric.array() != nullptr) return call.dense_input(*metric.array(), metric.real());
  const View ones = temporary(std::array{features}, metric.real(), call.device(), call.context());
  fill(ones, 1, call.context());
  return ones;
}

// What is differentiated. Its arrays are the two rows and `further`, and then the distances.
struct Source {
  std::string key;
  std::function<Graph()> graph;
  std::vector<View> further;
  std::vector<i64> parameters;
  hl_dtype real;
  i64 cells;  // see Differentiation
};

Source source_of(const MetricRequest& metric, i64 features, int of, Call& call) {
  if (const FormulaMetric* formula = metric.graph()) {
    const bool is_wide = formula->needs_float64() && info_of(call.device()).has_float64;
    UserMetric user = formula->on_device(is_wide ? HL_F64 : metric.real(), call);
    return {"formula" + formula->key(), [forms = user.forms] { return forms->graph; },
            std::move(user.arrays),     std::move(user.parameters),
            user.forms->real,           formula->cells_of(of)};
  }
  return {join("named ", metric.name()),
          [&metric] { return expr::graph_for_gradients(metric.metric(), metric.real()); },
          {weights_or_ones(metric, features, call)},
          {same_bits<i64>(metric.power())},
          metric.real(),
          -1};
}

// Its arrays are the source's, and then the upstream gradient and the features' numbers.
Graph gradient_graph(const Source& source, int of) {
  const int distances = 2 + static_cast<int>(source.further.size());
  const expr::Node upstream = {.op = HL_OP_INPUT, .dtype = source.real, .index = distances + 1};
  Graph graph =
      expr::gradient_of(source.graph(), {of, source.real, {upstream}, source.cells, distances + 2});
  const Value is_spoiled =
      is_nan(graph.input(distances, 0, source.real)) & not_equal(graph.add(upstream), 0);
  for (int& result : graph.results) result = where(is_spoiled, NAN, Value{&graph, result}).id;
  return graph;
}

Value weighted(Metric metric, Value sums, Value w) {
  switch (metric) {
    case metric_seuclidean:
      return where(equal(sums, 0), 0, sums / w);
    case metric_chebyshev:
      return where(equal(w, 0), 0, sums);
    case metric_correlation:
    case metric_cosine:
      return sums * root(w);
    default:
      return sums * w;
  }
}

}  // namespace

bool has_graph_gradient(const MetricRequest& metric) {
  return metric.graph() != nullptr ||
         !expr::graph_for_gradients(metric.metric(), metric.real()).results.empty();
}

void sum_graph_gradient(const Pairs& pairs, const MetricRequest& metric, int of, const View& sum,
                        Call& call) {
  const int ndim = pairs.upstream.ndim + 1;
  const auto by_pairs = [&](View view, int array) {
    if (array > 1) return as_row(view, ndim);
    if (pairs.is_cdist) view = view.with_axis(view.ndim - 1 - array);
    return with_leading_axes(view, ndim);
  };
  const i64 features = pairs.x.last_extent();
  const Source source = source_of(metric, features, of, call);
  std::vector<View> arrays;
  for (const View* rows : {&pairs.x, &pairs.y}) {
    arrays.push_back(by_pairs(call.input(*rows, rows->dtype, Rows::last_dense),
                              static_cast<int>(arrays.size())));
  }
  for (const View& array : source.further) arrays.push_back(as_row(array, ndim));
  for (const View* each : {&pairs.distances, &pairs.upstream})
    arrays.push_back(call.input(*each, each->dtype, Rows::any).with_axis(each->ndim));

  const bool is_row = source.cells < 0;
  const std::shared_ptr<const Stages> stages =
      stages_of(join(of, " ", source.key), arrays.size() + 1, source.real, is_row,
                [&] { return gradient_graph(source, of); });
  const bool reads_positions = std::ranges::any_of(*stages, [&](const expr::Stage& stage) {
    return std::ranges::count(stage.inputs, std::ssize(arrays), &expr::Origin::array) > 0;
  });
  arrays.push_back(reads_positions ? as_row(positions_of(features, call), ndim) : arrays.back());
  const View out = by_pairs(sum, of);
  Evaluator{call.backend(), call.context(), source.parameters}.run(
      *stages, pairs.upstream.shape(), features, arrays, is_row ? out.with_axis(ndim) : out,
      source.real);
}

View rows_for_cosine(const MetricRequest& metric, const View& rows, Call& call) {
  const hl_dtype real = metric.real();
  const i64 features = rows.last_extent();
  const View out = temporary(rows.shape(), real, call.device(), call.context());
  const std::array arrays = {as_rows(call.dense_input(rows, rows.dtype), features),
                             weights_or_ones(metric, features, call).with_axis(0)};
  const auto make = [&] {
    Graph graph;
    Value row = row_of(graph, 0, real);
    const Value w = row_of(graph, 1, real);
    if (metric.metric() == metric_correlation) {
      // This first shift takes out a large mean exactly, and makes a constant row 0.
      row = row - apply(HL_OP_MAX, where(w > 0, row, expr::identity_of(HL_OP_MAX)));
      row = row - sum(w / sum(w) * row);
    }
    graph.results = {(root(w) * row).id};
    return graph;
  };
  evaluate(join("rows of ", metric.name()), make, arrays[0].shape().first(1), features, arrays,
           as_rows(out, features).with_axis(2), call);
  return out;
}

void apply_weights(const MetricRequest& metric, const View& unweighted, const View& out,
                   Call& call) {
  const hl_dtype real = unweighted.dtype;
  const i64 features = out.last_extent();
  const View rows = as_rows(unweighted, features);
  const Argument& given = *metric.array();
  const View weights = call.dense_input(given, real);
  const bool is_matrix = given.ndim == 2;
  const std::vector<View> arrays = is_matrix ? std::vector{rows.with_axis(1), weights.with_axis(0),
                                                           weights.moved_to_end(0).with_axis(0)}
                                             : std::vector{rows, weights.with_axis(0)};
  const auto make = [&] {
    Graph graph;
    const Value sums = row_of(graph, 0, real), w = row_of(graph, 1, real);
    graph.results = {is_matrix ? (0.5 * sum(sums * (w + row_of(graph, 2, real)))).id
                               : weighted(metric.metric(), sums, w).id};
    return graph;
  };
  evaluate(join("weights of ", metric.name()), make, rows.shape().first(is_matrix ? 2 : 1),
           features, arrays, as_rows(out, features).with_axis(2), call);
}

// The sum over pairs of c (x - y) (x - y)^T is that over the rows of both inputs of g x^T, where g
// is the row's own sum of c (x - y).
void outer_products(const View& unweighted, const View& rows, const View& out, Call& call) {
  const hl_dtype real = unweighted.dtype;
  const i64 features = rows.last_extent();
  const View sums = as_rows(unweighted, features).moved_to_end(0);
  const std::array arrays = {sums.with_axis(2), as_rows(rows, features).with_axis(0)};
  const auto make = [&] {
    Graph graph;
    const Value sum = graph.input(0, 0, real);
    graph.results = {where(equal(sum, 0), 0, 0.5 * sum * row_of(graph, 1, real)).id};
    return graph;
  };
  evaluate("outer products", make, sums.shape(), features, arrays, out.with_axis(1).with_axis(3),
           call);
}

}  // namespace hl
