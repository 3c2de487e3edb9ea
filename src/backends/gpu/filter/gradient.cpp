// Launches the gradients of filters.
#include "backends/gpu/backend.hpp"

namespace hl::gpu {
namespace {

constexpr int kThreads = tuning::kStreamThreads;

i64 count_strips(const FilterShape& shape) {
  return shape.loop.count * ceil_div(shape.out.rows, kGradientStripRows) * shape.out.columns;
}

i64 count_patches(const FilterShape& shape) {
  return ceil_div(shape.filter_rows, kTapRows) * ceil_div(shape.filter_columns, kTapColumns);
}

}  // namespace

void GpuBackend::border_adjoint(const BorderAdjointPlan& plan, Context& context) {
  Launch launch = {};
  launch.variant = {Kernel::border_adjoint, plan.real, kThreads};
  launch.job.border = plan.shape;
  launch.job.groups = ceil_div(plan.shape.outer * plan.shape.length * plan.shape.inner, kThreads);
  launch.arrays.image = plan.padded;
  launch.arrays.out = plan.out;
  launch.shared_bytes = kVoteBytes;
  launch.thread_operations = 100;
  launch_filter(launch, context);
}

i64 GpuBackend::slices_for(const WeightsGradientPlan& plan) const {
  return std::min(tuning::kGradientGroupsAUnit * info_.units / count_patches(plan.shape),
                  ceil_div(count_strips(plan.shape), kThreads));
}

void GpuBackend::weights_gradient(const WeightsGradientPlan& plan, Context& context) {
  const i64 strips = ceil_div(count_strips(plan.shape), plan.slices * kThreads);
  Launch launch = {};
  launch.variant = {Kernel::gradient, plan.real, kThreads};
  launch.job.shape = plan.shape;
  launch.job.sum.down = ceil_div(plan.shape.out.rows, kGradientStripRows);
  launch.job.slices = plan.slices;
  launch.job.groups = plan.slices * count_patches(plan.shape);
  launch.arrays.image = plan.image;
  launch.arrays.out = plan.upstream;
  launch.arrays.sums = plan.out;
  launch.constants.cval = plan.cval;
  launch.shared_bytes = kVoteBytes + size_of(plan.real) * kReducedTaps * kThreads;
  launch.thread_operations = static_cast<double>(2 * strips * kGradientStripRows * kGradientTaps);
  launch_filter(launch, context);
}

}  // namespace hl::gpu
