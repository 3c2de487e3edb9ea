#include "cuda_mock.hpp"

#include <cstdint>

#include "backends/gpu/cuda/driver.hpp"

using tests::machine;

namespace {

cudaError_t in_context() { return machine.current < 0 ? cudaSetDevice(0) : cudaSuccess; }

template <class Handle>
cudaError_t make(Handle* handle) {
  static std::uintptr_t last = 4096;
  *handle = reinterpret_cast<Handle>(last += 256);
  return in_context();
}

CUresult record_context(CUcontext /*context*/, CUevent event) {
  machine.recorded[event] = cudaStreamPerThread;
  return CUDA_SUCCESS;
}

// A context's address is one more than its card's number, and a pointer's is that number.
hl::cuda::Driver mock_driver = {
    [](CUcontext* context) {
      *context = reinterpret_cast<CUcontext>(std::intptr_t{machine.current} + 1);
      return CUDA_SUCCESS;
    },
    [](CUcontext context) {
      machine.current = static_cast<int>(reinterpret_cast<std::intptr_t>(context)) - 1;
      return CUDA_SUCCESS;
    },
    [](void* value, CUpointer_attribute /*name*/, CUdeviceptr pointer) {
      *static_cast<int*>(value) = static_cast<int>(pointer);
      return CUDA_SUCCESS;
    },
    record_context};

}  // namespace

const hl::cuda::Driver& hl::cuda::driver() { return mock_driver; }

void tests::set_driver_version(int version) {
  mock_driver.record_context = version >= 555 ? record_context : nullptr;
}

// NOLINTBEGIN(readability-named-parameter, readability-inconsistent-declaration-parameter-name)
cudaError_t cudaSetDevice(int index) {
  if (const cudaError_t refusal = machine.cards.at(index).refusal) return refusal;
  machine.started.insert(machine.current = index);
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* index) {
  *index = std::max(machine.current, 0);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(machine.cards.size());
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int index) {
  const tests::Card& card = machine.cards.at(index);
  properties->major = card.major;
  properties->minor = card.minor;
  properties->multiProcessorCount = card.units;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr name, int index) {
  const tests::Card& card = machine.cards.at(index);
  *value =
      std::map<cudaDeviceAttr, int>{
          {cudaDevAttrClockRate, 1000 * card.megahertz},
          {cudaDevAttrMemoryClockRate, 1000 * card.memory_megahertz},
          {cudaDevAttrGlobalMemoryBusWidth, card.bus_bits},
          {cudaDevAttrSingleToDoublePrecisionPerfRatio, card.double_factor},
          {cudaDevAttrMemoryPoolsSupported, static_cast<int>(card.has_pools)}}
          .at(name);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  if (bytes > machine.free_bytes) return cudaErrorMemoryAllocation;
  const cudaError_t status = make(memory);
  machine.free_bytes -= machine.allocations[*memory] = bytes;
  return status;
}

cudaError_t cudaFree(void* memory) {
  machine.free_bytes += machine.allocations.extract(memory).mapped();
  return cudaDeviceSynchronize();
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  *free = *total = machine.free_bytes;
  return in_context();
}

cudaError_t cudaDeviceSynchronize() {
  ++machine.synchronizations;
  return in_context();
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return machine.cards.at(properties->location.id).has_pools ? make(pool) : cudaErrorNotSupported;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  machine.recorded[event] = stream;
  return in_context();
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  machine.waits.emplace_back(stream, machine.recorded.at(event));
  return in_context();
}

cudaError_t cudaMallocFromPoolAsync(void** memory, std::size_t, cudaMemPool_t, cudaStream_t) {
  return make(memory);
}
cudaError_t cudaMallocHost(void** memory, std::size_t) { return make(memory); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return make(event); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return make(stream); }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return in_context(); }
cudaError_t cudaMemPoolDestroy(cudaMemPool_t) { return in_context(); }
cudaError_t cudaFreeAsync(void*, cudaStream_t) { return in_context(); }
cudaError_t cudaFreeHost(void*) { return in_context(); }
cudaError_t cudaMemcpyAsync(void*, const void*, std::size_t, cudaMemcpyKind, cudaStream_t) {
  return in_context();
}
cudaError_t cudaEventQuery(cudaEvent_t) { return in_context(); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return in_context(); }
cudaError_t cudaEventDestroy(cudaEvent_t) { return in_context(); }
cudaError_t cudaStreamDestroy(cudaStream_t) { return in_context(); }
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus*) { return in_context(); }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return in_context(); }
cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorName(cudaError_t) { return "name"; }
const char* cudaGetErrorString(cudaError_t) { return "text"; }
// NOLINTEND(readability-named-parameter, readability-inconsistent-declaration-parameter-name)
