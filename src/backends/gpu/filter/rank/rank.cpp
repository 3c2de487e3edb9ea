// Chooses a rank filter's kernel, and launches those that work in registers.
#include <climits>

#include "backends/gpu/filter/rank/launch.hpp"

namespace hl::gpu {
namespace {

void launch_patches(GpuBackend& backend, int network, RankLaunch launch, Context& context) {
  const BuiltIn& it = kBuiltIns[network];
  launch.kernel = RankKernel::patches;
  launch.network = network;
  cover_with({1, i64{rank_threads(launch.kernel)} / kPatchesAcross * it.patch_rows,
              i64{kPatchesAcross} * it.patch_columns},
             launch);
  launch.thread_operations = 8.0 * static_cast<double>(launch.job.count * it.patch_rows * 4);
  backend.launch_rank(launch, context);
}

// The smallest built-in sort that holds the footprint, or -1. Its taps' offsets must fit an int.
int sort_for(const RankPlan& plan) {
  const FilterShape& shape = plan.shape;
  const Triple taps = taps_of(shape);
  const Triple steps = {shape.depth.image_step, shape.image.row_step, shape.image.column_step};
  for (int axis = 0; axis < 3; ++axis) {
    if (taps[axis] > 1 && std::abs(steps[axis]) > INT_MAX / 3 / taps[axis]) return -1;
  }
  const auto* found = std::ranges::find_if(kBuiltIns, [&](const BuiltIn& it) {
    return it.kind == BuiltIn::kSort && it.side >= plan.count;
  });
  return found == kBuiltIns.end() ? -1 : static_cast<int>(found - kBuiltIns.begin());
}

void launch_sorted(GpuBackend& backend, const RankPlan& plan, int network, RankLaunch launch,
                   Context& context) {
  const FilterShape& shape = plan.shape;
  std::vector<int> table = ranks_of(plan);
  const std::array fields = {
      offsets_of(plan, {1, 0, 0}), offsets_of(plan, {0, 1, 0}), offsets_of(plan, {0, 0, 1}),
      offsets_of(plan, {shape.depth.image_step, shape.image.row_step, shape.image.column_step})};
  for (i64 tap = 0; tap < plan.count; ++tap) {
    for (const std::vector<int>& field : fields) table.push_back(field[tap]);
  }
  launch.kernel = RankKernel::sorted;
  launch.network = network;
  launch.table = uploaded(backend, table, context);
  const i64 threads = rank_threads(launch.kernel);
  const i64 outputs = threads * kSortedOutputs;
  const i64 columns = shape.out.rows * kPatchesAcross < threads ? outputs : i64{kPatchesAcross};
  cover_with({1, outputs / columns, columns}, launch);
  launch.thread_operations = 40.0 * double{kSortedOutputs} * kBuiltIns[network].side;
  backend.launch_rank(launch, context);
}

}  // namespace

void cover_with(const Triple& tile, RankLaunch& launch) {
  RankJob& job = launch.job;
  const Triple outputs = outputs_of(job.shape);
  job.layers = tile[0];
  job.rows = tile[1];
  job.columns = tile[2];
  job.deep = ceil_div(outputs[0], tile[0]);
  job.down = ceil_div(outputs[1], tile[1]);
  job.across = ceil_div(outputs[2], tile[2]);
  launch.groups = job.shape.loop.count * job.deep * job.down * job.across;
}

std::vector<int> ranks_of(const RankPlan& plan) {
  std::vector<int> ranks(plan.count + 1);
  for (i64 missing = 0; missing <= plan.count; ++missing)
    ranks[missing] = static_cast<int>(plan.rank_with(missing));
  return ranks;
}

Address uploaded(GpuBackend& backend, std::span<const int> table, Context& context) {
  const auto bytes = std::as_bytes(table);
  const Address address = context.scratch(backend, std::ssize(bytes));
  backend.upload(address, bytes.data(), std::ssize(bytes), context);
  return address;
}

void GpuBackend::rank(const RankPlan& plan, Context& context) {
  const Context::Scope scope(context);
  const FilterShape& shape = plan.shape;
  RankLaunch launch = {};
  launch.key = size_of(plan.dtype()) == 8 ? HL_U64 : HL_U32;
  launch.image = plan.image;
  launch.out = plan.out;
  launch.job.shape = shape;
  launch.job.keying = keying_for(plan, size_of(launch.key));
  launch.job.bytes = size_of(plan.dtype());
  launch.job.count = plan.count;
  launch.job.together = interleaved_planes(shape);

  const int network = built_in_for(plan, static_cast<int>(kPackBytes / size_of(launch.key)));
  if (network >= 0 && (plan.is_extreme() || !plan.omits))
    return launch_patches(*this, network, launch, context);
  if (plan.footprint.empty()) return launch_boxes(*this, launch, context);
  if (plan.is_extreme()) return launch_runs(*this, plan, launch, context);
  if (const int sort = sort_for(plan); sort >= 0)
    return launch_sorted(*this, plan, sort, launch, context);
  launch_ordered(*this, plan, launch, context);
}

}  // namespace hl::gpu
