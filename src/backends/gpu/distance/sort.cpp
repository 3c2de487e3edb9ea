// Launches the merge sort.
#include "backends/gpu/distance/launch.hpp"

namespace hl::gpu {

void sort_keys(GpuBackend& backend, Keys from, Keys to, Keys spare, i64 count, i64 segment,
               Context& context) {
  const auto levels = static_cast<int>(
      std::bit_width(static_cast<std::uint64_t>(std::max<i64>(std::min(segment, count), 16) - 1)));
  DistanceLaunch launch = {DistanceKernel::sort, HL_F32};
  launch.job.shape.x_rows = count;
  launch.groups = ceil_div(count, kDistanceThreads);
  // The first runs are 16 or 32 long, so that an odd number of passes ends in `to`.
  for (int level = 4 + levels % 2; level <= levels; ++level, ++launch.job.first) {
    launch.job.across = i64{1} << level;
    launch.arrays = {from.keys, from.ties, {}, to.keys, to.ties};
    backend.launch_distance(launch, context);
    from = to;
    std::swap(to, spare);
  }
}

void GpuBackend::sort(Address keys, i64 count, Address sorted, Address order, Context& context) {
  const Context::Scope scope(context);
  const Address spare = context.scratch(*this, 2 * count * size_of(HL_I64));
  sort_keys(*this, {keys, {}}, {sorted, order}, {spare, spare + count * size_of(HL_I64)}, count,
            count, context);
}

}  // namespace hl::gpu
