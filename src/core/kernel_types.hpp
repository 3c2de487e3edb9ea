// The types in which every layer describes memory to a kernel.
#pragma once

#include <cstddef>

#include "core/dtype.hpp"

#ifdef __CUDA_ARCH__
#define HL_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define HL_UNROLL
#else
#define HL_UNROLL _Pragma("GCC unroll 32")
#endif

namespace hl {

#define HL_FUNCTION HL_HOST_DEVICE
#include "core/strides.h"
#undef HL_FUNCTION

// A place in memory. OpenCL's buffers are handles, so the offset is kept apart.
struct Address {
  void* base = nullptr;
  i64 offset = 0;

  [[nodiscard]] HL_HOST_DEVICE Address operator+(i64 bytes) const { return {base, offset + bytes}; }

  // Not for OpenCL buffers.
  template <class T = std::byte>
  [[nodiscard]] HL_HOST_DEVICE T* as() const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(base) + offset);
  }
};

}  // namespace hl
