#include "formulas/expr/graph.hpp"

namespace hl::expr {
namespace {

bool commutes(int op) {
  return op == HL_OP_ADD || op == HL_OP_MULTIPLY || op == HL_OP_EQUAL || op == HL_OP_NOT_EQUAL ||
         (op >= HL_OP_BITWISE_AND && op <= HL_OP_BITWISE_XOR);
}

}  // namespace

Node Value::node() const { return (*graph)[id]; }
Value Value::constant(double number) const { return graph->constant(dtype(), number); }

Value Graph::add(const Node& node) {
  if (const Value simpler = simplified(*this, node)) return simpler;
  Node ordered = node;
  if (commutes(node.op)) std::sort(ordered.args.begin(), ordered.args.begin() + 2);
  const auto [place, is_new] = ids_.try_emplace(ordered, size());
  if (!is_new) return {this, place->second};

  unsigned traits = node.op == HL_OP_VECTOR ? kIsVector : 0U;
  if (node.op == HL_OP_INPUT || node.op == HL_OP_VECTOR)
    traits |= node.index == 0 ? kReadsX : node.index == 1 ? kReadsY : kReadsOthers;
  for (const int argument : node.arguments()) traits |= traits_[argument];
  nodes_.push_back(ordered);
  traits_.push_back(is_reduction(node.op) ? traits & ~kIsVector : traits);
  return {this, place->second};
}

Value Graph::add(Node node, std::span<const Value> arguments) {
  for (std::size_t k = 0; k < arguments.size(); ++k) node.args[k] = arguments[k].id;
  return add(node);
}

Value Graph::input(int array, i64 cell, hl_dtype dtype) {
  return add({.op = HL_OP_INPUT, .dtype = dtype, .index = array, .bits = cell});
}

Value Graph::constant(hl_dtype dtype, double number) {
  return whole(dtype, is_float(dtype) ? same_bits<i64>(number) : static_cast<i64>(number));
}

Value Graph::whole(hl_dtype dtype, i64 number) {
  return add({.op = HL_OP_CONSTANT, .dtype = dtype, .bits = normalised(dtype, number)});
}

void Graph::set_results(std::span<const Value> values) {
  results.clear();
  for (const Value value : values) results.push_back(value.id);
}

i64 normalised(hl_dtype dtype, i64 bits) {
  visit_dtype(dtype, [&]<class Stored>(Stored) {
    if constexpr (std::is_same_v<Stored, Bool>) {
      bits = bits != 0 ? 1 : 0;
    } else if constexpr (std::is_integral_v<Stored>) {
      bits = static_cast<i64>(static_cast<Stored>(bits));  // NOLINT(bugprone-signed-char-misuse)
    } else {
      bits = same_bits<i64>(to_real<double>(from_real<Stored>(same_bits<double>(bits))));
    }
  });
  return bits;
}

std::vector<int> ancestors(std::span<const Node> nodes, std::span<const int> roots,
                           const Predicate& stops) {
  std::vector<bool> is_needed(nodes.size());
  std::vector<int> found;
  const auto need = [&](int id) {
    if (!is_needed[id]) found.push_back(id);
    is_needed[id] = true;
  };
  std::ranges::for_each(roots, need);
  for (std::size_t next = 0; next < found.size(); ++next) {  // NOLINT(modernize-loop-convert)
    if (!stops || !stops(found[next])) std::ranges::for_each(nodes[found[next]].arguments(), need);
  }
  std::ranges::sort(found);
  return found;
}

std::vector<Value> rebuild(const Graph& graph, std::span<const int> roots, const Predicate& stops,
                           const Maker& make) {
  std::unordered_map<int, Value> made;
  const auto values_of = [&](std::span<const int> ids) {
    std::vector<Value> values;
    for (const int id : ids) values.push_back(made.at(id));
    return values;
  };
  for (const int id : ancestors(graph.nodes(), roots, stops))
    made[id] = make(id, stops && stops(id) ? values_of({}) : values_of(graph[id].arguments()));
  return values_of(roots);
}

int cost_of(const Graph& graph, std::span<const int> roots) {
  int cost = 0;
  for (const int id : ancestors(graph.nodes(), roots)) cost += cost_of(graph[id].op);
  return cost;
}

}  // namespace hl::expr
