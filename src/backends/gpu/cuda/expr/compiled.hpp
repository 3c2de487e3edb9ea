// The kernels that the driver compiles from PTX, which are cached in memory and on disk.
#pragma once

#include <set>

#include "backends/gpu/cuda/device.hpp"
#include "backends/gpu/cuda/expr/ptx.hpp"
#include "core/recent.hpp"

namespace hl::cuda {

class CompiledKernels {
 public:
  explicit CompiledKernels(int index);

  struct Launch {
    const std::string& key;
    std::function<Module(int generation)> make;
    unsigned groups, threads, shared_bytes;
    void** arguments;
  };
  // The device must be current.
  void launch(const Launch& launch, cudaStream_t stream);

 private:
  class Kernel;

  int major_ = 0, minor_ = 0;
  Recent<Kernel> kernels_;
  std::mutex mutex_;
  std::set<std::shared_ptr<Kernel>> captured_;  // which a CUDA graph may launch at any time
};

}  // namespace hl::cuda
