// Launches kernels/boxes.h and kernels/runs.h.
#include "backends/gpu/filter/rank/launch.hpp"

namespace hl::gpu {
namespace {

// A box's window is this many times as wide as its halo, if shared memory allows.
constexpr i64 kHalosAWindow = 4;
constexpr i64 kMostWindowBytes = i64{72} << 10;
// A wider piece of a footprint idles the threads that load its halo.
constexpr i64 kPieceColumns = 48;

// The phases for one piece of the footprint.
void add_piece(const RankPlan& plan, const Triple& first, const Triple& size, RankLaunch& launch,
               std::vector<int>& table) {
  const std::vector<Run> runs = runs_of(plan, first, size);
  auto run = runs.begin();
  for (int level = 0; run != runs.end(); ++level, ++launch.job.phases) {
    const auto end = std::find_if(run, runs.end(), [&](const Run& it) { return it.level > level; });
    const i64 length = i64{1} << level;
    const std::array<i64, kPhaseFields> phase = {
        length / 2, launch.rows + size[1] - length, first[0], first[1], first[2], end - run};
    table.insert(table.end(), phase.begin(), phase.end());
    for (; run != end; ++run)
      table.push_back(
          static_cast<int>(run->start[1] * rank_threads(launch.kernel) + run->start[2]));
  }
}

}  // namespace

void launch_boxes(GpuBackend& backend, RankLaunch launch, Context& context) {
  RankJob& job = launch.job;
  const FilterShape& shape = job.shape;
  launch.kernel = RankKernel::boxes;
  const i64 threads = rank_threads(launch.kernel);
  const i64 size = size_of(launch.key);
  const i64 bytes = std::min(backend.info().shared_bytes, kMostWindowBytes);
  // The last chunk of outputs reads past the window, for outputs that are not kept.
  const auto widest = [&](i64 rows) {
    return (bytes / size / rows - kChunk - 1) / kChunk * kChunk;
  };
  const i64 halo = shape.filter_columns - 1;
  // Two chunks of rows share more loads. See least_of for the heights that cannot have them.
  const bool is_tall = backend.info().is_gpu && size == 4 && shape.filter_rows / kChunk != 1 &&
                       shape.out.rows > kChunk &&
                       widest(i64{2} * kChunk) >= std::max(threads, 4 * halo);
  launch.rows = is_tall ? 2 * kChunk : kChunk;
  const i64 window = std::min(round_up(kHalosAWindow * halo + 1, threads), widest(launch.rows));
  job.is_signal =
      shape.filter_rows == 1 && shape.out.rows < kChunk && shape.out.columns >= kChunk * threads;
  const i64 columns = (window - halo) / 8 * 8;
  cover_with(job.is_signal ? Triple{1, 1, columns * launch.rows} : Triple{1, launch.rows, columns},
             launch);
  job.pitch = (std::min(columns, shape.out.columns) + halo + kChunk) | 1;
  launch.shared_bytes = launch.rows * job.pitch * size;
  launch.thread_operations =
      static_cast<double>(10 * (i64{4} * launch.rows + shape.filter_rows + halo) * window) /
      static_cast<double>(threads);
  backend.launch_rank(launch, context);
}

void launch_runs(GpuBackend& backend, const RankPlan& plan, RankLaunch launch, Context& context) {
  launch.kernel = RankKernel::runs;
  const i64 threads = rank_threads(launch.kernel);
  const i64 row_bytes = threads * size_of(launch.key);
  const i64 most_rows = std::min(backend.info().shared_bytes, kMostWindowBytes) / row_bytes;
  launch.rows = launch.key == HL_U64 ? kChunk / 2 : kChunk;
  const Triple taps = taps_of(plan.shape);
  const auto even_part = [](i64 length, i64 most) {
    return ceil_div(length, ceil_div(length, most));
  };
  const Triple piece = {1, even_part(taps[1], most_rows - launch.rows + 1),
                        even_part(taps[2], kPieceColumns)};
  std::vector<int> table;
  for (i64 layer = 0; layer < taps[0]; ++layer) {
    for (i64 top = 0; top < taps[1]; top += piece[1]) {
      for (i64 left = 0; left < taps[2]; left += piece[2])
        add_piece(plan, {layer, top, left}, piece, launch, table);
    }
  }
  launch.table = uploaded(backend, table, context);
  cover_with({1, launch.rows, (threads - piece[2] + 1) / 8 * 8}, launch);
  launch.shared_bytes = (launch.rows + piece[1] - 1) * row_bytes;
  launch.thread_operations = 4.0 * launch.rows * static_cast<double>(table.size());
  backend.launch_rank(launch, context);
}

}  // namespace hl::gpu
