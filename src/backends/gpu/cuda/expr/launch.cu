// Launches the kernels of a caller's formula.
#include "backends/gpu/cuda/backend.cuh"
#include "backends/gpu/cuda/expr/compiled.hpp"
#include "backends/gpu/distance/launch.hpp"

namespace hl::cuda {

void CudaBackend::launch_compiled(const std::string& key, const std::function<Module(int)>& make,
                                  const Grid& grid, std::vector<const void*> arguments,
                                  Context& context) {
  const OnDevice current(index_);
  arguments.insert(arguments.begin(), nullptr);
  launch_in_slices(*this, info_, context, grid.blocks, grid.thread_operations * grid.threads.x,
                   grid.real, [&](i64 first, i64 count) {
                     arguments[0] = &first;
                     compiled_->launch({key, make, static_cast<unsigned>(count), grid.threads.x,
                                        static_cast<unsigned>(grid.shared_bytes),
                                        const_cast<void**>(arguments.data())},
                                       stream_of(context));
                   });
}

void CudaBackend::launch_generated(const gpu::GeneratedLaunch& generated, Context& context) {
  std::vector<const void*> arguments;
  for (void* const& array : generated.arrays) arguments.push_back(&array);
  arguments.push_back(generated.words.data());
  launch_compiled(
      generated.key, [&](int generation) { return ptx_of(generated, generation); },
      {generated.groups, dim3(gpu::kGeneratedThreads), generated.thread_operations, 0,
       generated.real},
      std::move(arguments), context);
}

void CudaBackend::launch_user_tiles(const gpu::DistanceLaunch& tiles, Context& context) {
  const expr::TiledMetric& metric = *tiles.user->forms->tiled;
  const bool selects = tiles.job.kind == gpu::kToNearest;
  const gpu::DistanceArrays& at = tiles.arrays;
  const void* const pointers[] = {
      at.x.as(),       at.y.as(),     at.weights.as(),       at.out.as(),
      at.indices.as(), at.spare.as(), at.spare_indices.as(), at.extreme.as()};
  std::vector<const void*> arguments;
  for (const void* const& pointer : pointers) arguments.push_back(&pointer);
  arguments.push_back(&tiles.job);
  launch_compiled(
      metric.key + static_cast<char>(selects),
      [&](int generation) { return ptx_of(metric, tiles.real, selects, generation); },
      {tiles.groups, dim3(gpu::kDistanceThreads), tiles.thread_operations, tiles.shared_bytes,
       tiles.real},
      std::move(arguments), context);
}

}  // namespace hl::cuda
