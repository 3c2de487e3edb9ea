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

#include "formulas/summation.h"
// After summation.h, which they use.
#include "formulas/filter/box.h"
#include "formulas/filter/butterflies.h"
#include "formulas/filter/weight_scaling.h"

#undef HL_BY_PRECISION
#undef HL_FORMULA
