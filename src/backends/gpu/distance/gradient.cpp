// Launches the gradients of distances.
#include "backends/gpu/distance/launch.hpp"

namespace hl::gpu {
namespace {

// Fewer rows, partners or features leave a tile mostly empty.
constexpr i64 kLeastForTiles = 8;
constexpr double kTermOperations = 20;

// Tiles need every row to have every row of the other input for a partner, in order.
bool suits_tiles(const GradientShape& shape) {
  const StridedLoop &rows = shape.by_row, &partners = shape.by_partner;
  const bool is_matrix = shape.pairing == kBroadcast && rows.ndim == 1 && rows.strides[0][0] == 0 &&
                         partners.ndim == 1 && partners.strides[0][0] == 1;
  return (is_matrix || (shape.pairing == kCondensed && shape.partners == shape.rows)) &&
         std::min({shape.rows, shape.partners, shape.features}) >= kLeastForTiles;
}

i64 groups_for(const GradientShape& shape, i64 slices) {
  if (suits_tiles(shape))
    return slices * ceil_div(shape.rows, kGradientSide) * ceil_div(shape.features, kGradientSide);
  return ceil_div(slices * shape.rows * ceil_div(shape.features, kFour), kDistanceThreads);
}

}  // namespace

i64 GpuBackend::slices_for(const DistanceGradientPlan& plan) const {
  const i64 enough = tuning::kGradientGroupsAUnit * info_.units;
  return std::min(enough * kDistanceThreads / groups_for(plan.shape, kDistanceThreads),
                  plan.shape.partners / (i64{4} * kSlab));
}

void GpuBackend::distance_gradient(const DistanceGradientPlan& plan, Context& context) {
  const GradientShape& shape = plan.shape;
  const bool is_tiled = suits_tiles(shape);
  const i64 terms = ceil_div(shape.partners + 1, shape.slices) * kFour * (is_tiled ? kFour : 1);
  const i64 slab_bytes = size_of(plan.real) * kSlab * (kGradientSide + 2 * kFactorPitch);
  launch_gradient({is_tiled ? GradientKernel::tiles : GradientKernel::rows, plan,
                   groups_for(shape, shape.slices), is_tiled ? slab_bytes : 0,
                   kTermOperations * static_cast<double>(terms)},
                  context);
}

void GpuBackend::neighbour_cityblocks(const DistanceGradientPlan& plan, Context& context) {
  const i64 groups = ceil_div(plan.shape.rows * plan.shape.k * kSegmentSubgroup, kDistanceThreads);
  launch_gradient({GradientKernel::cityblocks, plan, groups, kDistanceThreads * size_of(plan.real)},
                  context);
}

}  // namespace hl::gpu
