// The sort that the gradient of knn needs.
#include <cub/device/device_radix_sort.cuh>

#include "backends/gpu/cuda/backend.cuh"

namespace hl::cuda {
namespace {

__global__ void count_up(i64 first_block, i64* places, i64 count) {
  const i64 place = thread_number(first_block);
  if (place < count) places[place] = place;
}

}  // namespace

void CudaBackend::sort(Address keys, i64 count, Address sorted, Address order, Context& context) {
  const Context::Scope scope(context);
  const OnDevice current(index_);
  i64* places = context.scratch(*this, count * size_of(HL_I64)).as<i64>();
  launch(count_up, thread_each(count), context, places, count);
  // With no memory, CUB says how much it needs.
  std::size_t bytes = 0;
  const auto sort_in = [&](void* memory) {
    check(
        cub::DeviceRadixSort::SortPairs(memory, bytes, keys.as<const i64>(), sorted.as<i64>(),
                                        places, order.as<i64>(), count, 0, 64, stream_of(context)),
        "sort the neighbours");
  };
  sort_in(nullptr);
  sort_in(context.scratch(*this, static_cast<i64>(bytes)).as());
}

}  // namespace hl::cuda
