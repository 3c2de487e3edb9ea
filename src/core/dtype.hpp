// The storage types, and the conversions between them and the types that kernels compute in.
#pragma once

#include <hotloop/hotloop.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "core/portable.hpp"

namespace hl {

struct Bool {
  std::uint8_t bits;
};
struct Float16 {
  std::uint16_t bits;
};
struct BFloat16 {
  std::uint16_t bits;
};

// X(code, storage type, NumPy's name, NumPy's kind)
#define HL_DTYPES(X)                      \
  X(HL_BOOL, Bool, "bool", 'b')           \
  X(HL_U8, std::uint8_t, "uint8", 'u')    \
  X(HL_I8, std::int8_t, "int8", 'i')      \
  X(HL_U16, std::uint16_t, "uint16", 'u') \
  X(HL_I16, std::int16_t, "int16", 'i')   \
  X(HL_U32, std::uint32_t, "uint32", 'u') \
  X(HL_I32, std::int32_t, "int32", 'i')   \
  X(HL_U64, std::uint64_t, "uint64", 'u') \
  X(HL_I64, std::int64_t, "int64", 'i')   \
  X(HL_F16, Float16, "float16", 'f')      \
  X(HL_BF16, BFloat16, "bfloat16", 'f')   \
  X(HL_F32, float, "float32", 'f')        \
  X(HL_F64, double, "float64", 'f')

struct DTypeInfo {
  const char* name;
  char kind;
  i64 size;
};

// Null for a code that is no dtype.
inline const DTypeInfo* find_dtype(int code) {
#define HL_ROW(code, type, name, kind) {name, kind, sizeof(type)},
  static constexpr DTypeInfo kTable[] = {HL_DTYPES(HL_ROW)};
#undef HL_ROW
  return code >= HL_BOOL && code <= HL_F64 ? &kTable[code - HL_BOOL] : nullptr;
}

inline const char* name_of(hl_dtype dtype) { return find_dtype(dtype)->name; }
inline char kind_of(hl_dtype dtype) { return find_dtype(dtype)->kind; }
inline i64 size_of(hl_dtype dtype) { return find_dtype(dtype)->size; }
inline bool is_float(hl_dtype dtype) { return kind_of(dtype) == 'f'; }
inline bool fits_float32(hl_dtype dtype) { return size_of(dtype) <= (is_float(dtype) ? 4 : 2); }

// Calls visitor(T{}) with the storage type of `dtype`.
template <class Visitor>
HL_HOST_DEVICE void visit_dtype(i64 dtype, Visitor visitor) {
  switch (dtype) {
#define HL_CASE(code, type, name, kind) \
  case code:                            \
    return visitor(type{});  // NOLINT(bugprone-macro-parentheses): a type
    HL_DTYPES(HL_CASE)
#undef HL_CASE
    default:
      return;
  }
}

// Calls visitor(float{}) or visitor(double{}).
template <class Visitor>
void visit_real(hl_dtype dtype, Visitor visitor) {
  dtype == HL_F32 ? visitor(float{}) : visitor(double{});
}

// Calls visitor(T{}) with an unsigned type as wide as `dtype`, for moving elements untouched.
template <class Visitor>
void visit_bits(hl_dtype dtype, Visitor visitor) {
  switch (size_of(dtype)) {
    case 1:
      return visitor(std::uint8_t{});
    case 2:
      return visitor(std::uint16_t{});
    case 4:
      return visitor(std::uint32_t{});
    default:
      return visitor(std::uint64_t{});
  }
}

template <class To, class From>
HL_HOST_DEVICE To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

HL_HOST_DEVICE float widen(Float16 value) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
#else
  const std::uint32_t sign = (value.bits & 0x8000U) << 16;
  const std::uint32_t rest = value.bits & 0x7fffU;
  if (rest >= 0x7c00U) return same_bits<float>(sign | 0x7f800000U | rest << 13);
  const float size = rest < 0x400U ? static_cast<float>(rest) * 0x1p-24F
                                   : same_bits<float>((rest << 13) + ((127U - 15U) << 23));
  return sign != 0 ? -size : size;
#endif
}

