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
  cudaPointerAttributes attributes = {};
  check(cudaPointerGetAttributes(&attributes, from), "look up a pointer");
  if (attributes.type != cudaMemoryTypeUnregistered) synchronize(context.stream());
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

std::unique_ptr<PinnedBuffer> CudaBackend::pin(i64 bytes) { return pin_for(index_, bytes); }

bool CudaBackend::is_recording(Stream stream) {
  const OnDevice current(index_);
  return is_capturing(static_cast<cudaStream_t>(stream));
}

Stream CudaBackend::side_stream(int number, Stream /*stream*/) {
  std::call_once(side_streams_made_, [&] {
    const OnDevice current(index_);
    for (Owned<cudaStream_t>& side : side_streams_) side = make_stream(index_);
  });
  return side_streams_[number].get();
}

}  // namespace hl::cuda
