// Turns the formulas into C++ templates in the including namespace, over its value types.
//
// The formulas are written in the common subset of C++ and OpenCL C, on a value type `real`. A back
// end first defines HL_INLINE and this vocabulary:
//   magnitude(a)  square_root(a)  multiply_add(a, b, c)  multiply_subtract(a, b, c)
//   choose(condition, a, b)
//   by_precision<real>(single, double)   a constant that depends on the precision
// There is no include guard: the CPU back end includes this once for each instruction set.

#define HL_FORMULA      \
  template <class real> \
  HL_INLINE
#define HL_BY_PRECISION(single, wide) by_precision<real>(single, wide)

#include "formulas/arithmetic.h"
#include "formulas/summation.h"
// After summation.h, which they use.
#include "formulas/fourier.h"
#include "formulas/weights.h"

#define HL_KERNEL_TYPE(formula, dtype, type)                     \
  struct formula##_##dtype {                                     \
    using Element = type;                                        \
    static constexpr const char* kName = #formula;               \
    template <class real>                                        \
    static HL_INLINE real apply(real a, real b) {                \
      return formula(a, b, real(kLow<type>), real(kHigh<type>)); \
    }                                                            \
  };
HL_ELEMENTWISE_KERNELS(HL_KERNEL_TYPE)
#undef HL_KERNEL_TYPE

// Calls visitor(K{}), where K has Element and apply.
template <class Visitor>
void visit_arithmetic(Arithmetic wanted, hl_dtype wanted_dtype, Visitor visitor) {
#define HL_CASE(formula, dtype, type) \
  if (wanted == Arithmetic::formula && wanted_dtype == (dtype)) return visitor(formula##_##dtype{});
  HL_ELEMENTWISE_KERNELS(HL_CASE)
#undef HL_CASE
  fail(HL_ERROR_INTERNAL, "no elementwise kernel for ", name_of(wanted_dtype));
}

#undef HL_BY_PRECISION
#undef HL_FORMULA
