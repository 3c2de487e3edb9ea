// Launches the row transforms, the paired kernel and the tiled engine.
#include "backends/evaluation.hpp"
#include "backends/gpu/distance/launch.hpp"

namespace hl::gpu {
namespace {

// The approximate cost of one value of a streamed row, in arithmetic operations.
constexpr double kStreamOperations = 40;

// More tiles per group hide the latency of its first loads, but make the last wave longer.
constexpr i64 kMostIterations = 8;
constexpr i64 kLeastWaves = 12;
// A launch that is usually idle has few groups, since even those that return at once take time.
constexpr i64 kIdleWaves = 4;
constexpr i64 kIdleGroups = 8;

// How a row is split depends only on its length, so equal rows get equal bits in x and in y.
void normalise(GpuBackend& backend, DistanceLaunch launch, Context& context) {
  constexpr i64 kLeastPart = 65536;
  const Context::Scope scope(context);
  DistanceJob& job = launch.job;
  const i64 partials_bytes = 2 * size_of(launch.real);
  job.across = std::clamp<i64>(job.runs.length / kLeastPart, 1, kDistanceThreads);
  const i64 parts = job.runs.loop.count * job.across;
  form_subgroups(launch, parts, job.runs.length / job.across, kDistanceThreads);
  launch.shared_bytes = kDistanceThreads * partials_bytes;
  if (job.across > 1) {
    launch.arrays.spare = context.scratch(backend, parts * kPasses * partials_bytes);
    for (int pass = kFindsRange; pass < kPasses;
         pass = pass_after(pass, static_cast<int>(job.kind))) {
      job.first = pass;
      backend.launch_distance(launch, context);
    }
  }
  job.first = kPasses;
  backend.launch_distance(launch, context);
}

}  // namespace

DistanceLaunch launch_with(DistanceKernel kernel, const Measure& measure) {
  DistanceLaunch launch = {kernel, measure.real, info_of(measure.formula).exact, measure.parameter};
  launch.job.x_dtype = measure.x_dtype;
  launch.job.y_dtype = measure.y_dtype;
  launch.job.out_dtype = measure.out_dtype;
  launch.job.rounds_integers =
      i64{measure.metric == metric_cosine || measure.metric == metric_neg_inner_product};
  launch.user = measure.user;
  launch.job.metric = measure.metric;
  launch.job.has_weights = i64{measure.weights.base != nullptr};
  launch.arrays.weights = measure.factor.base != nullptr ? measure.factor : measure.weights;
  return launch;
}

// A thread takes at least 16 values where it can, which spreads the cost of finding its row and
// merging its sums.
void form_subgroups(DistanceLaunch& launch, i64 count, i64 length, i64 largest) {
  const auto wanted = static_cast<std::uint64_t>(ceil_div(length, i64{4} * kFour));
  launch.job.subgroup = std::min(static_cast<i64>(std::bit_ceil(wanted)), largest);
  launch.groups = ceil_div(count * launch.job.subgroup, kDistanceThreads);
  launch.thread_operations =
      kStreamOperations * static_cast<double>(ceil_div(length + 1, launch.job.subgroup));
}

DistanceLaunch launch_with(DistanceKernel kernel, const CdistPlan& plan, Formula formula,
                           const GpuBackend& backend) {
  DistanceLaunch launch = launch_with(kernel, plan.measure);
  launch.formula = formula;
  launch.job.shape = plan.shape;
  launch.arrays.x = plan.x;
  launch.arrays.y = plan.y;
  launch.arrays.out = plan.out;
  const auto is_regular = [&](Address rows, i64 step, hl_dtype dtype) {
    return dtype == launch.real && backend.is_aligned(rows) && step % kPackBytes == 0;
  };
  launch.job.is_regular = i64{is_regular(plan.x, plan.shape.x_step, plan.measure.x_dtype) &&
                              is_regular(plan.y, plan.shape.y_step, plan.measure.y_dtype)};
  return launch;
}

void clear_counters(GpuBackend& backend, Address counters, i64 count, Context& context) {
  constexpr std::byte kZeros[4 * sizeof(int)] = {};
  backend.upload(counters, kZeros, count * size_of(HL_I32), context);
}

void GpuBackend::prepare(const PreparePlan& plan, Context& context) {
  DistanceLaunch launch = {plan.normalises() ? DistanceKernel::normalise : DistanceKernel::recode,
                           plan.real};
  launch.job.runs = plan.runs;
  launch.job.x_dtype = plan.dtype;
  launch.job.has_weights = i64{plan.weights.base != nullptr};
  launch.job.kind = plan.kind;
  launch.job.rounds_integers = i64{plan.normalises() && plan.kind != kCentred};
  launch.arrays.x = plan.from;
  launch.arrays.out = plan.to;
  launch.arrays.weights = plan.weights;
  const i64 length = plan.runs.length;
  if (plan.normalises()) return normalise(*this, launch, context);
  launch.job.across = plan.kind == kPacked ? prepared_length(kPacked, length, plan.real) : length;
  const i64 rows = ceil_div(plan.runs.loop.count, plan.kind == kWhitened ? kFour : 1);
  launch.groups = ceil_div(rows * launch.job.across, kDistanceThreads);
  const bool reads_matrix =
      plan.kind == kWhitened || plan.kind == kProjected || plan.kind == kBalanced;
  launch.thread_operations = kStreamOperations * static_cast<double>(reads_matrix ? length : 64);
  launch_distance(launch, context);
}

void launch_paired(GpuBackend& backend, const PairedPlan& plan, Context& context,
                   const std::function<void(DistanceLaunch&)>& adjust) {
  if (plan.measure.user != nullptr) return measure_by_formula(plan, backend, context);
  const Context::Scope scope(context);
  DistanceLaunch launch = launch_with(DistanceKernel::paired, plan.measure);
  const i64 sum_bytes = info_of(launch.formula).sums * size_of(launch.real);
  const i64 rows = plan.runs.loop.count;
  const i64 segments = std::max<i64>(ceil_div(plan.runs.length, kSegment), 1);
  launch.job.runs = plan.runs;
  launch.job.across = segments;
  launch.arrays.x = plan.x;
  launch.arrays.y = plan.y;
  launch.arrays.out = plan.out;
  if (segments > 1) launch.arrays.spare = context.scratch(backend, rows * segments * sum_bytes);
  launch.shared_bytes = kDistanceThreads * sum_bytes;
  form_subgroups(launch, rows * segments, std::min<i64>(plan.runs.length, kSegment),
                 kSegmentSubgroup);
  adjust(launch);
  backend.launch_distance(launch, context);
  if (segments == 1) return;
  launch.job.kind = kMergesSegments;
  launch.job.subgroup = kDistanceThreads;
  launch.groups = rows;
  backend.launch_distance(launch, context);
}

void GpuBackend::paired(const PairedPlan& plan, Context& context) {
  launch_paired(*this, plan, context, [](DistanceLaunch& /*launch*/) {});
}

void GpuBackend::cdist(const CdistPlan& plan, Context& context) {
  Tiles(*this, plan, context).store(plan);
}

Tiles::Tiles(GpuBackend& backend, const CdistPlan& plan, Context& context, Failed failed)
    : backend_(backend), context_(context), failed_(failed) {
  const int is_extreme = info_of(plan.measure.formula).has(kAlwaysChecked) ? 1 : 0;
  if (is_extreme == 0 && !needs_scan(plan.measure.formula)) return;
  extreme_ = context.scratch(backend, sizeof is_extreme);
  backend.upload(extreme_, reinterpret_cast<const std::byte*>(&is_extreme), sizeof is_extreme,
                 context);
  if (is_extreme != 0) return;
  DistanceLaunch scan = launch_with(DistanceKernel::scan, plan, plan.measure.formula, backend);
  failed.gate(scan);
  CdistShape& shape = scan.job.shape;
  shape.x_rows *= shape.entries;
  shape.y_rows *= plan.is_condensed ? 0 : shape.entries;
  scan.job.across = ceil_div(shape.features, kFour);
  scan.arrays.extreme = extreme_;
  const i64 steps = ceil_div((shape.x_rows + shape.y_rows) * scan.job.across, kDistanceThreads);
  scan.job.iterations =
      failed.list.base != nullptr ? ceil_div(steps, kIdleGroups * backend.info().units) : 1;
  scan.groups = ceil_div(steps, scan.job.iterations);
  scan.thread_operations *= static_cast<double>(scan.job.iterations);
  backend.launch_distance(scan, context);
}

DistanceLaunch Tiles::launch_for(const CdistPlan& part, Formula formula, TileShape shape) const {
  DistanceLaunch launch = launch_with(DistanceKernel::cdist, part, formula, backend_);
  const Formula if_extreme = info_of(part.measure.formula).if_extreme;
  launch.job.data = if_extreme == part.measure.formula ? kAnyData
                    : formula == if_extreme            ? kExtremeData
                                                       : kOrdinaryData;
  launch.arrays.extreme = extreme_;
  const i64 size = size_of(launch.real);
  const i64 slab = HL_SLAB_LINES(shape.rows()) * HL_SLAB_PITCH(size);
  launch.shared_bytes =
      (shape.buffers * slab + shape.rows()) * size + (2 * shape.rows() + 1) * size_of(HL_I32);
  return launch;
}

void Tiles::store(const CdistPlan& part, i64 first) const {
  for_each_formula(part, [&](DistanceLaunch launch, TileShape shape) {
    launch.job.kind = part.is_condensed ? kToTriangle : kToMatrix;
    failed_.after(first).gate(launch);
    const i64 down = part.shape.entries * ceil_div(part.shape.x_rows, shape.rows());
    const i64 waves =
        down * ceil_div(part.shape.y_rows, kTileColumns) / (backend_.info().units * shape.groups);
    launch.job.iterations = failed_.list.base != nullptr
                                ? std::max<i64>(waves / kIdleWaves, 1)
                                : std::clamp<i64>(waves / kLeastWaves, 1, kMostIterations);
    launch.job.across = ceil_div(part.shape.y_rows, kTileColumns * launch.job.iterations);
    launch.groups = down * launch.job.across;
    launch.thread_operations = static_cast<double>(
        launch.job.iterations * (part.shape.features + kSlab) * shape.thread_rows * kFour *
        (std::max(info_of(launch.formula).operations, part.measure.operations) + 1));
    backend_.launch_distance(launch, context_);
  });
}

}  // namespace hl::gpu
