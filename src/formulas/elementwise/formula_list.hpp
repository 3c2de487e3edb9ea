// The list that names the elementwise formulas. The API and every back end are generated from it.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/kernel_types.hpp"

// X(formula, its file in this folder, its form). A `plain` formula takes two elements, a `weighted`
// one also takes three weights, and a `pixels` one takes two pixels with alpha. `with_alpha` is
// plain, except that an alpha rule may replace its result for alpha elements.
#define HL_ARITHMETIC(X)                 \
  X(add_wrapped, integers, plain)        \
  X(subtract_wrapped, integers, plain)   \
  X(multiply_wrapped, integers, plain)   \
  X(absdiff_wrapped, integers, plain)    \
  X(add_saturated, integers, with_alpha) \
  X(subtract_saturated, integers, plain) \
  X(multiply_saturated, integers, plain) \
  X(absdiff_saturated, integers, plain)  \
  X(least, integers, plain)              \
  X(greatest, integers, plain)           \
  X(add_floats, floats, plain)           \
  X(subtract_floats, floats, plain)      \
  X(multiply_floats, floats, plain)      \
  X(divide_floats, floats, plain)        \
  X(absdiff_floats, floats, plain)       \
  X(least_float, floats, plain)          \
  X(greatest_float, floats, plain)       \
  X(weighted_sum, floats, weighted)      \
  X(add_clamped, floats, with_alpha)     \
  X(blend_clamped, floats, weighted)     \
  X(over_floats, floats, pixels)         \
  X(blend_levels, levels, weighted)      \
  X(over_levels, levels, pixels)

namespace hl {

#define HL_NAME(formula, file, form) formula,
enum class Arithmetic { HL_ARITHMETIC(HL_NAME) };
#undef HL_NAME

struct ElementwiseOperation {
  Arithmetic formula;
  hl_dtype real;         // what the formula computes in: an integer, HL_F32 or HL_F64
  int alpha_period = 0;  // 2 or 4 if the last of that many elements is treated as alpha
  hl_alpha alpha_rule = HL_ALPHA_ADD;
  double weights[3] = {};
};

#define HL_FUNCTION HL_HOST_DEVICE
#include "formulas/elementwise/alpha.h"
#undef HL_FUNCTION

// The limits of an integer type, or of a float image.
template <class T>
constexpr T kLow = std::is_integral_v<T> ? std::numeric_limits<T>::lowest() : 0;
template <class T>
constexpr T kHigh = std::is_integral_v<T> ? std::numeric_limits<T>::max() : 1;

}  // namespace hl
