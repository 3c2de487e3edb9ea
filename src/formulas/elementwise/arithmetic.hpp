// The elementwise formulas as C++ templates on scalars, for the host and for CUDA.
//
// They are written in the common subset of C++ and OpenCL C. Besides the vocabulary of
// instantiate.inc they use saturated_product(a, b), the limits HL_LOW and HL_HIGH of `real`, and
// HL_WIDE, the type of its weights.
#pragma once

#include "formulas/elementwise/formula_list.hpp"
#include "formulas/scalar.hpp"

namespace hl::arithmetic {

using scalar::choose;
using scalar::magnitude;
using std::isnan;
using u64 = std::uint64_t;

template <class T>
using Wide = std::conditional_t<std::is_floating_point_v<T>, T,
                                std::conditional_t<sizeof(T) == 1, std::uint32_t, u64>>;

template <class T>
HL_HOST_DEVICE T saturated_product(T a, T b) {
  using Signed =
      std::conditional_t<sizeof(T) <= 2, int, std::conditional_t<sizeof(T) == 4, i64, __int128_t>>;
  using Unsigned = std::conditional_t<sizeof(T) <= 2, unsigned,
                                      std::conditional_t<sizeof(T) == 4, u64, __uint128_t>>;
  using Product = std::conditional_t<std::is_signed_v<T>, Signed, Unsigned>;
  const Product product = Product{a} * Product{b};
  const Product capped = product < Product{kHigh<T>} ? product : Product{kHigh<T>};
  return static_cast<T>(capped > Product{kLow<T>} ? capped : Product{kLow<T>});
}

#define HL_FORMULA      \
  template <class real> \
  HL_HOST_DEVICE
#define HL_LOW kLow<real>
#define HL_HIGH kHigh<real>
#define HL_WIDE Wide<real>
#include "formulas/elementwise/floats.h"
#include "formulas/elementwise/integers.h"
#include "formulas/elementwise/levels.h"
#undef HL_WIDE
#undef HL_HIGH
#undef HL_LOW
#undef HL_FORMULA

enum class File { integers, floats, levels };
enum class Form { plain, with_alpha, weighted, pixels };

template <class T>
HL_HOST_DEVICE constexpr bool serves(File file) {
  if (std::is_floating_point_v<T>) return file == File::floats;
  return file == File::integers || (file == File::levels && kLow<T> == 0 && sizeof(T) <= 2);
}

#define HL_KERNEL(formula, file, form)                                       \
  struct formula##_kernel {                                                  \
    static constexpr Arithmetic kFormula = Arithmetic::formula;              \
    static constexpr Form kForm = Form::form;                                \
    static constexpr const char* kName = #formula;                           \
    static constexpr const char* kFile = "formulas/elementwise/" #file ".h"; \
    template <class... Arguments>                                            \
    static HL_HOST_DEVICE auto apply(Arguments... arguments) {               \
      return formula(arguments...);                                          \
    }                                                                        \
  };
HL_ARITHMETIC(HL_KERNEL)
#undef HL_KERNEL

// Calls visitor(K{}) with the formula's kernel struct. The formula must be one that serves T.
template <class T, class Visitor>
HL_HOST_DEVICE void visit_formula(Arithmetic wanted, Visitor visitor) {
  switch (wanted) {
#define HL_CASE(formula, file, form)                                  \
  case Arithmetic::formula:                                           \
    if constexpr (serves<T>(File::file)) visitor(formula##_kernel{}); \
    return;
    HL_ARITHMETIC(HL_CASE)  // NOLINT(bugprone-branch-clone): those for other types are empty
#undef HL_CASE
  }
}

// Calls visitor(T{}) with the type of a plan's `real`.
template <class Visitor>
void visit_number(hl_dtype real, Visitor visitor) {
  visit_dtype(real, [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T>) visitor(T{});
  });
}

template <class T>
struct Weights {
  explicit Weights(const ElementwiseOperation& operation) {
    for (int k = 0; k < 3; ++k) of[k] = static_cast<Wide<T>>(operation.weights[k]);
  }
  Wide<T> of[3];
};

// Whether an input of type Stored can be promoted to T.
template <class Stored, class T>
constexpr bool kPromotes = std::is_floating_point_v<T> || std::is_same_v<Stored, Bool> ||
                           (std::is_integral_v<Stored> && sizeof(Stored) < sizeof(T));

}  // namespace hl::arithmetic
