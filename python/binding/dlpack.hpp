// From DLPack's codes to hotloop's.
#pragma once

#include <dlpack/dlpack.h>
#include <hotloop/hotloop.h>

#include <iterator>
#include <optional>

namespace binding {

// In the order of hl_dtype, from HL_BOOL.
constexpr DLDataType kDlpackTypes[] = {
    {kDLBool, 8, 1},    {kDLUInt, 8, 1},   {kDLInt, 8, 1},   {kDLUInt, 16, 1}, {kDLInt, 16, 1},
    {kDLUInt, 32, 1},   {kDLInt, 32, 1},   {kDLUInt, 64, 1}, {kDLInt, 64, 1},  {kDLFloat, 16, 1},
    {kDLBfloat, 16, 1}, {kDLFloat, 32, 1}, {kDLFloat, 64, 1}};

inline std::optional<int> from_dlpack_dtype(DLDataType given) {
  for (int index = 0; index < std::ssize(kDlpackTypes); ++index) {
    const DLDataType& known = kDlpackTypes[index];
    if (known.code == given.code && known.bits == given.bits && given.lanes == 1)
      return HL_BOOL + index;
  }
  return std::nullopt;
}

// Another library's OpenCL buffer belongs to a context that DLPack does not pass on.
inline std::optional<hl_device> from_dlpack_device(int type, int index) {
  if (type == kDLCPU || type == kDLCUDAHost) return hl_device{HL_DEVICE_CPU, 0};
  if (type == kDLCUDA || type == kDLCUDAManaged) return hl_device{HL_DEVICE_CUDA, index};
  return std::nullopt;
}

}  // namespace binding
