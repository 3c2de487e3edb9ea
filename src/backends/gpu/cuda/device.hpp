// CUDA's devices, errors and handles. Only a call inside an OnDevice may need a context: any other
// would make one on card 0.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <mutex>
#include <unordered_set>

#include "backends/backend.hpp"

struct CUctx_st;

namespace hl::cuda {

// Throws unless `status` is success. `action` completes "CUDA could not ...".
void check(cudaError_t status, const char* action);

// The cards, without their shared memory's limit or their filter costs.
Inventory list_cards();
DeviceInfo describe_card(int index);

// Makes a device current, and then restores the caller's context.
class OnDevice {
 public:
  explicit OnDevice(int index);
  ~OnDevice();
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;

 private:
  CUctx_st* previous_ = nullptr;
  bool restores_ = false;
};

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

// The driver loads a kernel at its first launch. If the card has no room for it, that launch fails
// with an unknown error.
class LoadedKernels {
 public:
  // For the current device. Throws HL_ERROR_MEMORY instead.
  void make_sure_of_room(const void* kernel);

 private:
  std::mutex mutex_;
  std::unordered_set<const void*> kernels_;
};

// Destroys the handles of one device.
struct Destroyer {
  int index = 0;

  void operator()(cudaEvent_t event) const { on_device(cudaEventDestroy, event); }
  void operator()(cudaMemPool_t pool) const { on_device(cudaMemPoolDestroy, pool); }
  void operator()(cudaStream_t stream) const { on_device(cudaStreamDestroy, stream); }
  void operator()(std::byte* pinned) const { on_device<void*>(cudaFreeHost, pinned); }
  void operator()(void* memory) const { on_device(cudaFree, memory); }

 private:
  template <class Handle>
  void on_device(cudaError_t (*destroy)(Handle), Handle handle) const {
    try {
      const OnDevice current(index);
      check(destroy(handle), "destroy a handle");
    } catch (const std::exception&) {
      // Only a failed device refuses, and its next call reports that.
    }
  }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer>;

// These are for the current device, whose number is `index`.
Owned<cudaEvent_t> make_event(int index);
Owned<cudaStream_t> make_stream(int index);

bool is_capturing(cudaStream_t stream);

}  // namespace hl::cuda
