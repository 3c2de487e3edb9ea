// A card's memory, allocated and freed in stream order, and pinned memory for its transfers.
#pragma once

#include <map>

#include "backends/gpu/cuda/device.hpp"
#include "backends/gpu/spares.hpp"
#include "backends/transfer.hpp"

namespace hl::cuda {

class DeviceMemory {
 public:
  // Starts the card.
  DeviceMemory(int index, i64 total_bytes);

  void* allocate(i64 bytes, cudaStream_t stream);
  void release(void* memory, Stream stream);

 private:
  // Some virtual GPUs have no memory pools. Their plain allocations are kept and reused instead,
  // since freeing one waits for the whole device.
  struct Block {
    Owned<void*> memory;
    i64 bytes;
    Owned<cudaEvent_t> last_use;
  };

  void* allocate_block(i64 bytes, cudaStream_t stream);
  void release_block(void* memory, cudaStream_t stream);
  cudaStream_t after_all_streams();

  int index_;
  Owned<cudaMemPool_t> pool_;
  Owned<cudaStream_t> releases_;  // of memory that any stream may be using
  gpu::Spares<Block> spares_;
  std::mutex lent_mutex_;
  std::map<void*, Block> lent_;
};

std::unique_ptr<PinnedBuffer> pin_for(int index, i64 bytes);

}  // namespace hl::cuda
