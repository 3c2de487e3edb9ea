// Takes the place of CUDA's runtime and driver, for cards that the machine lacks. As in CUDA 12, a
// call that needs a context starts card 0 if the thread has none, and cudaSetDevice starts its
// card.
#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <set>
#include <vector>

namespace tests {

struct Card {
  int major, minor, units, megahertz, memory_megahertz, bus_bits, double_factor;
  bool has_pools = true;
  cudaError_t refusal = cudaSuccess;  // of a context
};

struct Machine {
  std::vector<Card> cards;
  std::size_t free_bytes = std::size_t{1} << 30;
  int current = -1;
  std::set<int> started{};
  std::map<void*, std::size_t> allocations{};
  std::map<cudaEvent_t, cudaStream_t> recorded{};
  std::vector<std::pair<cudaStream_t, cudaStream_t>> waits{};  // the waiter, and what it waits for
  int synchronizations = 0;
};

inline Machine machine;

// Chooses between a driver with cuCtxRecordEvent, which records cudaStreamPerThread here, and one
// without.
void set_driver_version(int version);

}  // namespace tests
