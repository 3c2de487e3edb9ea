// Starting a card, and ordering its streams.
#include "backends/gpu/cuda/backend.cuh"
#include "backends/gpu/cuda/expr/compiled.hpp"

namespace hl::cuda {
namespace {

DeviceInfo with_costs(DeviceInfo info) {
  info.shared_bytes = gpu::usable_shared_bytes(info.shared_bytes, tuning::kLeastSharedBytes);
  info.float_costs = gpu::filter_costs(tuning::kFloatRates, HL_F32, info);
  info.double_costs = gpu::filter_costs(tuning::kDoubleRates, HL_F64, info);
  return info;
}

// A card that is older than all of the kernels is refused before it is given a context.
void check_age(int index) {
  int major = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index),
        "describe a device");
  if (major < std::min({__CUDA_ARCH_LIST__}) / 100)
    check(cudaErrorNoKernelImageForDevice, "start the device");
}

}  // namespace

CudaBackend::CudaBackend(int index)
    : GpuBackend(with_costs(describe_card(index))),
      index_(index),
      memory_(index, info_.memory),
      compiled_(std::make_unique<CompiledKernels>(index)) {
  const OnDevice current(index_);
  const BesideCapture allowed;
  tensor_cores_ = find_tensor_cores();
}

CudaBackend::~CudaBackend() = default;

void* CudaBackend::allocate(i64 bytes, Stream stream) {
  return memory_.allocate(bytes, static_cast<cudaStream_t>(stream));
}

void CudaBackend::release(void* memory, Stream stream) { memory_.release(memory, stream); }

void CudaBackend::synchronize(Stream stream) {
  const OnDevice current(index_);
  check(stream == HL_ALL_STREAMS ? cudaDeviceSynchronize()
                                 : cudaStreamSynchronize(static_cast<cudaStream_t>(stream)),
        "finish its work");
}

void CudaBackend::order(Stream waiter, Stream producer) {
  const OnDevice current(index_);
  const Owned<cudaEvent_t> event = make_event(index_);
  check(cudaEventRecord(event.get(), static_cast<cudaStream_t>(producer)), "record an event");
  check(cudaStreamWaitEvent(static_cast<cudaStream_t>(waiter), event.get()), "wait for an event");
}

Inventory discover() {
  Inventory inventory = list_cards();
  for (DeviceInfo& info : inventory.devices) info = with_costs(std::move(info));
  return inventory;
}

std::unique_ptr<Backend> open(int index) {
  check_age(index);
  return std::make_unique<CudaBackend>(index);
}

}  // namespace hl::cuda
