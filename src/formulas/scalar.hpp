// The formulas on scalars, for CUDA kernels and for the host.
#pragma once

#include <cmath>

#include "core/dtype.hpp"
#include "core/error.hpp"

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

#include "formulas/instantiate.inc"
#undef HL_INLINE

}  // namespace hl::scalar