// The top bits of `bits`, rounded half to even.
HL_HOST_DEVICE std::uint32_t shift_to_even(std::uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1 + (bits >> shift & 1U)) >> shift;
}

HL_HOST_DEVICE Float16 to_float16(float value) {
#ifdef __CUDA_ARCH__
  Float16 narrow;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
  return narrow;
#else
  const std::uint32_t sign = same_bits<std::uint32_t>(value) >> 16 & 0x8000U;
  const float size = std::fabs(value);
  std::uint32_t rest = 0x7e00U;  // NaN
  if (size >= 65520.0F) {
    rest = 0x7c00U;
  } else if (size >= 0x1p-14F) {
    rest = shift_to_even(same_bits<std::uint32_t>(size) - ((127U - 15U) << 23), 13);
  } else if (size >= 0) {
    rest = static_cast<std::uint32_t>(std::rint(size * 0x1p24F));
  }
  return {static_cast<std::uint16_t>(sign | rest)};
#endif
}

// A stored element as float or double.
template <class Real, class Stored>
HL_HOST_DEVICE Real to_real(Stored value) {
  if constexpr (std::is_same_v<Stored, Bool>) {
    return value.bits != 0 ? 1 : 0;
  } else if constexpr (std::is_same_v<Stored, Float16>) {
    return widen(value);
  } else if constexpr (std::is_same_v<Stored, BFloat16>) {
    return same_bits<float>(std::uint32_t{value.bits} << 16);
  } else {
    return static_cast<Real>(value);
  }
}

// The stored element nearest to `value`. Integers round half to even and saturate; NaN gives 0.
template <class Stored, class Real>
HL_HOST_DEVICE Stored from_real(Real value) {
  if constexpr (std::is_same_v<Stored, Bool>) {
    return {static_cast<std::uint8_t>(value != 0)};
  } else if constexpr (std::is_same_v<Stored, Float16>) {
    return to_float16(static_cast<float>(value));
  } else if constexpr (std::is_same_v<Stored, BFloat16>) {
    const auto bits = same_bits<std::uint32_t>(static_cast<float>(value));
    return {static_cast<std::uint16_t>(std::isnan(value) ? 0x7fc0U : shift_to_even(bits, 16))};
  } else if constexpr (std::is_floating_point_v<Stored>) {
    return static_cast<Stored>(value);
  } else {
    constexpr Stored kLowest = std::numeric_limits<Stored>::lowest();
    constexpr Stored kHighest = std::numeric_limits<Stored>::max();
#ifdef __CUDA_ARCH__
    // From a float, one instruction does all of what follows.
    if constexpr (sizeof(Stored) <= 2 && sizeof(Real) == 4) {
      int whole;
      if (std::is_same_v<Stored, std::uint8_t>)
        asm("cvt.rni.u8.f32 %0, %1;" : "=r"(whole) : "f"(value));
      if (std::is_same_v<Stored, std::int8_t>)
        asm("cvt.rni.s8.f32 %0, %1;" : "=r"(whole) : "f"(value));
      if (std::is_same_v<Stored, std::uint16_t>)
        asm("cvt.rni.u16.f32 %0, %1;" : "=r"(whole) : "f"(value));
      if (std::is_same_v<Stored, std::int16_t>)
        asm("cvt.rni.s16.f32 %0, %1;" : "=r"(whole) : "f"(value));
      return static_cast<Stored>(whole);
    }
    // From a double, that instruction would not make 0 of NaN.
    if constexpr (sizeof(Stored) <= 2 && sizeof(Real) == 8)
      return static_cast<Stored>(
          std::isnan(value) ? 0
                            : ::max(::min(__double2int_rn(value), int{kHighest}), int{kLowest}));
#endif
    if (value >= static_cast<Real>(kHighest)) return kHighest;
    if (value > static_cast<Real>(kLowest)) return static_cast<Stored>(std::rint(value));
    return std::isnan(value) ? 0 : kLowest;
  }
}

}  // namespace hl
