// Launches the steps of a filter that take one pixel or one output at a time.
#include "backends/gpu/backend.hpp"

namespace hl::gpu {
namespace {

Launch missing_launch(const MissingPlan& plan, int stage) {
  Launch launch = {};
  launch.variant = {.kernel = Kernel::missing,
                    .real = plan.real,
                    .threads = tuning::kStreamThreads,
                    .stage = stage};
  launch.job.shape.out.columns = plan.count;
  launch.job.groups = plan.parts;
  launch.job.tallies = plan.range_parts;
  launch.arrays.image = plan.from;
  launch.arrays.out = plan.to;
  launch.arrays.weights = plan.weights;
  launch.arrays.records = plan.range;
  launch.constants.cval = plan.cval;
  launch.constants.nodata = plan.nodata;
  launch.constants.total = plan.total;
  launch.shared_bytes = kVoteBytes + 2 * size_of(plan.real) * tuning::kStreamThreads;
  launch.thread_operations =
      50 * static_cast<double>(ceil_div(plan.count, plan.parts * tuning::kStreamThreads));
  return launch;
}

}  // namespace

void GpuBackend::mask_missing(const MissingPlan& plan, Context& context) {
  launch_filter(missing_launch(plan, kMask), context);
}

void GpuBackend::restore_missing(const MissingPlan& plan, Context& context) {
  launch_filter(missing_launch(plan, kUnmask), context);
}

void GpuBackend::filter_exactly(const ExactPlan& plan, Context& context) {
  const Context::Scope scope(context);
  const FilterShape& shape = plan.filter.shape;
  Launch launch = {};
  launch.variant = {Kernel::exact, HL_F64, tuning::kStreamThreads};
  launch.job.shape = shape;
  launch.arrays.image = plan.filter.image;
  launch.arrays.out = plan.filter.out;
  launch.arrays.weights = resident_weights(plan.filter, context);
  launch.arrays.flags = context.scratch(*this, sizeof(unsigned));
  launch.constants.cval = plan.filter.cval;
  launch.constants.nodata = plan.nodata;
  launch.shared_bytes = kVoteBytes;
  const std::array<std::byte, sizeof(unsigned)> clear{};
  upload(launch.arrays.flags, clear.data(), std::ssize(clear), context);
  const auto cover = [&](int stage, const Plane& plane, i64 terms) {
    const i64 groups =
        ceil_div(shape.loop.count * plane.rows * plane.columns, tuning::kStreamThreads);
    launch.job.stage = stage;
    launch.job.sum.iterations =
        std::clamp<i64>(groups / tuning::kEnoughGroups, 1, tuning::kExactIterations);
    launch.job.groups = ceil_div(groups, launch.job.sum.iterations);
    launch.thread_operations = 100 * static_cast<double>(launch.job.sum.iterations * terms);
    launch_filter(launch, context);
  };
  cover(kSurvey, shape.image, 1);
  cover(kWhole, shape.out, plan.filter.taps());
}

}  // namespace hl::gpu
