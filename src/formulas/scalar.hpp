// The formulas on scalars, for CUDA kernels and for the host.
#pragma once

#include <cmath>

#include "core/dtype.hpp"
#include "core/error.hpp"
#include "formulas/lists.hpp"

namespace hl::scalar {

#define HL_INLINE HL_HOST_DEVICE

using std::frexp;

template <class T>
HL_INLINE T magnitude(T a) {
  return std::fabs(a);
}
template <class T>
HL_INLINE T square_root(T a) {
  return std::sqrt(a);
}
template <class T>
HL_INLINE T multiply_add(T a, T b, T c) {
  return std::fma(a, b, c);
}
template <class T>
HL_INLINE T multiply_subtract(T a, T b, T c) {
  return std::fma(a, b, -c);
}
template <class T>
HL_INLINE T choose(bool condition, T a, T b) {
  return condition ? a : b;
}
template <class T>
HL_INLINE T by_precision(double single, double wide) {
  return static_cast<T>(sizeof(T) == 4 ? single : wide);
}
template <class T>
HL_INLINE T add_quotient(T sum, T a, T b) {
#ifdef __CUDA_ARCH__
  // One instruction, good to 1 ulp. Without .ftz the compiler adds scaling for subnormals.
  if constexpr (sizeof(T) == 4) {
    T reciprocal;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(b));
    return multiply_add(a, reciprocal, sum);
  } else {
    return sum + a / b;
  }
#else
  return sum + a / b;
#endif
}

#include "formulas/instantiate.inc"
#undef HL_INLINE

}  // namespace hl::scalar
