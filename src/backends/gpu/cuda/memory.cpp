#include "backends/gpu/cuda/memory.hpp"

#include <cstdlib>
#include <string_view>

#include "backends/gpu/cuda/driver.hpp"

namespace hl::cuda {
namespace {

// HOTLOOP_CUDA_POOLS=0 lets any card run the paths of one that has none.
bool has_pools(int index) {
  const char* setting = std::getenv("HOTLOOP_CUDA_POOLS");
  int supported = 0;
  check(cudaDeviceGetAttribute(&supported, cudaDevAttrMemoryPoolsSupported, index),
        "describe a device");
  return supported != 0 && (setting == nullptr || std::string_view(setting) != "0");
}

void check_allocation(cudaError_t status, i64 bytes) {
  if (status != cudaSuccess) check(status, join("allocate ", bytes, " bytes").c_str());
}

class Pinned final : public PinnedBuffer {
 public:
  Pinned(int index, i64 bytes) : index_(index) {
    const OnDevice current(index_);
    void* memory = nullptr;
    check(cudaMallocHost(&memory, bytes), "allocate pinned memory");
    data_ = {static_cast<std::byte*>(memory), {index_}};
    done_ = make_event(index_);
  }

  std::byte* data() override { return data_.get(); }
  void upload(Address to, i64 bytes, Stream stream) override {
    start(to.as(), data(), bytes, cudaMemcpyHostToDevice, static_cast<cudaStream_t>(stream));
  }
  void download(Address from, i64 bytes, Stream stream) override {
    start(data(), from.as(), bytes, cudaMemcpyDeviceToHost, static_cast<cudaStream_t>(stream));
  }
  bool is_busy() override {
    const OnDevice current(index_);
    const cudaError_t status = cudaEventQuery(done_.get());
    if (status != cudaErrorNotReady) check(status, "finish its work");
    return status == cudaErrorNotReady;
  }
  void wait() override {
    const OnDevice current(index_);
    check(cudaEventSynchronize(done_.get()), "finish its work");
  }

 private:
  void start(void* to, const void* from, i64 bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    const OnDevice current(index_);
    check(cudaMemcpyAsync(to, from, bytes, kind, stream), "copy to or from the device");
    check(cudaEventRecord(done_.get(), stream), "record an event");
  }

  int index_;
  Owned<std::byte*> data_;
  Owned<cudaEvent_t> done_;
};

}  // namespace

DeviceMemory::DeviceMemory(int index, i64 total_bytes) : index_(index), spares_(total_bytes) {
  const OnDevice current(index_);
  const BesideCapture allowed;
  releases_ = make_stream(index_);
  if (!has_pools(index_)) return;
  cudaMemPoolProps properties = {};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = index_;
  cudaMemPool_t pool = nullptr;
  check(cudaMemPoolCreate(&pool, &properties), "create a memory pool");
  pool_ = {pool, {index_}};
  std::uint64_t kept = total_bytes / gpu::kKeptShare;
  check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept), "size the pool");
}

void* DeviceMemory::allocate(i64 bytes, cudaStream_t stream) {
  const OnDevice current(index_);
  bytes = std::max<i64>(bytes, 1);
  if (!pool_) return allocate_block(bytes, stream);
  void* memory = nullptr;
  check_allocation(cudaMallocFromPoolAsync(&memory, bytes, pool_.get(), stream), bytes);
  return memory;
}

void DeviceMemory::release(void* memory, Stream stream) {
  const OnDevice current(index_);
  cudaStream_t last =
      stream == HL_ALL_STREAMS ? after_all_streams() : static_cast<cudaStream_t>(stream);
  pool_ ? check(cudaFreeAsync(memory, last), "free memory") : release_block(memory, last);
}

// Gives a stream whose later work follows all that is now queued on the device.
cudaStream_t DeviceMemory::after_all_streams() {
  if (driver().record_context == nullptr) {
    check(cudaDeviceSynchronize(), "finish its work");
    return releases_.get();
  }
  const Owned<cudaEvent_t> event = make_event(index_);
  CUcontext context = nullptr;
  CUresult status = driver().get_context(&context);
  if (status == CUDA_SUCCESS) status = driver().record_context(context, event.get());
  check(static_cast<cudaError_t>(status), "record an event");  // the two number errors alike
  check(cudaStreamWaitEvent(releases_.get(), event.get(), 0), "wait for an event");
  return releases_.get();
}

void* DeviceMemory::allocate_block(i64 bytes, cudaStream_t stream) {
  if (is_capturing(stream)) {
    fail(HL_ERROR_VALUE,
         "the GPU has no memory pools, so a CUDA graph can capture this call only with the "
         "caller's allocator, as for PyTorch's tensors");
  }
  std::optional<Block> block = spares_.take(bytes);
  if (block) {
    check(cudaStreamWaitEvent(stream, block->last_use.get(), 0), "wait for an event");
  } else {
    void* memory = nullptr;
    cudaError_t status = cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation && spares_.clear()) {
      cudaGetLastError();
      status = cudaMalloc(&memory, bytes);
    }
    check_allocation(status, bytes);
    block = Block{{memory, {index_}}, bytes, make_event(index_)};
  }
  void* const memory = block->memory.get();
  const std::lock_guard lock(lent_mutex_);
  lent_.emplace(memory, std::move(*block));
  return memory;
}

void DeviceMemory::release_block(void* memory, cudaStream_t stream) {
  std::unique_lock lock(lent_mutex_);
  auto lent = lent_.extract(memory);
  lock.unlock();
  if (!lent) fail(HL_ERROR_VALUE, "the pointer ", memory, " is not hotloop's to free");
  check(cudaEventRecord(lent.mapped().last_use.get(), stream), "record an event");
  spares_.keep(std::move(lent.mapped()));
}

std::unique_ptr<PinnedBuffer> pin_for(int index, i64 bytes) {
  return std::make_unique<Pinned>(index, bytes);
}

}  // namespace hl::cuda
