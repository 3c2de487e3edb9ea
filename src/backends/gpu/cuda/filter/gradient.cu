// The gradients of filters. For the weights, a block sums a patch of 8 x 4 taps over a slice of the
// image. A thread walks down strips one pixel wide, and keeps the last 8 upstream values in
// registers, so that 5 loads feed 32 multiply-adds.
#include "backends/gpu/cuda/gradients.cuh"
#include "backends/plans/border_adjoint.hpp"

namespace hl::cuda {
namespace {

constexpr int kThreads = tuning::kStreamThreads;
constexpr int kPatchRows = 8;
constexpr int kPatchColumns = 4;
constexpr int kPatchTaps = kPatchRows * kPatchColumns;
constexpr int kStripRows = 64;

template <class T>
__global__ void fold_border(i64 first_block, const __grid_constant__ FoldPlan plan) {
  const i64 element = thread_number(first_block);
  const i64 row = quotient(element, plan.inner);
  const i64 outer = quotient(row, plan.length);
  if (outer >= plan.outer) return;
  const i64 padded = plan.before + plan.length + plan.after;
  const T* line = plan.padded.as<T>() + (outer * padded + plan.before - row) * plan.inner + element;
  plan.out.as<T>()[element] = folded(plan, line, row - outer * plan.length);
}

__host__ __device__ i64 count_strips(const FilterShape& shape) {
  return shape.loop.count * ceil_div(shape.out.rows, kStripRows) * shape.out.columns;
}

__host__ __device__ i64 count_patches(const FilterShape& shape) {
  return ceil_div(shape.filter_rows, kPatchRows) * ceil_div(shape.filter_columns, kPatchColumns);
}

__device__ __noinline__ i64 outside_index(i64 border, i64 index, i64 length) {
  return border_index(border, index, length);
}

__device__ __forceinline__ i64 source_index(i64 border, i64 index, i64 length) {
  return index >= 0 && index < length ? index : outside_index(border, index, length);
}

// For the patch whose first tap is (i, j).
template <bool kSkipsZeros, class T>
__device__ __forceinline__ void add_strip(const TapsPlan& plan, i64 strip, i64 i, i64 j,
                                          T (&sums)[kPatchRows][kPatchColumns]) {
  const FilterShape& shape = plan.shape;
  const i64 down = ceil_div(shape.out.rows, kStripRows);
  const i64 band = quotient(strip, shape.out.columns);
  const i64 plane = quotient(band, down);
  const i64 x = strip - band * shape.out.columns;
  const i64 y = (band - plane * down) * kStripRows;
  const Offsets at = offsets_at(&shape.loop, plane);
  const Address upstream =
      plan.upstream + (at.of[1] + y * shape.out.row_step + x * shape.out.column_step);
  const T* columns[kPatchColumns];  // null in a constant border
#pragma unroll
  for (int k = 0; k < kPatchColumns; ++k) {
    const i64 column = source_index(shape.border, x + j + k - shape.left, shape.image.columns);
    columns[k] =
        column < 0 ? nullptr : (plan.image + (at.of[0] + column * shape.image.column_step)).as<T>();
  }
  const int rows = static_cast<int>(min(i64{kStripRows}, shape.out.rows - y));
  const int steps = rows + static_cast<int>(min(i64{kPatchRows}, shape.filter_rows - i)) - 1;
  const i64 pitch = shape.image.row_step / i64{sizeof(T)};
  T recent[kPatchRows] = {};
  for (int first = 0; first < steps; first += kPatchRows) {
#pragma unroll
    for (int turn = 0; turn < kPatchRows; ++turn) {
      const int step = first + turn;
      if (step >= steps) break;
      recent[turn] = step < rows ? *(upstream + step * shape.out.row_step).as<T>() : 0;
      const i64 row = source_index(shape.border, y + step + i - shape.top, shape.image.rows);
#pragma unroll
      for (int k = 0; k < kPatchColumns; ++k) {
        const T pixel =
            row < 0 || columns[k] == nullptr ? static_cast<T>(plan.cval) : columns[k][row * pitch];
#pragma unroll
        for (int tap = 0; tap < kPatchRows; ++tap) {
          const T factor = recent[(turn + kPatchRows - tap) % kPatchRows];
          if (!kSkipsZeros || factor != 0) sums[tap][k] = std::fma(factor, pixel, sums[tap][k]);
        }
      }
    }
  }
}

// Returns whether any of the thread's sums is NaN.
template <bool kSkipsZeros, class T>
__device__ __forceinline__ bool sum_slice(const TapsPlan& plan, i64 slice, i64 i, i64 j,
                                          T (&sums)[kPatchRows][kPatchColumns]) {
#pragma unroll
  for (int tap = 0; tap < kPatchTaps; ++tap) sums[tap / kPatchColumns][tap % kPatchColumns] = 0;
  const i64 strips = count_strips(plan.shape);
  const i64 end = slice_start(slice + 1, plan.slices, strips);
  for (i64 strip = slice_start(slice, plan.slices, strips) + threadIdx.x; strip < end;
       strip += kThreads) {
    add_strip<kSkipsZeros>(plan, strip, i, j, sums);
  }
  T all = 0;
#pragma unroll
  for (int tap = 0; tap < kPatchTaps; ++tap) all += sums[tap / kPatchColumns][tap % kPatchColumns];
  return isnan(all);
}

template <class T>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 4 ? 3 : 2)
    sum_patch(i64 first_block, const __grid_constant__ TapsPlan plan) {
  const FilterShape& shape = plan.shape;
  const i64 block = first_block + blockIdx.x;
  const i64 slice = block / count_patches(shape);
  const i64 patch = block % count_patches(shape);
  const i64 i = patch / ceil_div(shape.filter_columns, kPatchColumns) * kPatchRows;
  const i64 j = patch % ceil_div(shape.filter_columns, kPatchColumns) * kPatchColumns;
  T sums[kPatchRows][kPatchColumns];
  // An output that the loss does not use adds nothing, even if it has a NaN pixel.
  if (sum_slice<false>(plan, slice, i, j, sums)) sum_slice<true>(plan, slice, i, j, sums);

  __shared__ T of_warps[kThreads / kWarp][kPatchTaps];
#pragma unroll
  for (int tap = 0; tap < kPatchTaps; ++tap) {
    const T sum = sum_of_warp(sums[tap / kPatchColumns][tap % kPatchColumns]);
    if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp][tap] = sum;
  }
  __syncthreads();
  const i64 row = i + threadIdx.x / kPatchColumns;
  const i64 column = j + threadIdx.x % kPatchColumns;
  if (threadIdx.x >= kPatchTaps || row >= shape.filter_rows || column >= shape.filter_columns)
    return;
  T total = 0;
  for (const auto& of_warp : of_warps) total += of_warp[threadIdx.x];
  plan.out.as<T>()[(slice * shape.filter_rows + row) * shape.filter_columns + column] = total;
}

}  // namespace

void CudaGradients::fold(const FoldPlan& plan, Context& context) {
  backend_.launch(plan.real == HL_F32 ? fold_border<float> : fold_border<double>,
                  thread_each(plan.outer * plan.length * plan.inner), context, plan);
}

i64 CudaGradients::slices_for(const TapsPlan& plan) const {
  return std::min(enough_blocks() / count_patches(plan.shape),
                  ceil_div(count_strips(plan.shape), kThreads));
}

void CudaGradients::taps(const TapsPlan& plan, Context& context) {
  const i64 strips = ceil_div(count_strips(plan.shape), plan.slices * kThreads);
  const Grid grid = {plan.slices * count_patches(plan.shape), dim3(kThreads),
                     static_cast<double>(2 * strips * kStripRows * kPatchTaps)};
  backend_.launch(plan.real == HL_F32 ? sum_patch<float> : sum_patch<double>, grid, context, plan);
}

}  // namespace hl::cuda
