// From DLPack's description of an array to hotloop's.
#pragma once

#include <dlpack/dlpack.h>
#include <hotloop/hotloop.h>

#include <algorithm>

namespace binding {

// In the order of hl_dtype, from HL_BOOL.
constexpr DLDataType kDlpackTypes[] = {
    {kDLBool, 8, 1},    {kDLUInt, 8, 1},   {kDLInt, 8, 1},   {kDLUInt, 16, 1}, {kDLInt, 16, 1},
    {kDLUInt, 32, 1},   {kDLInt, 32, 1},   {kDLUInt, 64, 1}, {kDLInt, 64, 1},  {kDLFloat, 16, 1},
    {kDLBfloat, 16, 1}, {kDLFloat, 32, 1}, {kDLFloat, 64, 1}};

// Gives null, or what keeps hotloop from using the tensor. Another library's OpenCL buffer is of no
// use, since it belongs to a context that DLPack does not pass on.
inline const char* from_dlpack(const DLTensor& tensor, hl_array& array) {
  const DLDataType given = tensor.dtype;
  const auto* type = std::ranges::find_if(kDlpackTypes, [&](const DLDataType& known) {
    return known.code == given.code && known.bits == given.bits && known.lanes == given.lanes;
  });
  if (type == std::end(kDlpackTypes))
    return "its dtype is not a bool, an integer, or a float of 16 to 64 bits";
  const DLDeviceType place = tensor.device.device_type;
  const bool is_cuda = place == kDLCUDA || place == kDLCUDAManaged;
  if (!is_cuda && place != kDLCPU && place != kDLCUDAHost)
    return "its DLPack device type is neither the CPU nor CUDA";
  if (tensor.ndim > HL_MAX_DIMS) return "it has more than 16 axes";
  array.data = tensor.data;
  array.offset = static_cast<std::int64_t>(tensor.byte_offset);
  array.device = is_cuda ? hl_device{HL_DEVICE_CUDA, tensor.device.device_id} : hl_device{};
  array.dtype = HL_BOOL + static_cast<int>(type - kDlpackTypes);
  array.ndim = tensor.ndim;
  for (int axis = 0; axis < array.ndim; ++axis) {
    array.shape[axis] = tensor.shape[axis];
    array.strides[axis] = tensor.strides[axis] * (given.bits / 8);
  }
  return nullptr;
}

}  // namespace binding
