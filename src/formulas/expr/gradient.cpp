#include "formulas/expr/gradient.hpp"

#include <numbers>

#include "formulas/expr/operators.hpp"

namespace hl::expr {
namespace {

void add_to(Value& total, Value term) { total = total ? total + term : term; }

// The derivative of r = op(a), or nothing where it is 0.
Value slope_of(int op, Value a, Value r) {
  using namespace std::numbers;
  switch (op) {
    case HL_OP_SQRT:
      return 0.5 / r;
    case HL_OP_CBRT:
      return 1 / (3 * square(r));
    case HL_OP_EXP:
      return r;
    case HL_OP_EXP2:
      return r * ln2;
    case HL_OP_EXPM1:
      return apply(HL_OP_EXP, a);
    case HL_OP_LOG:
      return 1 / a;
    case HL_OP_LOG2:
      return log2e / a;
    case HL_OP_LOG10:
      return log10e / a;
    case HL_OP_LOG1P:
      return 1 / (1 + a);
    case HL_OP_SIN:
      return apply(HL_OP_COS, a);
    case HL_OP_COS:
      return -apply(HL_OP_SIN, a);
    case HL_OP_TAN:
      return 1 + square(r);
    case HL_OP_ARCSIN:
      return 1 / root((1 - a) * (1 + a));
    case HL_OP_ARCCOS:
      return -1 / root((1 - a) * (1 + a));
    case HL_OP_ARCTAN:
      return 1 / (1 + square(a));
    case HL_OP_SINH:
      return apply(HL_OP_COSH, a);
    case HL_OP_COSH:
      return apply(HL_OP_SINH, a);
    case HL_OP_TANH:
      return (1 - r) * (1 + r);
    case HL_OP_ARCSINH:
      return 1 / apply(HL_OP_HYPOT, a, 1);
    case HL_OP_ARCCOSH:
      return 1 / (root(a - 1) * root(a + 1));
    case HL_OP_ARCTANH:
      return 1 / ((1 - a) * (1 + a));
    case HL_OP_ERF:
    case HL_OP_ERFC:
      return (op == HL_OP_ERF ? 2 : -2) * inv_sqrtpi * apply(HL_OP_EXP, -square(a));
    default:
      return {};
  }
}

// The same for r = op(a, b), with respect to the second argument or the first.
Value slope_of(int op, bool is_second, Value a, Value b, Value r) {
  const Value own = is_second ? b : a;
  const Value other = is_second ? a : b;
  switch (op) {
    case HL_OP_MULTIPLY:
      return other;
    case HL_OP_DIVIDE:
      return is_second ? -r / b : 1 / b;
    case HL_OP_FMOD:
      return is_second ? -apply(HL_OP_TRUNC, a / b) : a.constant(1);
    case HL_OP_POWER:
      return is_second ? times(r, apply(HL_OP_LOG, a)) : times(b, apply(op, a, b - 1));
    case HL_OP_ARCTAN2:
      return times(is_second ? -a : b, 1 / (square(a) + square(b)));
    case HL_OP_HYPOT:
      return where(equal(own, 0), 0, own / r);
    case HL_OP_COPYSIGN:
      return is_second ? Value() : where(equal(a, 0), 0, where(equal(a, r), a.constant(1), -1));
    default:  // a minimum or maximum, whose ties share
      return where(equal(own, r), where(equal(other, r), a.constant(0.5), 1), 0);
  }
}

// What the adjoint of `result` adds to that of its argument number `k`, if anything.
Value passed_back(Value result, int k, Value adjoint) {
  const Node node = result.node();
  const Value a = {result.graph, node.args[0]};
  switch (node.op) {
    case HL_OP_SUM:
    case HL_OP_ADD:
      return adjoint;
    case HL_OP_SUBTRACT:
    case HL_OP_NEGATIVE:
      return k == 0 && node.op == HL_OP_SUBTRACT ? adjoint : -adjoint;
    case HL_OP_MAX:
    case HL_OP_MIN:
      return where(equal(a, result), adjoint / sum(cast(equal(a, result), node.dtype)), 0);
    case HL_OP_CAST:
      return cast(adjoint, a.dtype());
    case HL_OP_WHERE:
      return k == 1 ? where(a, adjoint, 0) : where(a, 0, adjoint);
    case HL_OP_ABSOLUTE:
      return where(a > 0, adjoint, where(a < 0, -adjoint, 0));
    default:
      const Value slope = node.args[1] < 0
                              ? slope_of(node.op, a, result)
                              : slope_of(node.op, k == 1, a, {result.graph, node.args[1]}, result);
      return slope ? times(adjoint, slope) : slope;
  }
}

}  // namespace

Graph gradient_of(Graph graph, const Differentiation& wanted) {
  const std::vector<int> ids = ancestors(graph.nodes(), graph.results);
  std::vector<bool> varies(graph.size());
  for (const int id : ids) {
    const Node& node = graph[id];
    const bool is_wanted =
        (node.op == HL_OP_INPUT || node.op == HL_OP_VECTOR) && node.index == wanted.array;
    varies[id] =
        is_float(node.dtype) &&
        (is_wanted || std::ranges::any_of(node.arguments(), [&](int it) { return varies[it]; }));
  }

  // A scalar's adjoint has terms of its own, and terms from each feature that it is repeated for.
  std::vector<Value> adjoints(graph.size()), from_features(graph.size());
  for (std::size_t k = 0; k < graph.results.size(); ++k) {
    const int id = graph.results[k];
    if (varies[id]) add_to(adjoints[id], cast(graph.add(wanted.upstreams[k]), graph[id].dtype));
  }
  std::vector<Value> cells(wanted.cells < 0 ? 1 : wanted.cells);
  for (auto id = ids.rbegin(); id != ids.rend(); ++id) {
    const Node node = graph[*id];
    Value adjoint = adjoints[*id];
    if (from_features[*id]) add_to(adjoint, sum(from_features[*id]));
    if (!adjoint) continue;
    if (node.op == HL_OP_INPUT && wanted.cells < 0) {
      const Value position =
          graph.add({.op = HL_OP_VECTOR, .dtype = HL_I32, .index = wanted.positions});
      add_to(cells[0], where(equal(position, static_cast<double>(node.bits)), adjoint, 0));
    } else if (is_leaf(node.op)) {
      add_to(cells[node.bits], cast(adjoint, wanted.real));
    }
    const bool is_for_features = graph.is_vector(*id) || is_reduction(node.op);
    for (int k = 0; k < std::ssize(node.arguments()); ++k) {
      const int argument = node.args[k];
      const Value term = varies[argument] ? passed_back({&graph, *id}, k, adjoint) : Value();
      const bool is_repeated = is_for_features && !graph.is_vector(argument);
      if (term) add_to((is_repeated ? from_features : adjoints)[argument], term);
    }
  }
  for (Value& cell : cells) cell = cell ? cell : graph.constant(wanted.real, 0);
  graph.set_results(cells);
  return graph;
}

}  // namespace hl::expr
