// Strided copies and dtype conversions, transposes, and masked copies.
#include "backends/gpu/cuda/backend.cuh"

namespace hl::cuda {
namespace {

// Moves `Bits` untouched or, if that is void, converts.
template <class Bits>
__global__ void copy_kernel(i64 first_block, const __grid_constant__ CopyPlan plan, i64 threads) {
  const Runs& runs = plan.runs;
  const i64 index = thread_number(first_block);
  const i64 run = quotient(index, threads);
  if (run >= runs.loop.count) return;
  const i64 first = index - run * threads;
  const Offsets at = offsets_at(&runs.loop, run);
  const Address from = plan.from + (at.of[0] + first * runs.step[0]);
  const Address to = plan.to + (at.of[1] + first * runs.step[1]);
  const auto each = [&](auto visit) {
#pragma unroll
    for (int k = 0; k < gpu::tuning::kCopiedElements; ++k) {
      if (first + k * threads < runs.length) visit(k, k * threads);
    }
  };
  if constexpr (std::is_void_v<Bits>) {
#pragma unroll 1
    for (i64 k = 0; first + k < runs.length; k += threads) {
      store_real(load_real<double>(plan.from_dtype, from + k * runs.step[0]) * plan.scale,
                 plan.to_dtype, to + k * runs.step[1]);
    }
  } else {
    Bits held[gpu::tuning::kCopiedElements] = {};
    each([&](int k, i64 ahead) { held[k] = *(from + ahead * runs.step[0]).as<Bits>(); });
    each([&](int k, i64 ahead) { *(to + ahead * runs.step[1]).as<Bits>() = held[k]; });
  }
}

constexpr int kSide = gpu::tuning::kTransposedSide;

// A block reads a square down its columns and writes it along its rows, so that both coalesce.
template <class Bits>
__global__ void transpose_kernel(i64 first_block, const __grid_constant__ TransposePlan plan) {
  __shared__ Bits square[kSide][kSide + 1];
  const Runs& runs = plan.runs;
  const i64 across = ceil_div(runs.length, kSide);
  const i64 down = ceil_div(plan.rows, kSide);
  const i64 block = first_block + blockIdx.x;
  const i64 line = quotient(block, across);
  const i64 plane = quotient(line, down);
  const i64 y = (line - plane * down) * kSide;
  const i64 x = (block - line * across) * kSide;
  const Offsets at = offsets_at(&runs.loop, plane);
  const int near = static_cast<int>(threadIdx.x) % kSide;
  const auto each_far = [](auto visit) {
#pragma unroll
    for (int k = 0; k < kSide; k += tuning::kStreamThreads / kSide)
      visit(k + static_cast<int>(threadIdx.x) / kSide);
  };
  const Address from = plan.from + (at.of[0] + (y + near) * plan.from_row_step + x * runs.step[0]);
  each_far([&](int far) {
    if (y + near < plan.rows && x + far < runs.length)
      square[near][far] = *(from + far * runs.step[0]).as<Bits>();
  });
  __syncthreads();
  const Address to = plan.to + (at.of[1] + y * plan.to_row_step + (x + near) * runs.step[1]);
  each_far([&](int far) {
    if (y + far < plan.rows && x + near < runs.length)
      *(to + far * plan.to_row_step).as<Bits>() = square[far][near];
  });
}

template <class Bits>
__global__ void masked_copy_kernel(i64 first_block, const __grid_constant__ MaskedCopyPlan plan) {
  const Runs& runs = plan.runs;
  const i64 index = thread_number(first_block);
  const i64 run = runs.loop.count > 1 ? quotient(index, runs.length) : 0;
  const i64 position = index - run * runs.length;
  if (run >= runs.loop.count || position >= runs.length) return;
  const Offsets at = offsets_at(&runs.loop, run);
  if (*(plan.mask + (at.of[2] + position * runs.step[2])).as<char>() == 0) return;
  const Bits* __restrict__ from = (plan.from + (at.of[0] + position * runs.step[0])).as<Bits>();
  Bits* __restrict__ to = (plan.to + (at.of[1] + position * runs.step[1])).as<Bits>();
  for (i64 k = 0; k < plan.channels; ++k) to[k] = from[k];
}

}  // namespace

void CudaBackend::copy(const CopyPlan& plan, Context& context) {
  const i64 count = plan.runs.loop.count * plan.runs.length;
  if (plan.is_one_block()) {
    const OnDevice current(index_);
    return check(cudaMemcpyAsync(plan.to.as(), plan.from.as(), count * size_of(plan.to_dtype),
                                 cudaMemcpyDeviceToDevice, stream_of(context)),
                 "copy on the device");
  }
  const i64 threads = gpu::tuning::copy_threads(plan.runs.length);
  const Grid grid = thread_each(plan.runs.loop.count * threads);
  if (!plan.keeps_bits()) return launch(copy_kernel<void>, grid, context, plan, threads);
  visit_bits(plan.to_dtype,
             [&](auto bits) { launch(copy_kernel<decltype(bits)>, grid, context, plan, threads); });
}

void CudaBackend::transpose(const TransposePlan& plan, Context& context) {
  const i64 squares =
      plan.runs.loop.count * ceil_div(plan.rows, kSide) * ceil_div(plan.runs.length, kSide);
  visit_bits(plan.dtype, [&](auto bits) {
    launch(transpose_kernel<decltype(bits)>, thread_each(squares * tuning::kStreamThreads), context,
           plan);
  });
}

void CudaBackend::copy_where(const MaskedCopyPlan& plan, Context& context) {
  visit_bits(plan.dtype, [&](auto bits) {
    launch(masked_copy_kernel<decltype(bits)>, thread_each(plan.runs.loop.count * plan.runs.length),
           context, plan);
  });
}

}  // namespace hl::cuda
