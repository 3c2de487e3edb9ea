// Launches kernels/sort_tiles.h and kernels/select.h, for a batch of tiles at a time.
#include "backends/gpu/filter/rank/launch.hpp"

namespace hl::gpu {
namespace {

constexpr int kLogLeastPixels = 9;
constexpr int kLogUsualPixels = 11;
constexpr int kLogLargestBlock = 12;
constexpr i64 kMostBitBytes = i64{32} << 10;
// A batch has enough threads to fill a large device, and takes no more scratch than this.
constexpr i64 kBatchBytes = i64{256} << 20;
// Each thread starts by counting a whole footprint. If there are this many, it then slides long
// enough for that to cost little.
constexpr i64 kEnoughThreads = 65536;
constexpr i64 kLeastSlide = 16;

int log_above(i64 count) { return static_cast<int>(std::bit_width(std::uint64_t(count - 1))); }

// See slot_of, in kernels/sort_tiles.h.
i64 block_bytes(i64 log_block, hl_dtype key) {
  return (i64{9} << (log_block - 3)) * (size_of(key) + i64{sizeof(int)});
}

// Chooses the axis to slide along, and appends the lists that select.h needs.
void plan_slides(const RankPlan& plan, const Triple& tile, Ordering& order,
                 std::vector<int>& table) {
  const FilterShape& shape = plan.shape;
  const Triple strides = {order.window_rows * order.window_columns, order.window_columns, 1};
  const i64 longest =
      std::max(shape.loop.count * product(outputs_of(shape)) / kEnoughThreads, kLeastSlide);
  Triple slide = {};
  Edges edges;
  i64 least = INT64_MAX;
  for (const int axis : {1, 0, 2}) {
    Edges own = edges_of(plan, axis, strides);
    const i64 count = std::ssize(own.first);
    const i64 wanted = std::clamp(4 * plan.count / count, kLeastSlide, longest);
    const i64 length = ceil_div(tile[axis], ceil_div(tile[axis], wanted));
    // Threads that slide along rows do not load adjacent ranks.
    const i64 cost = (2 * count + plan.count / length) * (axis == 2 ? 3 : 1);
    if (cost >= least) continue;
    least = cost;
    edges = std::move(own);
    slide = {1, 1, 1};
    slide[axis] = length;
    order.slide_step = strides[axis];
    order.out_step = Triple{shape.depth.out_step, shape.out.row_step, shape.out.column_step}[axis];
  }
  order.slide_layers = slide[0];
  order.slide_rows = slide[1];
  order.slide_columns = slide[2];
  order.edges = std::ssize(edges.first);

  const std::vector<int> taps = offsets_of(plan, strides);
  table.insert(table.end(), taps.begin(), taps.end());
  for (i64 k = 0; k < order.edges; ++k)
    table.insert(table.end(), {edges.first[k], edges.last[k] + static_cast<int>(order.slide_step)});
  order.span = taps.back() + 1;
  const auto bits = table.insert(table.end(), ceil_div(order.span, 32), 0);
  for (const int tap : taps) bits[tap / 32] |= static_cast<int>(1U << tap % 32);
}

void sort_batch(GpuBackend& backend, RankLaunch launch, Context& context) {
  Ordering& order = launch.job.order;
  const i64 keys = order.tiles << order.log_pixels;
  const auto sort_blocks = [&](i64 first_merge, i64 last_merge) {
    launch.kernel = RankKernel::sort_blocks;
    order.first_merge = first_merge;
    order.last_merge = last_merge;
    launch.groups = keys >> order.log_block;
    launch.shared_bytes = block_bytes(order.log_block, launch.key);
    launch.thread_operations = static_cast<double>(1000 * (last_merge - first_merge + 1));
    backend.launch_rank(launch, context);
  };
  sort_blocks(1, order.log_block);
  for (i64 merge = order.log_block + 1; merge <= order.log_pixels; ++merge) {
    for (order.high_bit = merge - 1; order.high_bit >= order.log_block;
         order.high_bit -= kLogSortedTogether) {
      launch.kernel = RankKernel::sort_pass;
      order.last_merge = merge;
      order.low_bit = std::max(order.high_bit - kLogSortedTogether + 1, order.log_block);
      launch.groups = (keys >> kLogSortedTogether) / rank_threads(launch.kernel);
      launch.shared_bytes = 0;
      launch.thread_operations = 500;
      backend.launch_rank(launch, context);
    }
    sort_blocks(merge, merge);
  }
}

}  // namespace

void launch_ordered(GpuBackend& backend, const RankPlan& plan, RankLaunch launch,
                    Context& context) {
  const FilterShape& shape = plan.shape;
  Ordering& order = launch.job.order;
  int log_block = kLogLargestBlock;
  while (block_bytes(log_block, launch.key) > backend.info().shared_bytes) --log_block;
  // A tile with a bit for each rank is quicker, even if it is a little cramped.
  const i64 bit_bytes = std::min(backend.info().shared_bytes, kMostBitBytes);
  const int log_most_bits =
      log_above(8 * bit_bytes / rank_threads(RankKernel::select_by_bits) + 1) - 1;
  const int log_roomy = std::max(log_above(roomy_window(shape) + 1) - 1, kLogUsualPixels);
  const Triple tile =
      tile_within(shape, i64{1} << (log_roomy == log_most_bits + 1 ? log_most_bits : log_roomy));
  const Triple window = window_of(shape, tile);
  cover_with(tile, launch);
  order.window_layers = window[0];
  order.window_rows = window[1];
  order.window_columns = window[2];
  order.log_pixels = std::max(log_above(product(window)), kLogLeastPixels);
  order.log_block = std::min<i64>(log_block, order.log_pixels);

  std::vector<int> table = ranks_of(plan);
  plan_slides(plan, tile, order, table);
  launch.table = uploaded(backend, table, context);

  const i64 tiles = launch.groups;
  const i64 key_bytes = size_of(launch.key) << order.log_pixels;
  const i64 place_bytes = i64{sizeof(int)} << order.log_pixels;
  const i64 fit = std::min(kBatchBytes, context.scratch_left()) / (key_bytes + 2 * place_bytes);
  const i64 batch = ceil_div(tiles, ceil_div(tiles, std::max<i64>(fit, 1)));
  launch.keys = context.scratch(backend, batch * key_bytes);
  launch.places = context.scratch(backend, batch * place_bytes);
  launch.ranks = context.scratch(backend, batch * place_bytes);

  const Triple slide = {order.slide_layers, order.slide_rows, order.slide_columns};
  const i64 slides =
      ceil_div(tile[0], slide[0]) * ceil_div(tile[1], slide[1]) * ceil_div(tile[2], slide[2]);
  const bool has_bits = order.log_pixels <= log_most_bits;
  launch.kernel = has_bits ? RankKernel::select_by_bits : RankKernel::select;
  launch.shared_bytes = i64{sizeof(int)} * rank_threads(launch.kernel)
                        << (has_bits ? order.log_pixels - 5 : i64{kLogBuckets});
  launch.thread_operations =
      20 * static_cast<double>(plan.count + product(slide) * (2 * order.edges + 100));
  for (order.first_tile = 0; order.first_tile < tiles; order.first_tile += batch) {
    if (order.first_tile > 0 && context.is_cancellable()) {
      backend.synchronize(context.stream());
      context.poll();
    }
    order.tiles = std::min(batch, tiles - order.first_tile);
    sort_batch(backend, launch, context);
    launch.groups = ceil_div(order.tiles * slides, rank_threads(launch.kernel));
    backend.launch_rank(launch, context);
  }
}

}  // namespace hl::gpu
