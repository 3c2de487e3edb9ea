#include "backends/gpu/opencl/device.hpp"

#include "backends/gpu/backend.hpp"
#include "backends/gpu/opencl/tuning.hpp"
#include "backends/gpu/speed.hpp"

namespace hl::opencl {
namespace {

template <class Value>
Value ask(cl_device_id device, cl_device_info name) {
  return query<Value>(driver().clGetDeviceInfo, device, name);
}

bool has_extension(cl_device_id device, const char* name) {
  return query_text(driver().clGetDeviceInfo, device, CL_DEVICE_EXTENSIONS).find(name) !=
         std::string::npos;
}

// OpenCL reports the units and their clock. The rest is taken from the vendor's usual designs, on
// the slow side, so that a doubtful job stays on the CPU.
Speed speed_of_gpu(cl_device_id device, i64 units) {
  constexpr cl_uint kAmd = 0x1002;
  constexpr cl_device_info kMajorOfNvidia = 0x4000;
  constexpr cl_device_info kMinorOfNvidia = 0x4001;
  const auto megahertz = ask<cl_uint>(device, CL_DEVICE_MAX_CLOCK_FREQUENCY);
  const double hertz = megahertz > 0 ? 1e6 * megahertz : 1e9;
  const int lanes = ask<cl_uint>(device, CL_DEVICE_VENDOR_ID) == kAmd ? 64 : 8;
  Speed speed = {static_cast<double>(units * lanes) * hertz, 32, 0, gpu::kOldLinkBytes};
  if (has_extension(device, "cl_nv_device_attribute_query")) {
    speed = gpu::speed_of_nvidia(ask<cl_int>(device, kMajorOfNvidia),
                                 ask<cl_int>(device, kMinorOfNvidia), units, hertz);
  }
  // A card for servers, whose float64 is fast, has twice the bandwidth for its arithmetic.
  speed.memory_bytes = speed.operations / gpu::kReferenceSpeed.operations *
                       gpu::kReferenceSpeed.memory_bytes / (speed.double_factor == 2 ? 1 : 2);
  speed.compile_seconds = tuning::kCompileSeconds;
  return speed;
}

}  // namespace

std::vector<cl_device_id> list_devices() {
  const Driver& cl = driver();
  cl_uint count = 0;
  // Some loaders split this list in place, which would leave child processes only its first driver.
  char* const drivers = std::getenv("OCL_ICD_FILENAMES");
  const std::string whole = drivers != nullptr ? drivers : "";
  const cl_int status = cl.clGetPlatformIDs(0, nullptr, &count);
  if (drivers != nullptr && whole != drivers) std::ranges::copy(whole, drivers);
  if (status != CL_SUCCESS || count == 0) return {};
  std::vector<cl_platform_id> platforms(count);
  check(cl.clGetPlatformIDs(count, platforms.data(), nullptr), "list the platforms");
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : platforms) {
    if (cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    devices.resize(devices.size() + count);
    check(cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count,
                            devices.data() + devices.size() - count, nullptr),
          "list the devices");
  }
  return devices;
}

DeviceInfo describe(cl_device_id device) {
  DeviceInfo info = {query_text(driver().clGetDeviceInfo, device, CL_DEVICE_NAME),
                     static_cast<i64>(ask<cl_ulong>(device, CL_DEVICE_GLOBAL_MEM_SIZE)),
                     (ask<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0,
                     has_extension(device, "cl_khr_fp64")};
  const auto local = static_cast<i64>(ask<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE));
  info.shared_bytes =
      gpu::usable_shared_bytes(std::min(local, tuning::kMostLocalBytes), tuning::kLeastLocalBytes) -
      tuning::kReservedLocalBytes;
  info.units = ask<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS);
  info.largest_array = static_cast<i64>(ask<cl_ulong>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
  info.speed = info.is_gpu ? speed_of_gpu(device, info.units)
                           : Speed{tuning::kCpuUnitOperations * static_cast<double>(info.units)};
  info.float_costs =
      gpu::filter_costs(info.is_gpu ? tuning::kGpuFloatRates : tuning::kCpuRates, HL_F32, info);
  info.double_costs =
      gpu::filter_costs(info.is_gpu ? tuning::kGpuDoubleRates : tuning::kCpuRates, HL_F64, info);
  return info;
}

bool is_nvidia(cl_device_id device) {
  constexpr cl_uint kNvidia = 0x10de;
  return ask<cl_uint>(device, CL_DEVICE_VENDOR_ID) == kNvidia;
}

}  // namespace hl::opencl
