// What the gradient of knn needs before its slopes.
#include <cub/device/device_radix_sort.cuh>

#include "backends/gpu/cuda/gradients.cuh"
#include "backends/plans/gradient_pairs.hpp"

namespace hl::cuda {
namespace {

// A warp takes a pair.
template <class T>
__global__ void sum_gaps(i64 first_block, const __grid_constant__ SlopePlan plan) {
  const Pairing& pairing = plan.pairing;
  const i64 number = thread_number(first_block) / kWarp;
  const i64 row = number / pairing.k;
  if (row >= pairing.rows) return;
  const Pair pair = Partners(plan, row, 0).at(pairing, number - row * pairing.k);
  const T* x = plan.own.as<T>() + row * plan.features;
  const T* y = plan.others.as<T>() + pair.other * plan.features;
  T sum = 0;
  for (i64 k = threadIdx.x % kWarp; k < plan.features; k += kWarp) sum += std::fabs(x[k] - y[k]);
  sum = sum_of_warp(sum);
  if (threadIdx.x % kWarp == 0) plan.gaps.as<T>()[number] = sum;
}

__global__ void count_up(i64 first_block, i64* places, i64 count) {
  const i64 place = thread_number(first_block);
  if (place < count) places[place] = place;
}

}  // namespace

void CudaGradients::neighbour_gaps(const SlopePlan& plan, Context& context) {
  backend_.launch(plan.real == HL_F32 ? sum_gaps<float> : sum_gaps<double>,
                  thread_each(plan.pairing.rows * plan.pairing.k * kWarp), context, plan);
}

void CudaGradients::sort(Address keys, i64 count, Address sorted, Address order, Context& context) {
  const Context::Scope scope(context);
  const OnDevice current(backend_.index());
  i64* places = context.scratch(backend_, count * size_of(HL_I64)).as<i64>();
  backend_.launch(count_up, thread_each(count), context, places, count);
  // With no memory, CUB says how much it needs.
  std::size_t bytes = 0;
  const auto sort_in = [&](void* memory) {
    check(
        cub::DeviceRadixSort::SortPairs(memory, bytes, keys.as<const i64>(), sorted.as<i64>(),
                                        places, order.as<i64>(), count, 0, 64, stream_of(context)),
        "sort the neighbours");
  };
  sort_in(nullptr);
  sort_in(context.scratch(backend_, static_cast<i64>(bytes)).as());
}

}  // namespace hl::cuda
