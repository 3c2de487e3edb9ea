// Devices, memory and streams.
#include "backends/gpu/cuda/backend.cuh"

namespace hl::cuda {
namespace {

// The pool keeps at most this fraction of the device's memory once its arrays are freed.
constexpr int kKeptShare = 8;

std::string explain(cudaError_t status) {
  if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
    return join("no NVIDIA driver for CUDA ", CUDART_VERSION / 1000,
                " was found; install one (580 or later for CUDA 13)");
  }
  if (status == cudaErrorNoDevice) {
    return "the driver found no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES";
  }
  if (status == cudaErrorNoKernelImageForDevice) {
    return "this build has no kernels for the GPU; rebuild hotloop on this machine, or set "
           "CMAKE_CUDA_ARCHITECTURES";
  }
  return join(cudaGetErrorString(status), " (", cudaGetErrorName(status), ")");
}

DeviceInfo describe(int index) {
  cudaDeviceProp properties = {};
  check(cudaGetDeviceProperties(&properties, index), "describe a device");
  DeviceInfo info = {properties.name, static_cast<i64>(properties.totalGlobalMem), true};
  info.shared_bytes = gpu::usable_shared_bytes(static_cast<i64>(properties.sharedMemPerBlockOptin),
                                               tuning::kLeastSharedBytes);
  info.units = properties.multiProcessorCount;
  info.has_half_products = true;
  info.has_double_products = properties.major >= 8;
  info.float_costs = gpu::filter_costs(tuning::kFloatRates, HL_F32, info.shared_bytes);
  info.double_costs = gpu::filter_costs(tuning::kDoubleRates, HL_F64, info.shared_bytes);
  return info;
}

// Lets this thread make calls that CUDA forbids while a graph is being captured, which the first
// call on a device may be part of.
class BesideCapture {
 public:
  BesideCapture() { check(cudaThreadExchangeStreamCaptureMode(&mode_), "start the device"); }
  ~BesideCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  BesideCapture(const BesideCapture&) = delete;
  BesideCapture& operator=(const BesideCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report this error again
  fail(status == cudaErrorMemoryAllocation ? HL_ERROR_MEMORY : HL_ERROR_DEVICE, "CUDA could not ",
       action, ": ", explain(status));
}

Owned<cudaEvent_t> make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  return Owned<cudaEvent_t>(event);
}

cudaPointerAttributes attributes_of(const void* pointer) {
  cudaPointerAttributes attributes = {};
  check(cudaPointerGetAttributes(&attributes, pointer), "look up a pointer");
  return attributes;
}

OnDevice::OnDevice(int index) : index_(index) {
  check(cudaGetDevice(&previous_), "find the current device");
  if (previous_ != index_) check(cudaSetDevice(index_), "select the device");
}

OnDevice::~OnDevice() {
  if (previous_ != index_) cudaSetDevice(previous_);
}

CudaBackend::CudaBackend(int index) : GpuBackend(describe(index)), index_(index) {
  const OnDevice current(index_);
  const BesideCapture allowed;
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "start the device");
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = index;
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "create a memory pool");
  pool_.reset(pool);
  std::uint64_t kept = total / kKeptShare;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept), "size the pool");
}

void* CudaBackend::allocate(i64 bytes, Stream stream) {
  const OnDevice current(index_);
  void* memory = nullptr;
  const cudaError_t status = cudaMallocFromPoolAsync(&memory, std::max<i64>(bytes, 1), pool_.get(),
                                                     static_cast<cudaStream_t>(stream));
  if (status != cudaSuccess) check(status, join("allocate ", bytes, " bytes").c_str());
  return memory;
}

void CudaBackend::release(void* memory, Stream stream) {
  const OnDevice current(index_);
  check(cudaFreeAsync(memory, static_cast<cudaStream_t>(stream)), "free memory");
}

void CudaBackend::synchronize(Stream stream) {
  const OnDevice current(index_);
  check(stream == HL_ALL_STREAMS ? cudaDeviceSynchronize()
                                 : cudaStreamSynchronize(static_cast<cudaStream_t>(stream)),
        "finish its work");
}

void CudaBackend::order(Stream waiter, Stream producer) {
  const OnDevice current(index_);
  const Owned<cudaEvent_t> event = make_event();
  check(cudaEventRecord(event.get(), static_cast<cudaStream_t>(producer)), "record an event");
  check(cudaStreamWaitEvent(static_cast<cudaStream_t>(waiter), event.get()), "wait for an event");
}

Inventory discover() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaGetLastError();
    return {{}, explain(status)};
  }
  Inventory inventory;
  for (int index = 0; index < count; ++index) inventory.devices.push_back(describe(index));
  return inventory;
}

std::unique_ptr<Backend> open(int index) { return std::make_unique<CudaBackend>(index); }

int owner_of(const void* pointer) {
  const cudaPointerAttributes attributes = attributes_of(pointer);
  if (attributes.type == cudaMemoryTypeUnregistered) {
    fail(HL_ERROR_VALUE, "the pointer ", pointer, " is not CUDA memory");
  }
  return attributes.device;
}

}  // namespace hl::cuda
