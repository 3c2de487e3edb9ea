// A radius search that compares every pair, from stored submatrices of distances, and the sort of
// what any radius search has found.
#include <optional>

#include "backends/gpu/distance/search.hpp"

namespace hl::gpu {
namespace {

constexpr i64 kSubmatrixBytes = i64{32} << 20;  // which stays in a large GPU's cache
constexpr i64 kLeastWidth = 4096;
constexpr i64 kSpan = 1024;

}  // namespace

void search_all_within(GpuBackend& backend, const SearchJob& job, Context& context,
                       const CdistPlan& gathered, Failed failed) {
  const CdistShape& shape = gathered.shape;
  const hl_dtype real = gathered.measure.out_dtype;
  const i64 values =
      std::max<i64>(std::min(kSubmatrixBytes, context.scratch_left() / 4) / size_of(real), 1);
  const i64 batch = std::clamp<i64>(values / std::min(shape.y_rows, kLeastWidth), 1, shape.x_rows);
  const i64 width = std::min(values / batch, shape.y_rows);
  const i64 step = width * size_of(real);
  const Address matrix = context.scratch(backend, batch * step);
  std::optional<Tiles> tiles;
  if (job.is_tiled) tiles.emplace(backend, job.all, context);
  for (i64 query = 0; query < shape.x_rows; query += batch) {
    for (i64 column = 0; column < shape.y_rows; column += width) {
      const CdistPlan part = gathered.part(query, std::min(batch, shape.x_rows - query), column,
                                           std::min(width, shape.y_rows - column), matrix, step);
      tiles ? tiles->store(part) : backend.paired(part.as_pairs(), context);
      DistanceLaunch launch = {DistanceKernel::collect, real};
      job.aim(launch);
      failed.after(query).gate(launch);
      launch.job.shape = {part.shape.x_rows, part.shape.y_rows, 0, step, 0, 0, 1, 0};
      launch.job.earlier_queries += failed.list.base == nullptr ? query : 0;
      launch.job.earlier_rows += column;
      launch.job.lists.span = kSpan;
      launch.job.across = ceil_div(part.shape.y_rows, kSpan);
      launch.arrays.x = matrix;
      form_subgroups(launch, part.shape.x_rows * launch.job.across, std::min(kSpan, width),
                     kSegmentSubgroup);
      backend.launch_distance(launch, context);
      if (!context.is_cancellable()) continue;
      backend.synchronize(context.stream());
      context.poll();
    }
  }
}

void GpuBackend::arrange(const ArrangePlan& plan, Context& context) {
  const Context::Scope scope(context);
  const FoundList sorted = {context.scratch(*this, FoundList::bytes_for(plan.count)), plan.count,
                            plan.found.shift};
  const Keys found = {plan.found.keys(), plan.found.ties()};
  sort_keys(*this, found, {sorted.keys(), sorted.ties()}, found, plan.count, plan.count, context);
  DistanceLaunch launch = {DistanceKernel::unpack, plan.real};
  launch.job.shape.x_rows = plan.queries;
  launch.job.shape.y_rows = plan.count;
  launch.job.shift = sorted.shift;
  launch.arrays = {sorted.keys(), sorted.ties(), {}, plan.distances, plan.indices, {},
                   plan.offsets};
  launch.groups = ceil_div(std::max(plan.count, plan.queries + 1), kDistanceThreads);
  launch_distance(launch, context);
}

}  // namespace hl::gpu
