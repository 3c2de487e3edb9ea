// Strided copies and dtype conversions, one element a thread.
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

}  // namespace hl::cuda
