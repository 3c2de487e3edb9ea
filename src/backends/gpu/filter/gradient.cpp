// Launches the gradients of filters.
#include "backends/gpu/backend.hpp"

namespace hl::gpu {
namespace {

constexpr int kThreads = tuning::kStreamThreads;

// Those of one filter.
i64 count_strips(const WeightsGradientPlan& plan) {
  const FilterShape& shape = plan.shape;
  return shape.loop.count / plan.filters * ceil_div(shape.out.rows, kGradientStripRows) *
         shape.out.columns;
}

i64 count_patches(const FilterShape& shape) {
  return ceil_div(shape.filter_rows, kTapRows) * ceil_div(shape.filter_columns, kTapColumns);
}

Launch gradient_launch(const WeightsGradientPlan& plan) {
  Launch launch = {};
  launch.job.shape = plan.shape;
  launch.job.filters = plan.filters;
  launch.job.planes = plan.shape.loop.count / plan.filters;
  launch.job.slices = plan.slices;
  launch.arrays.image = plan.image;
  launch.arrays.out = plan.upstream;
  launch.arrays.sums = plan.out;
  launch.constants.cval = plan.cval;
  return launch;
}

}  // namespace

void GpuBackend::border_adjoint(const BorderAdjointPlan& plan, Context& context) {
  Launch launch = {};
  launch.variant = {Kernel::border_adjoint, plan.real, kThreads};
  launch.job.border = plan.shape;
  launch.job.groups = ceil_div(plan.shape.outer * plan.shape.edges * plan.shape.inner, kThreads);
  launch.arrays.out = plan.padded;
  launch.shared_bytes = kVoteBytes;
  launch.thread_operations = 100;
  launch_filter(launch, context);
}

i64 GpuBackend::slices_for(const WeightsGradientPlan& plan) const {
  const i64 groups = plan.filters * count_patches(plan.shape);
  // After transforms there is seldom anything to sum, but each slice checks them again.
  const i64 each = plan.transformed.base != nullptr
                       ? tuning::weights_gradient_groups(static_cast<int>(size_of(plan.real)))
                       : tuning::kGradientGroupsAUnit;
  return std::min(each * info_.units / groups, ceil_div(count_strips(plan), kThreads));
}

void GpuBackend::weights_gradient(const WeightsGradientPlan& plan, Context& context) {
  const i64 strips = ceil_div(count_strips(plan), plan.slices * kThreads);
  Launch launch = gradient_launch(plan);
  launch.variant = {Kernel::gradient, plan.real, kThreads};
  launch.job.sum.down = ceil_div(plan.shape.out.rows, kGradientStripRows);
  launch.job.groups = plan.slices * plan.filters * count_patches(plan.shape);
  launch.arrays.weights = plan.transformed;
  launch.shared_bytes = kVoteBytes + size_of(plan.real) * kReducedTaps * kThreads;
  launch.thread_operations = static_cast<double>(2 * strips * kGradientStripRows * kGradientTaps);
  launch_filter(launch, context);
}

void GpuBackend::transform_weights_gradient(const WeightsGradientPlan& plan, Context& context) {
  const tuning::Block block = *std::ranges::find(tuning::blocks_of(plan.real), plan.fft.log_points,
                                                 &tuning::Block::log_points);
  Launch launch = gradient_launch(plan);
  launch.variant = {.kernel = Kernel::fft_gradient,
                    .real = plan.real,
                    .threads = block.threads,
                    .radix = block.radix};
  launch.job.fft = plan.fft;
  launch.job.log_block = plan.fft.log_points;
  const i64 exchanged = shared_bytes_for(block, plan.real, false);
  const i64 point_bytes = 2 * size_of(plan.real) * block.threads;
  launch.job.held = std::min<i64>((info_.shared_bytes - exchanged) / point_bytes, block.radix);
  launch.shared_bytes = exchanged + launch.job.held * point_bytes;
  launch.thread_operations =
      300.0 * block.radix * static_cast<double>(ceil_div(plan.fft.pairs, plan.slices));

  const Context::Scope scope(context);
  const i64 groups = plan.slices * plan.filters;
  const i64 group_bytes = 4 * size_of(plan.real) << plan.fft.log_points;
  const i64 batch = std::clamp<i64>(context.scratch_left() / group_bytes, 1,
                                    std::min(groups, tuning::kBufferedGroupsAUnit * info_.units));
  launch.arrays.buffer = context.scratch(*this, batch * group_bytes);
  for (FilterJob& job = launch.job; job.first_pair < groups; job.first_pair += batch) {
    job.groups = std::min(batch, groups - job.first_pair);
    launch_filter(launch, context);
  }
}

}  // namespace hl::gpu
