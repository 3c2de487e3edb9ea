// The gradients on CUDA, in gradient.cu, gradient_neighbours.cu and gradient.cu.
#pragma once

#include "backends/gpu/cuda/backend.cuh"

namespace hl::cuda {

constexpr int kWarp = 32;

class CudaGradients final : public Gradients {
 public:
  explicit CudaGradients(CudaBackend& backend) : backend_(backend) {}

  [[nodiscard]] i64 slices_for(const SlopePlan& plan) const override;
  [[nodiscard]] i64 slices_for(const TapsPlan& plan) const override;
  void slopes(const SlopePlan& plan, Context& context) override;
  void neighbour_gaps(const SlopePlan& plan, Context& context) override;
  void sort(Address keys, i64 count, Address sorted, Address order, Context& context) override;
  void fold(const FoldPlan& plan, Context& context) override;
  void taps(const TapsPlan& plan, Context& context) override;

 private:
  // Several rounds of blocks, so that the last, which is not full, costs little.
  [[nodiscard]] i64 enough_blocks() const { return 16 * backend_.info().units; }

  CudaBackend& backend_;
};

template <class T>
__device__ __forceinline__ T sum_of_warp(T value) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(~0U, value, distance);
  }
  return value;
}

}  // namespace hl::cuda
