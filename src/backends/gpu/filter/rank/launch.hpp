// A launch of one of the rank filters' kernels, and the shapes of their groups, chosen on an H100.
#pragma once

#include "backends/gpu/backend.hpp"
#include "backends/rank_planning.hpp"

namespace hl::gpu {

#include "backends/gpu/filter/rank/job.h"

enum class RankKernel {
  patches,
  sorted,
  boxes,
  runs,
  sort_blocks,
  sort_pass,
  select,
  select_by_bits
};

struct RankLaunch {
  RankKernel kernel;
  hl_dtype key;     // HL_U32 or HL_U64
  int network = 0;  // see kBuiltIns
  int rows = 0;     // that a thread makes in boxes.h and runs.h
  RankJob job;
  Address image, out, table, keys, places, ranks;
  i64 groups;
  i64 shared_bytes = 0;
  double thread_operations;
};

constexpr int rank_threads(RankKernel kernel) {
  using enum RankKernel;
  return kernel == select_by_bits                                    ? 64
         : kernel == patches || kernel == sorted || kernel == select ? 128
                                                                     : 256;
}

// How many groups are to fit a multiprocessor, which caps their registers.
constexpr int rank_groups(RankKernel kernel, int key_bytes, int network, int rows) {
  if (kernel == RankKernel::boxes || kernel == RankKernel::runs)
    return rows * key_bytes > 64 ? 3 : 4;
  if (kernel == RankKernel::select || kernel == RankKernel::select_by_bits) return 8;
  if (kernel != RankKernel::patches) return 4;
  const BuiltIn& it = kBuiltIns[network];
  const int words =
      it.layers * (it.side + it.patch_rows - 1) * (it.side + it.patch_columns - 1) * key_bytes / 4;
  return words <= 36 ? 8 : words <= 48 ? 5 : words <= 80 ? 3 : 2;
}

// Each launches the kernels for one kind of plan. `launch` has the plan's arrays and shapes.
void launch_boxes(GpuBackend& backend, RankLaunch launch, Context& context);
void launch_runs(GpuBackend& backend, const RankPlan& plan, RankLaunch launch, Context& context);
void launch_ordered(GpuBackend& backend, const RankPlan& plan, RankLaunch launch, Context& context);

// Sets the tiles, and one group for each.
void cover_with(const Triple& tile, RankLaunch& launch);

// RankPlan::rank_with for each count of missing pixels. The tables that need them begin so.
std::vector<int> ranks_of(const RankPlan& plan);

Address uploaded(GpuBackend& backend, std::span<const int> table, Context& context);

}  // namespace hl::gpu
