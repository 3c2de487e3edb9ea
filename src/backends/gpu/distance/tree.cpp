// Launches the kernels that build and search a tree. See kernels/tree.h.
#include "backends/gpu/distance/search.hpp"

namespace hl::gpu {
namespace {

// Each sort of the rows splits this many ways.
constexpr i64 kSplitWays = 4;
// With fewer queries, sorting them takes longer than it saves.
constexpr i64 kLeastSortedQueries = 32768;
// A query gives up after about a third of the time that the tiles would take for it.
constexpr i64 kRowsForMeasured = 64;
constexpr i64 kLeastMeasured = 2048;

i64 pitch_of(const CdistPlan& data) { return round_up(data.shape.features, kFour); }

i64 leaves_of(const CdistPlan& data) {
  return static_cast<i64>(
      std::bit_ceil(static_cast<std::uint64_t>(ceil_div(data.shape.y_rows, kLeafRows))));
}

DistanceLaunch launch_on_tree(DistanceKernel kernel, const CdistPlan& data, Address table,
                              const GpuBackend& backend) {
  DistanceLaunch launch =
      launch_with(kernel, data, info_of(data.measure.formula).if_extreme, backend);
  launch.job.pitch = pitch_of(data);
  launch.job.across = leaves_of(data);
  launch.arrays.table = table;
  return launch;
}

void build_step(GpuBackend& backend, DistanceLaunch& launch, int kind, i64 items,
                Context& context) {
  launch.job.kind = kind;
  launch.job.capacity = items;
  launch.groups = ceil_div(items, kDistanceThreads);
  backend.launch_distance(launch, context);
}

// Makes keys for `count` items, and sorts each run of `segment` of them.
struct Sorter {
  Sorter(GpuBackend& backend, i64 count, Context& context) {
    const i64 bytes = count * size_of(HL_I64);
    const Address memory = context.scratch(backend, count * kTreeSortBytes);
    made = {memory, memory + bytes};
    sorted = {memory + 2 * bytes, memory + 3 * bytes};
  }

  void sort(GpuBackend& backend, DistanceLaunch& launch, int kind, i64 count, i64 segment,
            Context& context) const {
    launch.arrays.out = made.keys;
    launch.arrays.indices = made.ties;
    launch.job.iterations = segment;
    build_step(backend, launch, kind, count, context);
    sort_keys(backend, made, sorted, made, count, segment, context);
  }

  Keys made, sorted;
};

}  // namespace

i64 tree_table_bytes(const CdistPlan& data) {
  return (4 * leaves_of(data) + data.shape.y_rows) * pitch_of(data) * size_of(data.measure.real) +
         data.shape.y_rows * size_of(HL_I32);
}

i64 tree_query_bytes(const SearchJob& job) {
  return kTreeSortBytes + job.k * (size_of(job.all.measure.real) + size_of(HL_I32));
}

void build_tree(GpuBackend& backend, const CdistPlan& data, Address table, Context& context) {
  const Context::Scope scope(context);
  const i64 rows = data.shape.y_rows;
  const i64 leaves = leaves_of(data);
  const Sorter sorter(backend, rows, context);
  DistanceLaunch launch = launch_on_tree(DistanceKernel::tree_build, data, table, backend);
  for (i64 segment = leaves * kLeafRows; segment > kLeafRows; segment /= kSplitWays) {
    sorter.sort(backend, launch, kKeysOfRows, rows, segment, context);
    launch.arrays.spare_indices = sorter.sorted.ties;
  }
  build_step(backend, launch, kGathersRows, rows, context);
  for (i64 nodes = leaves; nodes > 1; nodes /= 2) {
    launch.job.first = nodes;
    build_step(backend, launch, nodes == leaves ? kBoundsRows : kBoundsBoxes,
               ceil_div(rows, leaves / nodes * kLeafRows), context);
  }
}

void search_tree(GpuBackend& backend, const SearchJob& job, Address failed, Context& context) {
  const i64 queries = job.all.shape.x_rows;
  DistanceLaunch launch = launch_on_tree(DistanceKernel::tree_search, job.all, job.table, backend);
  launch.arrays.y = {};
  if (queries >= (backend.info().is_gpu ? kLeastSortedQueries : i64{kDistanceThreads})) {
    const Sorter sorter(backend, queries, context);
    DistanceLaunch keys = launch_on_tree(DistanceKernel::tree_build, job.all, job.table, backend);
    sorter.sort(backend, keys, kKeysOfQueries, queries, queries, context);
    launch.arrays.y = sorter.sorted.ties;
  }
  job.aim(launch);
  launch.job.iterations = kLeastMeasured + 32 * job.k + job.all.shape.y_rows / kRowsForMeasured;
  launch.arrays.failed = failed;
  launch.arrays.spare = context.scratch(backend, queries * job.k * size_of(launch.real));
  launch.arrays.spare_indices = context.scratch(backend, queries * job.k * size_of(HL_I32));
  launch.groups = ceil_div(queries, kDistanceThreads);
  launch.thread_operations *= static_cast<double>(launch.job.iterations);
  backend.launch_distance(launch, context);
}

}  // namespace hl::gpu
