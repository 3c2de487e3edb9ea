// Lets C++ write formulas into a graph. A number takes the dtype of the other operand.
#pragma once

#include "formulas/expr/graph.hpp"

namespace hl::expr {

struct Term {
  Term(Value given) : value(given) {}
  Term(double given) : number(given) {}

  [[nodiscard]] Value beside(const Term& other) const {
    return value ? value : other.value.constant(number);
  }

  Value value;
  double number = 0;
};

inline Value apply(int op, Value a) { return a.graph->add({op, a.dtype(), {a.id, -1, -1}}); }

inline Value apply(int op, Term first, Term second) {
  const Value a = first.beside(second);
  const Value b = second.beside(first);
  return a.graph->add({op, is_comparison(op) ? HL_BOOL : a.dtype(), {a.id, b.id, -1}});
}

// For the operations whose result has another dtype than their argument.
inline Value convert(int op, Value a, hl_dtype dtype, int index = 0) {
  return a.graph->add({op, dtype, {a.id, -1, -1}, index});
}

inline Value cast(Value a, hl_dtype dtype) { return convert(HL_OP_CAST, a, dtype); }

inline Value where(Value condition, Term first, Term second) {
  const Value a = first.beside(second);
  const Value b = second.beside(first);
  return a.graph->add({HL_OP_WHERE, a.dtype(), {condition.id, a.id, b.id}});
}

#define HL_BINARY(name, op) \
  inline Value name(Term a, Term b) { return apply(op, a, b); }
HL_BINARY(operator+, HL_OP_ADD)
HL_BINARY(operator-, HL_OP_SUBTRACT)
HL_BINARY(operator*, HL_OP_MULTIPLY)
HL_BINARY(operator/, HL_OP_DIVIDE)
HL_BINARY(operator&, HL_OP_BITWISE_AND)
HL_BINARY(operator|, HL_OP_BITWISE_OR)
HL_BINARY(operator<<, HL_OP_LEFT_SHIFT)
HL_BINARY(operator>>, HL_OP_RIGHT_SHIFT)
HL_BINARY(operator<, HL_OP_LESS)
HL_BINARY(operator<=, HL_OP_LESS_EQUAL)
HL_BINARY(equal, HL_OP_EQUAL)
HL_BINARY(not_equal, HL_OP_NOT_EQUAL)
HL_BINARY(minimum, HL_OP_MINIMUM)
HL_BINARY(maximum, HL_OP_MAXIMUM)
#undef HL_BINARY

inline Value operator>(Term a, Term b) { return b < a; }
inline Value operator-(Value a) { return apply(HL_OP_NEGATIVE, a); }
inline Value operator~(Value a) { return apply(HL_OP_INVERT, a); }
inline Value absolute(Value a) { return apply(HL_OP_ABSOLUTE, a); }
inline Value root(Value a) { return apply(HL_OP_SQRT, a); }
inline Value square(Value a) { return a * a; }
inline Value sum(Value a) { return apply(HL_OP_SUM, a); }
inline Value is_nan(Value a) { return not_equal(a, a); }

// A product that is 0 if a factor is, even beside an infinity or NaN.
inline Value times(Value a, Value b) { return where(equal(a, 0) | equal(b, 0), 0, a * b); }

// What a reduction of floats starts from.
constexpr double identity_of(int reduction) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return reduction == HL_OP_SUM ? 0 : reduction == HL_OP_MAX ? -kInfinity : kInfinity;
}

}  // namespace hl::expr
