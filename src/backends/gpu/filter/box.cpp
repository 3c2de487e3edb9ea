// Launches kernels/box.h.
#include "backends/gpu/backend.hpp"
#include "formulas/scalar.hpp"

namespace hl::gpu {
namespace {

using scalar::kCell;

constexpr int kThreads = tuning::kBoxThreads;
// The last cell of outputs reads past the window, for outputs that are not kept.
constexpr i64 kSpareColumns = i64{2} * kCell;

// The banks are all used if rows start two apart.
i64 pitch_for(i64 width) { return round_up((width + kSpareColumns) * (kCell + 1) / kCell, 32) + 2; }

i64 shared_bytes_for(i64 width, i64 rows, hl_dtype real) {
  return kVoteBytes + rows * (pitch_for(width) + width / kCell + 1) * size_of(real);
}

Launch box_launch(const BoxPlan& plan, int stage, int rows) {
  Launch launch = launch_for(plan.filter);
  launch.variant = {.kernel = Kernel::box,
                    .real = plan.filter.real,
                    .threads = kThreads,
                    .rows = rows,
                    .stage = stage};
  launch.job.stage = stage;
  launch.job.sum.piece_rows = plan.core_cells;
  launch.arrays.sums = plan.cells;
  return launch;
}

}  // namespace

i64 widest_box_window(i64 rows, hl_dtype real, i64 shared_bytes) {
  const i64 bytes = std::min(shared_bytes, tuning::kMostTileBytes);
  i64 width = bytes / size_of(real) / rows * kCell / (kCell + 2) / kCell * kCell;
  while (shared_bytes_for(width, rows, real) > bytes) width -= kCell;
  return width;
}

void GpuBackend::average_cells(const BoxPlan& plan, Context& context) {
  const FilterShape& shape = plan.filter.shape;
  const i64 size = size_of(plan.filter.real);
  Launch launch = box_launch(plan, kSurvey, kCell);
  SumTiling& tiling = launch.job.sum;
  tiling.columns = kThreads;
  tiling.ahead = tiling.across = ceil_div(plan.padded_columns(), kThreads);
  tiling.down = plan.cell_rows;
  launch.job.groups = shape.loop.count * tiling.across * tiling.down;
  launch.shared_bytes = kVoteBytes + size * kCell * kThreads;
  launch.thread_operations = 300;
  launch_filter(launch, context);
}

void GpuBackend::average_boxes(const BoxPlan& plan, Context& context) {
  const FilterShape& shape = plan.filter.shape;
  const hl_dtype real = plan.filter.real;
  const i64 halo = shape.filter_columns - 1;
  const bool is_line =
      shape.filter_rows == 1 &&
      (shape.out.rows < kCell || halo >= widest_box_window(kCell, real, info_.shared_bytes) / 4);
  const int rows = is_line ? 1 : kCell;
  const i64 width = std::min(
      round_up(std::max(tuning::kHalosABoxWindow * halo, i64{kThreads} * kCell / rows), kThreads),
      widest_box_window(rows, real, info_.shared_bytes));

  Launch launch = box_launch(plan, kWhole, rows);
  SumTiling& tiling = launch.job.sum;
  tiling.across = ceil_div(shape.out.columns, (width - halo) / 8 * 8);
  tiling.columns = round_up(ceil_div(shape.out.columns, tiling.across), 8);
  tiling.across = ceil_div(shape.out.columns, tiling.columns);
  tiling.down = ceil_div(shape.out.rows, rows);
  tiling.segment = pitch_for(tiling.columns + halo);
  tiling.ahead = std::clamp<i64>(
      tuning::kBoxCachedBytes / (shape.filter_rows * width * size_of(real)), 1, tiling.across);
  launch.job.groups = shape.loop.count * tiling.across * tiling.down;
  launch.shared_bytes = shared_bytes_for(tiling.columns + halo, rows, real);
  launch.thread_operations = static_cast<double>(100 * width * rows) / kThreads;
  launch_filter(launch, context);
}

}  // namespace hl::gpu
