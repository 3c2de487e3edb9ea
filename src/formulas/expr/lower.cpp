// Computes narrow dtypes in wider ones, and defines what machines leave undefined.
#include "formulas/expr/operators.hpp"
#include "formulas/expr/program.hpp"

namespace hl::expr {
namespace {

double bits_in(hl_dtype dtype) { return static_cast<double>(8 * size_of(dtype)); }

hl_dtype with_sign(hl_dtype dtype, bool is_signed) {
  return size_of(dtype) == 8 ? (is_signed ? HL_I64 : HL_U64) : (is_signed ? HL_I32 : HL_U32);
}

// Rounds or wraps a machine's value to `dtype`.
Value narrowed(Value value, hl_dtype dtype) {
  if (dtype == HL_BOOL || size_of(dtype) == size_of(value.dtype())) return value;
  if (is_float(dtype)) return convert(kRoundTo, value, value.dtype(), dtype);
  if (kind_of(dtype) == 'u') return value & (std::exp2(bits_in(dtype)) - 1);
  const double spare = bits_in(value.dtype()) - bits_in(dtype);
  return (value << spare) >> spare;
}

Value lowered_cast(Value value, hl_dtype type) {
  if (type == HL_BOOL) return not_equal(value, 0);
  if (value.dtype() == HL_BOOL) return where(value, value.graph->constant(type, 1), 0);
  if (!is_float(value.dtype()) || is_float(type)) return cast(value, type);
  const Value number = where(is_nan(value), 0, value);
  const Value whole = cast(cast(number, with_sign(type, true)), type);
  return kind_of(type) == 'i' ? whole : where(number < 0, whole, cast(number, type));
}

Value lowered_division(int op, Value a, Value b) {
  const Value is_zero = equal(b, 0);
  if (kind_of(a.dtype()) == 'u') return where(is_zero, 0, apply(op, a, where(is_zero, 1, b)));
  const Value negates = equal(b, -1);
  const Value plain = where(is_zero, 0, apply(op, a, where(is_zero | negates, 1, b)));
  return op == HL_OP_DIVIDE ? where(negates, -a, plain) : plain;
}

Value lowered_shift(int op, Value a, Value count) {
  const double last = bits_in(a.dtype()) - 1;
  const Value is_within = cast(count, with_sign(a.dtype(), false)) <= last;
  const Value shifted = apply(op, a, where(is_within, count, last));
  const bool keeps_sign = op == HL_OP_RIGHT_SHIFT && kind_of(a.dtype()) == 'i';
  return keeps_sign ? shifted : where(is_within, shifted, 0);
}

// Whether its result lies in its dtype, whatever type it is computed in.
bool stays_in_dtype(const Node& node) {
  const int op = node.op;
  if (op == HL_OP_INPUT) return node.dtype != HL_F32;  // which any array may be converted to
  if (op == HL_OP_NEGATIVE || op == HL_OP_ABSOLUTE) return is_float(node.dtype);
  return is_leaf(op) || op == HL_OP_WHERE || op == HL_OP_MINIMUM || op == HL_OP_MAXIMUM ||
         op == HL_OP_FMOD || (op >= HL_OP_BITWISE_AND && op <= HL_OP_BITWISE_XOR) ||
         (op >= HL_OP_RIGHT_SHIFT && op <= HL_OP_RINT);
}

Value on_machine(Graph& graph, const Node& node, std::span<const Value> arguments) {
  if (node.op == HL_OP_CAST) return lowered_cast(arguments[0], node.dtype);
  if ((node.op == HL_OP_DIVIDE || node.op == HL_OP_FMOD) && !is_float(node.dtype))
    return lowered_division(node.op, arguments[0], arguments[1]);
  if (node.op == HL_OP_LEFT_SHIFT || node.op == HL_OP_RIGHT_SHIFT)
    return lowered_shift(node.op, arguments[0], arguments[1]);
  return graph.add(node, arguments);
}

}  // namespace

hl_dtype machine_type(hl_dtype dtype, bool is_wide) {
  if (dtype == HL_BOOL || size_of(dtype) == 8) return dtype;
  if (is_float(dtype)) return is_wide ? HL_F64 : HL_F32;
  return with_sign(is_wide ? HL_I64 : HL_I32, kind_of(dtype) == 'i');
}

Graph lowered(const Graph& graph, bool is_wide) {
  Graph low;
  low.set_results(rebuild(graph, graph.results, {}, [&](int id, std::span<const Value> arguments) {
    Node node = graph[id];
    node.dtype = machine_type(node.dtype, is_wide);
    const Value value = on_machine(low, node, arguments);
    return stays_in_dtype(graph[id]) ? value : narrowed(value, graph[id].dtype);
  }));
  return low;
}

}  // namespace hl::expr
