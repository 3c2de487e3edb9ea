// Turns the distance formulas into C++ templates, as instantiate.inc does for the others, which
// come first. They need HL_FUNCTION, and more vocabulary:
//   add_quotient(sum, a, b)        sum + a / b to within 2 ulp, for b well inside the normal range
//   divide(a, b)                   a / b, for a <= b and b far enough from overflow to invert
//   fused(a, b, c)                 a * b + c, with one rounding on every device
//   larger_size(a, b)              of two that are not negative; NaN if either is
//   log_two(a)  exp_two(a)  natural_log(a)   the last for normal numbers, to 2 ulp
//   common_bits(a, b)  count_bits(a)  add_whole(a, b)  subtract_whole(a, b)  value_of_whole(a)
//   unlike_bits(a, b)  is_same_whole(a, b)   these treat a value's bits as an integer
//   kIsSingle<real>

#define HL_FORMULA      \
  template <class real> \
  HL_INLINE
#define HL_BY_PRECISION(single, wide) by_precision<real>(single, wide)
#define HL_IS_SINGLE kIsSingle<real>

#include "formulas/distance/row_transforms.h"
// After row_transforms.h, which they use.
#include "formulas/distance/metrics.h"
// After metrics.h.
#include "formulas/distance/cosine.h"
#include "formulas/distance/mahalanobis.h"
#include "formulas/distance/minkowski.h"
#include "formulas/distance/screen.h"

#define HL_DECLARATION(name, ...) struct name##_formula;
HL_FORMULAS(HL_DECLARATION)
#undef HL_DECLARATION

// A formula as a type, for the engines to be instantiated on.
#define HL_FORMULA_TYPE(name, exact, if_extreme, sums, width, operations, on_load, on_merge, \
                        traits)                                                              \
  struct name##_formula {                                                                    \
    static constexpr FormulaInfo kInfo = info_of(Formula::name);                             \
    using Exact = exact##_formula;                                                           \
    static constexpr bool kForRows = Formula::name == Formula::exact;                        \
    static constexpr bool kIsForExtremes = Formula::name == Formula::if_extreme;             \
    static constexpr bool kForTiles = !kInfo.has(kNotForTiles);                              \
    HL_FORMULA static real load(real value, real w) { return on_load(value, w); }            \
    HL_FORMULA static void step(real* own, const real* x, const real* y, real w, real p) {   \
      name##_step(own, x, y, w, p);                                                          \
    }                                                                                        \
    HL_FORMULA static void merge(real* totals, real* own, int count, real p) {               \
      on_merge(totals, own, count, p);                                                       \
    }                                                                                        \
    HL_FORMULA static real finish(const real* own, int metric, real p) {                     \
      return name##_finish(own, metric, p);                                                  \
    }                                                                                        \
  };
HL_FORMULAS(HL_FORMULA_TYPE)
#undef HL_FORMULA_TYPE

template <class F, class Visitor>
void visit_precision(hl_dtype real, const Visitor& visitor) {
  if constexpr (!F::kInfo.has(kFloat64Only)) {
    if (real == HL_F32) return visitor(F{}, float{});
  }
  visitor(F{}, double{});
}

// Calls visitor(F{}, T{}) with the formula's type, and the one that it computes in.
template <class Visitor>
void visit_formula(Formula formula, hl_dtype real, const Visitor& visitor) {
#define HL_CASE(name, ...) \
  if (formula == Formula::name) return visit_precision<name##_formula>(real, visitor);
  HL_FORMULAS(HL_CASE)
#undef HL_CASE
}

#undef HL_IS_SINGLE
#undef HL_BY_PRECISION
#undef HL_FORMULA
