// The list that names the elementwise formulas. The API and every back end are generated from it.
#pragma once

#include <hotloop/hotloop.h>

#include <cstdint>
#include <limits>
#include <type_traits>

// X(formula in formulas/arithmetic.h, dtype, its C++ type): every elementwise kernel.
#define HL_ELEMENTWISE_KERNELS(X)         \
  X(add_plain, HL_U32, std::uint32_t)     \
  X(add_plain, HL_U64, std::uint64_t)     \
  X(add_plain, HL_F32, float)             \
  X(add_plain, HL_F64, double)            \
  X(add_saturated, HL_U8, std::uint8_t)   \
  X(add_saturated, HL_U16, std::uint16_t) \
  X(add_saturated, HL_I32, std::int32_t)  \
  X(add_saturated, HL_I64, std::int64_t)  \
  X(add_clamped, HL_F32, float)

namespace hl {

enum class Arithmetic { add_plain, add_saturated, add_clamped };

// The `low` and `high` of formulas/arithmetic.h.
template <class T>
constexpr T kLow = std::is_integral_v<T> ? std::numeric_limits<T>::lowest() : 0;
template <class T>
constexpr T kHigh = std::is_integral_v<T> ? std::numeric_limits<T>::max() : 1;

}  // namespace hl
