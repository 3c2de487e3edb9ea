// Transfers between the host and the device.
#include <cstring>

#include "backends/gpu/cuda/backend.cuh"

namespace hl::cuda {
namespace {

// Small uploads travel as kernel arguments. Unlike a copy from pageable memory, that never waits
// for the stream, and a CUDA graph captures the values and not their address.
struct Parcel {
  static constexpr i64 kBytes = 3584;
  std::byte bytes[kBytes];
};
constexpr i64 kMostParcelledBytes = 10 * Parcel::kBytes;
constexpr i64 kMostCapturedBytes = i64{4} << 20;

__global__ void unpack(i64 first_block, const __grid_constant__ Parcel parcel, std::byte* to,
                       i64 count) {
  const i64 index = thread_number(first_block);
  if (index < count) to[index] = parcel.bytes[index];
}

class Pinned final : public PinnedBuffer {
 public:
  Pinned(int index, i64 bytes) : index_(index) {
    const OnDevice current(index_);
    void* memory = nullptr;
    check(cudaMallocHost(&memory, bytes), "allocate pinned memory");
    data_.reset(static_cast<std::byte*>(memory));
    done_ = make_event();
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

void CudaBackend::upload(Address to, const std::byte* from, i64 bytes, Context& context) {
  // One copy is quicker than several launches, if the caller is to wait anyway.
  if (bytes <= (context.blocks() ? Parcel::kBytes : kMostParcelledBytes) ||
      is_recording(context.stream())) {
    if (bytes > kMostCapturedBytes) {
      fail(HL_ERROR_VALUE, "a CUDA graph cannot hold ", bytes,
           " bytes of a host array; move it to the GPU before the capture");
    }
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
  if (is_recording(context.stream())) {
    fail(HL_ERROR_VALUE, "the call has to wait for the GPU, which a CUDA graph cannot capture");
  }
  const OnDevice current(index_);
  check(cudaMemcpyAsync(to, from.as(), bytes, cudaMemcpyDeviceToHost, stream_of(context)),
        "copy from the device");
  synchronize(context.stream());
}

std::unique_ptr<PinnedBuffer> CudaBackend::pin(i64 bytes) {
  return std::make_unique<Pinned>(index_, bytes);
}

bool CudaBackend::is_recording(Stream stream) {
  const OnDevice current(index_);
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(static_cast<cudaStream_t>(stream), &status), "look at a stream");
  return status != cudaStreamCaptureStatusNone;
}

Stream CudaBackend::side_stream(int number, Stream /*stream*/) {
  std::call_once(side_streams_made_, [&] {
    const OnDevice current(index_);
    for (Owned<cudaStream_t>& side : side_streams_) {
      cudaStream_t made = nullptr;
      check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), "create a stream");
      side.reset(made);
    }
  });
  return side_streams_[number].get();
}

}  // namespace hl::cuda
