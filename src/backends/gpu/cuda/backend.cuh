// The CUDA back end, on the device's primary context.
#pragma once

#include <cuda_runtime.h>

#include <functional>
#include <mutex>

#include "backends/gpu/cuda/memory.hpp"
#include "backends/gpu/cuda/tuning.hpp"
#include "backends/gpu/backend.hpp"
#include "formulas/scalar.hpp"

namespace hl::cuda {

#define HL_FORMULA      \
  template <class real> \
  __device__ __forceinline__
#include "backends/gpu/reciprocal.h"
#undef HL_FORMULA

inline cudaStream_t stream_of(const Context& context) {
  return static_cast<cudaStream_t>(context.stream());
}

struct Grid {
  i64 blocks;
  dim3 threads;
  double thread_operations;
  i64 shared_bytes = 0;
  hl_dtype real = HL_F32;  // of its arithmetic
};

// What the kernels that run on a card can use. Those built for an older card use less than it has.
enum class TensorCores { none, halves, doubles, warpgroups };

// Of the current device. Throws if this build has no kernels for it.
TensorCores find_tensor_cores();

class CompiledKernels;  // in expr/compiled.hpp
struct Module;

class CudaBackend final : public gpu::GpuBackend {
 public:
  explicit CudaBackend(int index);
  ~CudaBackend() override;

  void* allocate(i64 bytes, Stream stream) override;
  void release(void* memory, Stream stream) override;
  void synchronize(Stream stream) override;
  void order(Stream waiter, Stream producer) override;

  void upload(Address to, const std::byte* from, i64 bytes, Context& context) override;
  void download(std::byte* to, Address from, i64 bytes, Context& context) override;
  std::unique_ptr<PinnedBuffer> pin(i64 bytes) override;
  bool is_recording(Stream stream) override;
  Stream side_stream(int number, Stream stream) override;

  void copy(const CopyPlan& plan, Context& context) override;
  void transpose(const TransposePlan& plan, Context& context) override;
  void copy_where(const MaskedCopyPlan& plan, Context& context) override;
  void elementwise(const ElementwisePlan& plan, Context& context) override;
  void launch_distance(const gpu::DistanceLaunch& distance, Context& context) override;
  void launch_generated(const gpu::GeneratedLaunch& generated, Context& context) override;
  void launch_rank(const gpu::RankLaunch& rank, Context& context) override;
  [[nodiscard]] gpu::ScreenShape screen_shape(i64 queries) const override;
  void cdist_centred(const CdistPlan& plan, const CdistPlan& source, Context& context) override;

  // Grids are 1-D, and every kernel takes the number of its launch's first block, then `arguments`.
  template <class... Parameters, class... Arguments>
  void launch(void (*kernel)(i64, Parameters...), const Grid& grid, Context& context,
              const Arguments&... arguments) {
    const OnDevice current(index_);
    loaded_.make_sure_of_room(reinterpret_cast<const void*>(kernel));
    if (grid.shared_bytes > kDefaultSharedBytes) {
      // Always the same figure, so that threads cannot lower it under each other.
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 static_cast<int>(info_.shared_bytes)),
            "give a kernel shared memory");
    }
    const double block_operations = grid.thread_operations * grid.threads.x * grid.threads.y;
    launch_in_slices(
        *this, info_, context, grid.blocks, block_operations, grid.real, [&](i64 first, i64 count) {
          cudaLaunchConfig_t config = {};
          config.gridDim = dim3(static_cast<unsigned>(count));
          config.blockDim = grid.threads;
          config.dynamicSmemBytes = grid.shared_bytes;
          config.stream = stream_of(context);
          check(cudaLaunchKernelEx(&config, kernel, first, arguments...), "launch a kernel");
        });
  }

 private:
  static constexpr i64 kDefaultSharedBytes = 48 << 10;

  void launch_filter(const gpu::Launch& launch, Context& context) override;
  void launch_gradient(const gpu::GradientLaunch& gradient, Context& context) override;
  void launch_user_tiles(const gpu::DistanceLaunch& tiles, Context& context);
  // As `launch`, where `arguments` point at the values.
  void launch_compiled(const std::string& key, const std::function<Module(int)>& make,
                       const Grid& grid, std::vector<const void*> arguments, Context& context);

  [[nodiscard]] bool is_aligned(Address address) const override {
    return reinterpret_cast<std::uintptr_t>(address.as()) % kPackBytes == 0;
  }

  int index_;
  DeviceMemory memory_;
  LoadedKernels loaded_;
  std::unique_ptr<CompiledKernels> compiled_;
  TensorCores tensor_cores_;
  std::once_flag side_streams_made_;
  Owned<cudaStream_t> side_streams_[kSideStreams];
};

// A grid with one thread for each of `items`, for kernels that stream through memory.
inline Grid thread_each(i64 items, double thread_operations = 100) {
  return {ceil_div(items, tuning::kStreamThreads), dim3(tuning::kStreamThreads), thread_operations};
}

__device__ __forceinline__ i64 thread_number(i64 first_block) {
  return (first_block + blockIdx.x) * tuning::kStreamThreads + threadIdx.x;
}

// As many elements as one load moves.
template <class T>
struct alignas(kPackBytes) Pack {
  static constexpr int kLanes = kPackBytes / sizeof(T);
  T lane[kLanes];
};

__device__ __forceinline__ bool is_pack_aligned(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer) % kPackBytes == 0;
}

template <class T>
__device__ __forceinline__ Pack<T> load_aligned(const T* from) {
  return same_bits<Pack<T>>(*reinterpret_cast<const uint4*>(from));
}

template <class T>
__device__ __forceinline__ void store_aligned(const Pack<T>& pack, T* to) {
  *reinterpret_cast<uint4*>(to) = same_bits<uint4>(pack);
}

// These touch only the first `count` elements, at any alignment. The other lanes are zero.
template <class T>
__device__ __forceinline__ Pack<T> load_pack(const T* from, i64 count) {
  if (count >= Pack<T>::kLanes && is_pack_aligned(from)) return load_aligned(from);
  Pack<T> pack;
#pragma unroll
  for (int k = 0; k < Pack<T>::kLanes; ++k) pack.lane[k] = k < count ? from[k] : T{0};
  return pack;
}

template <class T>
__device__ __forceinline__ void store_pack(const Pack<T>& pack, T* to, i64 count) {
  if (count >= Pack<T>::kLanes && is_pack_aligned(to)) return store_aligned(pack, to);
#pragma unroll
  for (int k = 0; k < Pack<T>::kLanes; ++k) {
    if (k < count) to[k] = pack.lane[k];
  }
}

template <class Real>
__device__ __forceinline__ Real load_real(i64 dtype, Address from) {
  Real value = 0;
  visit_dtype(dtype, [&](auto stored) { value = to_real<Real>(*from.as<decltype(stored)>()); });
  return value;
}

template <class Real>
__device__ __forceinline__ void store_real(Real value, i64 dtype, Address to) {
  visit_dtype(
      dtype, [&](auto stored) { *to.as<decltype(stored)>() = from_real<decltype(stored)>(value); });
}

}  // namespace hl::cuda
