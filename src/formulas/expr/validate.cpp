// Checks a caller's nodes, and finds their dtypes.
#include "core/error.hpp"
#include "core/recent.hpp"
#include "formulas/expr/source.hpp"

namespace hl::expr {
namespace {

int arity_of(const hl_node& node) {
  const int op = node.op;
  if (is_leaf(op)) return 0;
  if (op == HL_OP_JOIN) return node.index;
  if (op == HL_OP_WHERE) return 3;
  const bool is_binary = (op >= HL_OP_LESS && op <= HL_OP_MAXIMUM) ||
                         (op >= HL_OP_BITWISE_AND && op <= HL_OP_COPYSIGN && op != HL_OP_INVERT) ||
                         (op >= HL_OP_POWER && op <= HL_OP_HYPOT);
  return is_binary ? 2 : 1;
}

bool takes(int op, hl_dtype dtype) {
  if (op >= HL_OP_COPYSIGN) return is_float(dtype);
  if (op >= HL_OP_BITWISE_AND) return !is_float(dtype) && (op <= HL_OP_INVERT || dtype != HL_BOOL);
  return dtype != HL_BOOL || (op < HL_OP_LESS && !is_reduction(op));
}

class Validator {
 public:
  explicit Validator(int arrays) : arrays_(arrays) {}

  void add(const hl_node& given) {
    if (given.op < HL_OP_INPUT || given.op > kLastPublicOp)
      refuse(HL_ERROR_VALUE, "has the unknown op ", given.op);
    if (given.op == HL_OP_JOIN && (given.index < 1 || given.index > 3))
      refuse(HL_ERROR_VALUE, "joins ", given.index, " arguments, but may have from 1 to 3");
    Node node = {given.op, {}};
    for (int k = 0; k < arity_of(given); ++k) {
      if (given.args[k] < 0 || given.args[k] >= std::ssize(nodes))
        refuse(HL_ERROR_VALUE, "has the argument ", given.args[k], ", which is no earlier node");
      node.args[k] = given.args[k];
    }
    node.dtype = is_leaf(node.op) || node.op == HL_OP_CAST ? named_dtype(given) : dtype_of(node);
    if (node.op == HL_OP_INPUT || node.op == HL_OP_VECTOR) {
      if (given.index < 0 || given.index >= arrays_)
        refuse(HL_ERROR_VALUE, "reads array ", given.index, ", but there are ", arrays_);
      node.index = given.index;
    } else if (node.op == HL_OP_ELEMENT) {
      node.index = given.index;
    } else if (is_leaf(node.op)) {
      node.bits = normalised(node.dtype, same_bits<i64>(given.value));
      if (!is_float(node.dtype) && node.bits != given.value.whole)
        refuse(HL_ERROR_VALUE, "is ", given.value.whole, ", which is no ", name_of(node.dtype));
    }
    nodes.push_back(node);
  }

  std::vector<Node> nodes;

 private:
  template <class... Parts>
  [[noreturn]] void refuse(hl_status status, const Parts&... parts) const {
    fail(status, "the formula's node ", nodes.size(), " ", parts...);
  }

  [[nodiscard]] hl_dtype named_dtype(const hl_node& given) const {
    if (find_dtype(given.dtype) == nullptr)
      refuse(HL_ERROR_TYPE, "has the unknown dtype ", given.dtype);
    return static_cast<hl_dtype>(given.dtype);
  }

  [[nodiscard]] hl_dtype dtype_of(const Node& node) const {
    std::span arguments = node.arguments();
    if (node.op == HL_OP_WHERE) {
      if (nodes[arguments[0]].dtype != HL_BOOL)
        refuse(HL_ERROR_TYPE, "has a condition of dtype ", name_of(nodes[arguments[0]].dtype));
      arguments = arguments.subspan(1);
    }
    const hl_dtype dtype = nodes[arguments[0]].dtype;
    for (const int other : arguments) {
      if (nodes[other].dtype == dtype) continue;
      refuse(HL_ERROR_TYPE, "has arguments of dtypes ", name_of(dtype), " and ",
             name_of(nodes[other].dtype), "; cast one");
    }
    if (!takes(node.op, dtype))
      refuse(HL_ERROR_TYPE, "has op ", node.op, ", which takes no ", name_of(dtype));
    return is_comparison(node.op) ? HL_BOOL : dtype;
  }

  int arrays_;
};

std::vector<int> read_results(const hl_formula& formula) {
  if (formula.num_results == 0) return {formula.num_nodes - 1};
  if (formula.num_results < 0 || formula.num_results > HL_MAX_RESULTS) {
    fail(HL_ERROR_VALUE, "the formula has ", formula.num_results, " results, but may have up to ",
         HL_MAX_RESULTS);
  }
  if (formula.results == nullptr) fail(HL_ERROR_VALUE, "the formula's results is NULL");
  const std::span results(formula.results, formula.num_results);
  for (const int result : results) {
    if (result < 0 || result >= formula.num_nodes)
      fail(HL_ERROR_VALUE, "the formula's result ", result, " is none of its nodes");
  }
  return {results.begin(), results.end()};
}

void note_reading(const Node& node, Reading& reading) {
  if (reading.op != 0 && (reading.op != node.op || reading.dtype != node.dtype))
    fail(HL_ERROR_VALUE, "the formula reads array ", node.index, " in two ways; pass it twice");
  reading = {node.op, node.dtype};
}

}  // namespace

std::string Source::key() const {
  std::string key;
  add_all_to_key(key, nodes);
  add_all_to_key(key, results);
  return key;
}

Source validate(const hl_formula& formula, int arrays) {
  if (formula.num_nodes < 1 || formula.num_nodes > HL_MAX_NODES) {
    fail(HL_ERROR_VALUE, "the formula has ", formula.num_nodes, " nodes, but may have from 1 to ",
         HL_MAX_NODES);
  }
  if (formula.nodes == nullptr) fail(HL_ERROR_VALUE, "the formula's nodes is NULL");
  Validator validator(arrays);
  validator.nodes.reserve(formula.num_nodes);
  for (const hl_node& node : std::span(formula.nodes, formula.num_nodes)) validator.add(node);

  Source source = {{}, read_results(formula), {}, std::vector<Reading>(arrays)};
  source.nodes.reserve(formula.num_nodes);
  std::vector<int> numbers(formula.num_nodes);
  for (const int id : ancestors(validator.nodes, source.results)) {
    numbers[id] = static_cast<int>(source.nodes.size());
    Node& node = source.nodes.emplace_back(validator.nodes[id]);
    for (int& argument : node.args) argument = argument < 0 ? -1 : numbers[argument];
    if (node.op == HL_OP_INPUT || node.op == HL_OP_VECTOR)
      note_reading(node, source.readings[node.index]);
    if (node.op != HL_OP_PARAMETER) continue;
    node.index = static_cast<int>(source.parameters.size());
    source.parameters.push_back(node.bits);
    node.bits = 0;
  }
  for (int& result : source.results) result = numbers[result];
  return source;
}

}  // namespace hl::expr
