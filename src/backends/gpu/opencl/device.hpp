// What OpenCL's devices say of themselves.
#pragma once

#include "backends/backend.hpp"
#include "backends/gpu/opencl/driver.hpp"

namespace hl::opencl {

// The devices of all platforms, in the loader's order.
std::vector<cl_device_id> list_devices();

DeviceInfo describe(cl_device_id device);
bool is_nvidia(cl_device_id device);

}  // namespace hl::opencl
