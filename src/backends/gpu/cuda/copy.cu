// Strided copies and dtype conversions, one element a thread; transposes; and masked copies.
#include "backends/gpu/cuda/backend.cuh"

namespace hl::cuda {
namespace {

// Moves `Bits` untouched or, if that is void, converts.
template <class Bits>
__global__ void copy_kernel(i64 first_block, const __grid_constant__ CopyPlan plan) {
  const Runs& runs = plan.runs;
  const i64 index = thread_number(first_block);
  const i64 run = index / runs.length;
  if (run >= runs.loop.count) return;
  const i64 position = index - run * runs.length;
  const Offsets at = offsets_at(&runs.loop, run);
  const Address from = plan.from + (at.of[0] + position * runs.step[0]);
  const Address to = plan.to + (at.of[1] + position * runs.step[1]);
  if constexpr (std::is_void_v<Bits>) {
    store_real(load_real<double>(plan.from_dtype, from) * plan.scale, plan.to_dtype, to);
  } else {
    *to.as<Bits>() = *from.as<Bits>();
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
  if (!plan.keeps_bits()) return launch(copy_kernel<void>, thread_each(count), context, plan);
  visit_bits(plan.to_dtype, [&](auto bits) {
    launch(copy_kernel<decltype(bits)>, thread_each(count), context, plan);
  });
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
