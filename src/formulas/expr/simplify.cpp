// The rules that a graph applies to each new node. Only those for powers change any rounding.
#include <optional>

#include "formulas/expr/operators.hpp"

namespace hl::expr {
namespace {

// Beyond this, products would lose more digits than the library's function.
constexpr int kMostMultipliedPower = 8;

std::optional<double> number_of(Value value) {
  if (!value || value.node().op != HL_OP_CONSTANT) return std::nullopt;
  const i64 bits = value.node().bits;
  return is_float(value.dtype()) ? same_bits<double>(bits) : static_cast<double>(bits);
}

Value power(Value base, double exponent) {
  if (exponent == 0.5) return root(base);
  if (exponent == -1) return 1 / base;
  if (exponent == 0) return base.constant(1);
  if (exponent == 1) return base;
  if (exponent < 0 || exponent > kMostMultipliedPower || exponent != std::floor(exponent))
    return {};
  const Value even = square(power(base, std::floor(exponent / 2)));
  return std::fmod(exponent, 2) == 0 ? even : even * base;
}

// For an operation that commutes, and whose second argument is `number`.
Value with_constant(int op, Value other, std::optional<double> number) {
  if (!number) return {};
  const bool is_whole = !is_float(other.dtype());
  const bool is_true = other.dtype() == HL_BOOL && number == 1;
  switch (op) {
    case HL_OP_ADD:
      return is_whole && number == 0 ? other : Value();
    case HL_OP_MULTIPLY:
      return number == 1 ? other : is_whole && number == 0 ? other.constant(0) : Value();
    case HL_OP_BITWISE_AND:
      return is_true ? other : number == 0 ? other.constant(0) : Value();
    case HL_OP_BITWISE_OR:
      return is_true ? other.constant(1) : number == 0 ? other : Value();
    default:
      return {};
  }
}

}  // namespace

Value simplified(Graph& graph, const Node& node) {
  const auto argument = [&](int k) {
    return node.args[k] < 0 ? Value() : Value{&graph, node.args[k]};
  };
  const Value a = argument(0);
  const Value b = argument(1);
  const Value c = argument(2);
  switch (node.op) {
    case HL_OP_CAST:
    case kReinterpret:
      return a.dtype() == node.dtype ? a : Value();
    case HL_OP_WHERE:
      if (number_of(a) || b.id == c.id) return number_of(a) == 0 ? c : b;
      return node.dtype == HL_BOOL ? (a & b) | (~a & c) : Value();
    case HL_OP_NEGATIVE:
    case HL_OP_INVERT:
      return a.node().op == node.op ? Value{&graph, a.node().args[0]} : Value();
    case HL_OP_ABSOLUTE:
      return a.node().op == node.op || kind_of(node.dtype) == 'u' ? a : Value();
    case HL_OP_MINIMUM:
    case HL_OP_MAXIMUM:
      return a.id == b.id ? a : Value();
    case HL_OP_DIVIDE:
      return number_of(b) == 1 ? a : Value();
    case HL_OP_LEFT_SHIFT:
    case HL_OP_RIGHT_SHIFT:
      return number_of(b) == 0 ? a : Value();
    case HL_OP_POWER:
      return power(a, number_of(b).value_or(-2));
    default:
      if (!b) return {};
      const Value simpler = with_constant(node.op, a, number_of(b));
      return simpler ? simpler : with_constant(node.op, b, number_of(a));
  }
}

}  // namespace hl::expr
