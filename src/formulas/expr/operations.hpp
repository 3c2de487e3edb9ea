// The operations of an expression graph: those of hl_op, and those that only lowering makes.
#pragma once

#include <hotloop/hotloop.h>

// The operations that each back end takes from its maths library.
// X(operation, its name in C, how many arguments it has)
// clang-format off
#define HL_LIBRARY_FUNCTIONS(X) \
  X(HL_OP_FMOD, fmod, 2)     X(HL_OP_POWER, pow, 2)     X(HL_OP_ARCTAN2, atan2, 2) \
  X(HL_OP_HYPOT, hypot, 2)   X(HL_OP_CBRT, cbrt, 1)     X(HL_OP_EXP, exp, 1) \
  X(HL_OP_EXP2, exp2, 1)     X(HL_OP_EXPM1, expm1, 1)   X(HL_OP_LOG, log, 1) \
  X(HL_OP_LOG2, log2, 1)     X(HL_OP_LOG10, log10, 1)   X(HL_OP_LOG1P, log1p, 1) \
  X(HL_OP_SIN, sin, 1)       X(HL_OP_COS, cos, 1)       X(HL_OP_TAN, tan, 1) \
  X(HL_OP_ARCSIN, asin, 1)   X(HL_OP_ARCCOS, acos, 1)   X(HL_OP_ARCTAN, atan, 1) \
  X(HL_OP_SINH, sinh, 1)     X(HL_OP_COSH, cosh, 1)     X(HL_OP_TANH, tanh, 1) \
  X(HL_OP_ARCSINH, asinh, 1) X(HL_OP_ARCCOSH, acosh, 1) X(HL_OP_ARCTANH, atanh, 1) \
  X(HL_OP_ERF, erf, 1)       X(HL_OP_ERFC, erfc, 1)
// clang-format on

namespace hl::expr {

constexpr int kLastPublicOp = HL_OP_ERFC;

enum : int {
  kRoundTo = kLastPublicOp + 1,  // a float, to the narrower dtype `index`
  // The rest occur only in a GPU's kernels.
  kReinterpret,      // the same bits in another dtype
  kFromHalf,         // the bits of a float16, as a float32
  kToHalf,           // and back
  kRoughReciprocal,  // of a normal float32, to 1 ulp
  kMultiplyAdd,      // a * b + c, with one rounding
  kThread,           // the thread's number in the grid
  kWord,             // the kernel's argument number `index`
  kLoad,             // `bits` bytes of array number `index`, from the offset in its argument
  kLane,             // word number `index` of those
  kVariable,         // the one value that may change
  kExchange          // the first argument of the thread whose number differs by the second's bit
};

// The C name of a library function, or null for any other operation.
constexpr const char* function_name(int op) {
  switch (op) {
#define HL_CASE(code, name, arity) \
  case code:                       \
    return #name;
    HL_LIBRARY_FUNCTIONS(HL_CASE)
#undef HL_CASE
    default:
      return nullptr;
  }
}

constexpr bool is_leaf(int op) { return op <= HL_OP_PARAMETER; }
constexpr bool is_reduction(int op) { return op >= HL_OP_SUM && op <= HL_OP_MIN; }
constexpr bool is_comparison(int op) { return op >= HL_OP_LESS && op <= HL_OP_NOT_EQUAL; }

// What a reduction does to two of its terms.
constexpr int combiner_of(int reduction) {
  return reduction == HL_OP_SUM   ? HL_OP_ADD
         : reduction == HL_OP_MAX ? HL_OP_MAXIMUM
                                  : HL_OP_MINIMUM;
}

// Roughly, in instructions.
constexpr int cost_of(int op) {
  if (is_leaf(op) || op == HL_OP_ABSOLUTE || op == HL_OP_NEGATIVE) return 0;
  if (op == HL_OP_DIVIDE || op == HL_OP_SQRT) return 6;
  if (op == HL_OP_POWER || op == HL_OP_FMOD) return 80;
  return function_name(op) != nullptr ? 25 : 1;
}

}  // namespace hl::expr
