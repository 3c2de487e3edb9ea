#include "backends/gpu/cuda/device.hpp"

#include "backends/gpu/cuda/driver.hpp"
#include "backends/gpu/speed.hpp"

namespace hl::cuda {
namespace {

std::string explain(cudaError_t status) {
  switch (status) {
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      return join("no NVIDIA driver for CUDA ", CUDART_VERSION / 1000, " was found; install ",
                  CUDART_VERSION < 13000 ? 535 : 580, " or later");
    case cudaErrorNoDevice:
      return "the driver found no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorJitCompilationDisabled:
      return "this build has no kernels for the GPU; rebuild hotloop on this machine, or set "
             "CMAKE_CUDA_ARCHITECTURES";
    case cudaErrorDevicesUnavailable:
      return "another process has the GPU to itself, or its compute mode is 'prohibited'";
    case cudaErrorMemoryAllocation:
      return "the GPU is out of memory; nvidia-smi shows what holds it";
    default:
      return join(cudaGetErrorString(status), " (", cudaGetErrorName(status), ")");
  }
}

Speed speed_of(int index, const cudaDeviceProp& card) {
  const auto attribute = [&](cudaDeviceAttr name) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, name, index), "describe a device");
    return static_cast<double>(value);
  };
  // Some virtual and embedded GPUs report no clock.
  const auto hertz = [&](cudaDeviceAttr name) {
    const double kilohertz = attribute(name);
    return kilohertz > 0 ? 1e3 * kilohertz : 1e9;
  };
  Speed speed = gpu::speed_of_nvidia(card.major, card.minor, card.multiProcessorCount,
                                     hertz(cudaDevAttrClockRate));
  speed.double_factor = std::max(attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio), 2.0);
  // The bus moves data on both edges of its clock.
  speed.memory_bytes = 2 * hertz(cudaDevAttrMemoryClockRate) *
                       std::max(attribute(cudaDevAttrGlobalMemoryBusWidth), 64.0) / 8;
  return speed;
}

}  // namespace

void LoadedKernels::make_sure_of_room(const void* kernel) {
  constexpr std::size_t kAmpleBytes = 32 << 20;
  const std::lock_guard lock(mutex_);
  if (kernels_.contains(kernel)) return;
  const BesideCapture allowed;
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "load a kernel");
  if (free < kAmpleBytes) check(cudaErrorMemoryAllocation, "load a kernel");
  kernels_.insert(kernel);
}

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report this error again
  fail(status == cudaErrorMemoryAllocation ? HL_ERROR_MEMORY : HL_ERROR_DEVICE, "CUDA could not ",
       action, ": ", explain(status));
}

DeviceInfo describe_card(int index) {
  cudaDeviceProp card = {};
  check(cudaGetDeviceProperties(&card, index), "describe a device");
  DeviceInfo info = {card.name, static_cast<i64>(card.totalGlobalMem), true};
  info.shared_bytes = static_cast<i64>(card.sharedMemPerBlockOptin);
  info.units = card.multiProcessorCount;
  info.speed = speed_of(index, card);
  info.has_half_products = 10 * card.major + card.minor >= 75;
  info.has_double_products = card.major >= 8 && info.speed.double_factor == 2;
  return info;
}

Inventory list_cards() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaGetLastError();
    return {{}, explain(status)};
  }
  Inventory inventory;
  for (int index = 0; index < count; ++index) inventory.devices.push_back(describe_card(index));
  return inventory;
}

// A thread with no context is on card 0 as far as the runtime says, and going back there with
// cudaSetDevice would start that card.
OnDevice::OnDevice(int index) {
  if (driver().get_context(&previous_) != CUDA_SUCCESS) previous_ = nullptr;
  int current = -1;
  if (previous_ != nullptr) check(cudaGetDevice(&current), "find the current device");
  if (current == index) return;
  check(cudaSetDevice(index), "start the device");
  restores_ = previous_ != nullptr || index != 0;
}

OnDevice::~OnDevice() {
  if (restores_) driver().set_context(previous_);
}

Owned<cudaEvent_t> make_event(int index) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  return {event, {index}};
}

Owned<cudaStream_t> make_stream(int index) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
  return {stream, {index}};
}

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &status), "look at a stream");
  return status != cudaStreamCaptureStatusNone;
}

int owner_of(const void* pointer) {
  int index = -1;
  if (driver().get_pointer_attribute(&index, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                     reinterpret_cast<CUdeviceptr>(pointer)) != CUDA_SUCCESS) {
    fail(HL_ERROR_VALUE, "the pointer ", pointer, " is not CUDA memory");
  }
  return index;
}

}  // namespace hl::cuda
