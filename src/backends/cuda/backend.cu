// Devices, memory and streams.
#include <cstring>

#include "backends/cuda/backend.cuh"

namespace hl::cuda {
namespace {

// The pool keeps at most this share of the device's memory once its arrays are freed.
constexpr int kKeptShare = 8;

// Small uploads travel as kernel arguments. Unlike a copy from pageable memory, that never waits
// for the stream, and a CUDA graph captures the values and not their address.
struct Parcel {
  static constexpr i64 kBytes = 3584;
  static constexpr i64 kMostParcels = 10;
  std::byte bytes[kBytes];
};

__global__ void unpack(i64 first_block, const __grid_constant__ Parcel parcel, std::byte* to,
                       i64 count) {
  const i64 index = thread_number(first_block);
  if (index < count) to[index] = parcel.bytes[index];
}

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

cudaPointerAttributes attributes_of(const void* pointer) {
  cudaPointerAttributes attributes = {};
  check(cudaPointerGetAttributes(&attributes, pointer), "look up a pointer");
  return attributes;
}

DeviceInfo describe(int index) {
  cudaDeviceProp properties = {};
  check(cudaGetDeviceProperties(&properties, index), "describe a device");
  DeviceInfo info = {properties.name, static_cast<i64>(properties.totalGlobalMem), true};
  info.shared_bytes = static_cast<i64>(properties.sharedMemPerBlockOptin);
  info.units = properties.multiProcessorCount;
  info.float_costs = gpu::filter_costs(tuning::kFloatRates, HL_F32, info.shared_bytes);
  info.double_costs = gpu::filter_costs(tuning::kDoubleRates, HL_F64, info.shared_bytes);
  return info;
}

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report this error again
  fail(status == cudaErrorMemoryAllocation ? HL_ERROR_MEMORY : HL_ERROR_DEVICE, "CUDA could not ",
       action, ": ", explain(status));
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

void CudaBackend::upload(Address to, const std::byte* from, i64 bytes, Context& context) {
  if (bytes <= Parcel::kBytes * Parcel::kMostParcels) {
    Parcel parcel = {};
    for (i64 done = 0; done < bytes; done += Parcel::kBytes) {
      const i64 count = std::min(Parcel::kBytes, bytes - done);
      std::memcpy(parcel.bytes, from + done, count);
      launch(unpack, thread_each(count), context, parcel, to.as() + done, count);
    }
    return;
  }
  const OnDevice current(index_);
  check(cudaMemcpyAsync(to.as(), from, bytes, cudaMemcpyHostToDevice, stream_of(context)),
        "copy to the device");
  // Pageable memory has been read by now, but pinned memory is read when the stream gets there.
  if (attributes_of(from).type != cudaMemoryTypeUnregistered) synchronize(context.stream());
}

void CudaBackend::download(std::byte* to, Address from, i64 bytes, Context& context) {
  const OnDevice current(index_);
  check(cudaMemcpyAsync(to, from.as(), bytes, cudaMemcpyDeviceToHost, stream_of(context)),
        "copy from the device");
  synchronize(context.stream());
}

void CudaBackend::synchronize(Stream stream) {
  const OnDevice current(index_);
  check(stream == HL_ALL_STREAMS ? cudaDeviceSynchronize()
                                 : cudaStreamSynchronize(static_cast<cudaStream_t>(stream)),
        "finish its work");
}

void CudaBackend::order(Stream waiter, Stream producer) {
  const OnDevice current(index_);
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
  const std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)> owner(event, cudaEventDestroy);
  check(cudaEventRecord(event, static_cast<cudaStream_t>(producer)), "record an event");
  check(cudaStreamWaitEvent(static_cast<cudaStream_t>(waiter), event), "wait for an event");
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
