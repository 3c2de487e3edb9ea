// Turns the formulas into C++ templates in the including namespace, over its value types.
//
// The formulas are written in the common subset of C++ and OpenCL C, on a value type `real`. A back
// end first defines HL_INLINE and this vocabulary:
//   magnitude(a)  square_root(a)  multiply_add(a, b, c)  multiply_subtract(a, b, c)
//   choose(condition, a, b)
//   add_quotient(sum, a, b)   sum + a / b to within 2 ulp, for b well inside the normal range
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
#include "formulas/metrics.h"
#include "formulas/weights.h"

// A distance formula as a type, for the engines to be instantiated on.
#define HL_FORMULA_TYPE(type, name)                                        \
  struct type {                                                            \
    static constexpr int kSums = name##_sums;                              \
    static constexpr int kWidth = name##_width;                            \
    static constexpr const char* kName = #name;                            \
    template <class real>                                                  \
    static HL_INLINE void step(real* sums, const real* x, const real* y) { \
      name##_step(sums, x, y);                                             \
    }                                                                      \
    template <class real>                                                  \
    static HL_INLINE real finish(const real* sums) {                       \
      return name##_finish(sums);                                          \
    }                                                                      \
  };

#define HL_METRIC_TYPE(name, fast, aliases)                            \
  struct name##_metric {                                               \
    HL_FORMULA_TYPE(Exact, name)                                       \
    HL_FORMULA_TYPE(Fast, fast)                                        \
    static constexpr bool kHasFast = std::string_view(#name) != #fast; \
  };
HL_METRICS(HL_METRIC_TYPE)
#undef HL_METRIC_TYPE
#undef HL_FORMULA_TYPE

// Calls visitor(M{}), where M has Exact, Fast and kHasFast.
template <class Visitor>
void visit_metric(Metric metric, Visitor visitor) {
#define HL_CASE(name, fast, aliases) \
  if (metric == Metric::name) return visitor(name##_metric{});
  HL_METRICS(HL_CASE)
#undef HL_CASE
}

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
