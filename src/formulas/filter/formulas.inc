// The filters' formulas on one scalar type, for the host. There is no include guard: the CPU back
// end includes this once for each instruction set, after <cmath> and formulas/scalar.hpp.

template <class real>
struct FilterFormulas {
  using u64 = std::uint64_t;
#define HL_FUNCTION static inline __attribute__((always_inline))
#define HL_GLOBAL
  static constexpr int kPlainTerms = scalar::kPlainTerms;
  HL_FUNCTION real magnitude(real a) { return std::fabs(a); }
  HL_FUNCTION real square_root(real a) { return std::sqrt(a); }
  HL_FUNCTION real multiply_add(real a, real b, real c) { return a * b + c; }
  HL_FUNCTION real rint(real a) { return std::rint(a); }
  HL_FUNCTION real trunc(real a) { return std::trunc(a); }
  HL_FUNCTION real floor(real a) { return std::floor(a); }
  HL_FUNCTION real ldexp(real a, int exponent) { return std::ldexp(a, exponent); }
#include "formulas/filter/epilogue.h"
#include "formulas/filter/exact_integers.h"
#include "formulas/filter/flat.h"
#include "formulas/filter/gradient_tiles.h"
#include "formulas/filter/missing.h"
// After flat.h.
#include "formulas/filter/fft_error.h"
#undef HL_GLOBAL
#undef HL_FUNCTION
};
