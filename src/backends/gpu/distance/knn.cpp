// Nearest neighbours, by comparing every pair. Each span of the data's rows gives each query a
// sorted list, and the lists are merged in pairs. For a small k the tiled engine's epilogue makes
// the lists. For a larger k, or if float64 distances must first be rounded, select.h makes them
// from stored submatrices of distances. Queries run in batches to bound the scratch memory.
#include <optional>

#include "backends/gpu/distance/search.hpp"

namespace hl::gpu {
namespace {

// The scratch memory for the queues or for a submatrix. The lists get twice as much.
constexpr i64 kBudgetBytes = i64{64} << 20;
// A search that is usually idle gets more, so that it has fewer launches.
constexpr i64 kIdleBudgetBytes = i64{256} << 20;

// The tiled engine runs this many waves of stripes between polls. A stripe's columns times its
// features are limited to some tens of milliseconds of work, on a GPU or on a CPU's OpenCL driver.
constexpr i64 kWaves = 3;
constexpr i64 kGpuStripeTerms = i64{1} << 23;
constexpr i64 kCpuStripeTerms = i64{1} << 17;
// Filling a stripe's lists takes about as long as summing this many features of a tile.
constexpr i64 kStripeStartTerms = 2048;

// A shorter span would not repay its first sort.
constexpr i64 kLeastSpan = i64{4} * kMostSelected;
constexpr i64 kGroupsForUnit = 8;

Lists lists_of(i64 span, const SearchJob& plan) {
  return {span, ceil_div(plan.all.shape.y_rows, span), std::min(plan.k, span)};
}

class Search {
 public:
  Search(GpuBackend& backend, const SearchJob& plan, const CdistPlan& rows, Failed failed,
         Context& context)
      : backend_(backend),
        plan_(plan),
        rows_(rows),
        shape_(rows.shape),
        failed_(failed),
        context_(context),
        real_(plan.all.measure.out_dtype),
        budget_(std::min(failed.first > 0 ? kIdleBudgetBytes : kBudgetBytes,
                         context.scratch_left() / 4)),
        is_fused_(plan.is_tiled && real_ == plan.all.measure.real &&
                  plan.k * size_of(real_) <= kFusedBytes && budget_ >= queue_bytes(kTallestTile)),
        lists_(lists_of(is_fused_ ? stripe_columns() : selected_span(), plan)) {
    if (plan.is_tiled) tiles_.emplace(backend, plan.all, context, failed);
  }

  void run() {
    i64 entries = plan_.k;  // per query, at the level of merging that has the most
    for (Lists lists = lists_; lists.count > 1; lists = lists_of(2 * lists.span, plan_)) {
      entries = std::max(entries, lists.count * lists.pitch);
    }
    i64 batch = budget_ / (entries * (size_of(real_) + size_of(HL_I64)));
    if (!is_fused_)
      batch = std::min(batch, budget_ / (std::min(lists_.span, shape_.y_rows) * size_of(real_)));
    batch = std::clamp<i64>(batch >= kTallestTile ? batch - batch % kTallestTile : batch, 1,
                            rows_.queries());
    for (Buffer& buffer : buffers_) {
      buffer = {context_.scratch(backend_, batch * entries * size_of(real_)),
                context_.scratch(backend_, batch * entries * size_of(HL_I64))};
    }
    for (i64 first = 0, queries = 0; first < rows_.queries(); first += queries) {
      queries = rows_.batch_from(first, batch);
      is_fused_ ? list_in_tiles(first, queries) : list_by_selection(first, queries);
      merge(first, queries);
      if (plan_.earlier_rows > 0 || failed_.list.base != nullptr) {
        merge_into(backend_, plan_.part(failed_.list.base != nullptr ? 0 : first, 1, 0, 0),
                   buffers_[0].distances, buffers_[0].indices, queries, failed_.after(first),
                   context_);
        continue;
      }
      deliver(buffers_[0].distances, real_, plan_.all.out + first * plan_.all.shape.out_step,
              plan_.all.shape.out_step, queries);
      deliver(buffers_[0].indices, HL_I64, plan_.indices + first * plan_.indices_step,
              plan_.indices_step, queries);
    }
  }

 private:
  struct Buffer {
    Address distances, indices;
  };

  // The size of the queues for a tile of `rows` queries.
  [[nodiscard]] i64 queue_bytes(i64 rows) const {
    return kQueueSlots * rows * (size_of(real_) + size_of(HL_I32));
  }

  // The stripe width with the least estimated time, counting whole waves of groups.
  [[nodiscard]] i64 stripe_columns() const {
    const FormulaInfo& formula = info_of(plan_.all.measure.formula);
    const TileShape tile(formula, size_of(real_));
    const i64 slots = backend_.info().units * tile.groups;
    const i64 terms = (shape_.features + kSlab) *
                      (formula.is_long() ? std::max(4, plan_.all.measure.operations / 20) : 1);
    const i64 most_terms = backend_.info().is_gpu ? kGpuStripeTerms : kCpuStripeTerms;
    const i64 down = shape_.entries * ceil_div(shape_.x_rows, tile.rows());
    const i64 tiles = ceil_div(shape_.y_rows, kTileColumns);
    const i64 fewest = ceil_div(tiles, ceil_div(most_terms, terms * kTileColumns));
    const auto time = [&](i64 stripes) {
      return ceil_div(down * stripes, slots) *
             (ceil_div(tiles, stripes) * terms + kStripeStartTerms);
    };
    i64 best = fewest;
    for (i64 stripes = fewest + 1; stripes <= std::min(tiles, fewest + slots); ++stripes) {
      if (time(stripes) < time(best)) best = stripes;
    }
    return ceil_div(tiles, best) * kTileColumns;
  }

  // If k is more than a group can select, each span is sorted whole, and merging gives the lists.
  [[nodiscard]] i64 selected_span() const {
    if (plan_.k > kMostSelected) return kMostSelected;
    const i64 submatrix = std::min(rows_.queries() * shape_.y_rows, budget_ / size_of(real_));
    const i64 groups = std::max(backend_.info().units * kGroupsForUnit, kTallestTile);
    return round_up(std::max(submatrix / groups, kLeastSpan), kMostSelected);
  }

  // Lets a blocking call be cancelled between launches.
  void poll() {
    if (is_started_ && context_.is_cancellable()) {
      backend_.synchronize(context_.stream());
      context_.poll();
    }
    is_started_ = true;
  }

  // A span is taken in steps of `step` rows.
  void output_to_lists(DistanceLaunch& launch, i64 first, i64 step) const {
    failed_.after(first).gate(launch);
    launch.job.stride = scrambling_stride(lists_.span / step);
    launch.job.last_stride =
        scrambling_stride(ceil_div(shape_.y_rows - (lists_.count - 1) * lists_.span, step));
    launch.job.k = plan_.k;
    launch.job.lists = lists_;
    launch.arrays.out = buffers_[0].distances;
    launch.arrays.indices = buffers_[0].indices;
  }

  void list_in_tiles(i64 first, i64 queries) {
    const CdistPlan part = rows_.part(first, queries, 0, shape_.y_rows, {}, 0);
    tiles_->for_each_formula(part, [&](DistanceLaunch launch, TileShape tile) {
      const Context::Scope scope(context_);
      const i64 stripes =
          part.shape.entries * ceil_div(part.shape.x_rows, tile.rows()) * lists_.count;
      const i64 slots = i64{kQueueSlots} * tile.rows();
      const i64 affordable = budget_ / queue_bytes(tile.rows());
      const i64 together = std::clamp<i64>(
          affordable, 1, std::min(stripes, kWaves * backend_.info().units * tile.groups));
      output_to_lists(launch, first, kTileColumns);
      launch.job.kind = kToNearest;
      launch.job.across = lists_.count;
      launch.job.iterations = lists_.span / kTileColumns;
      launch.arrays.spare = context_.scratch(backend_, together * slots * size_of(real_));
      launch.arrays.spare_indices = context_.scratch(backend_, together * slots * size_of(HL_I32));
      for (; launch.job.first < stripes; launch.job.first += together) {
        launch.groups = std::min(together, stripes - launch.job.first);
        poll();
        backend_.launch_distance(launch, context_);
      }
    });
  }

  void list_by_selection(i64 first, i64 queries) {
    const Context::Scope scope(context_);
    const i64 spans = std::max<i64>(budget_ / (queries * lists_.span * size_of(real_)), 1);
    const i64 width = std::min(spans * lists_.span, round_up(shape_.y_rows, kFour));
    const i64 step = width * size_of(real_);
    DistanceLaunch launch = {DistanceKernel::select, real_};
    output_to_lists(launch, first, kMostSelected);
    launch.job.shape = {queries, shape_.y_rows, 0, step, 0, 0, 1, 0};
    launch.arrays.x = context_.scratch(backend_, queries * step);
    launch.shared_bytes = (size_of(real_) + size_of(HL_I32)) * 2 * kMostSelected + size_of(HL_I32);
    for (i64 column = 0; column < shape_.y_rows; column += width) {
      const i64 columns = std::min(width, shape_.y_rows - column);
      const CdistPlan submatrix =
          rows_.part(first, queries, column, columns, launch.arrays.x, step);
      poll();
      tiles_ ? tiles_->store(submatrix, first)
             : launch_paired(backend_, submatrix.as_pairs(), context_,
                             [&](DistanceLaunch& it) { failed_.after(first).gate(it); });
      launch.job.first = column / lists_.span;
      launch.job.across = ceil_div(columns, lists_.span);
      launch.groups = queries * launch.job.across;
      backend_.launch_distance(launch, context_);
    }
  }

  // Leaves one list for each query in the first buffer.
  void merge(i64 first, i64 queries) {
    DistanceLaunch launch = {DistanceKernel::merge_lists, real_};
    DistanceJob& job = launch.job;
    job.shape = {queries, shape_.y_rows, 0, 0, 0, 0, 1, 0};
    failed_.after(first).gate(launch);
    for (job.lists = lists_; job.lists.count > 1; job.lists = job.merged) {
      job.merged = lists_of(2 * job.lists.span, plan_);
      std::swap(buffers_[0], buffers_[1]);
      launch.arrays.spare = buffers_[1].distances;
      launch.arrays.spare_indices = buffers_[1].indices;
      launch.arrays.out = buffers_[0].distances;
      launch.arrays.indices = buffers_[0].indices;
      launch.groups = ceil_div(queries * job.lists.count * job.lists.pitch, kDistanceThreads);
      backend_.launch_distance(launch, context_);
    }
  }

  void deliver(Address from, hl_dtype dtype, Address to, i64 step, i64 queries) {
    const i64 size = size_of(dtype);
    const Runs runs = {{queries, 1, {queries}, {{plan_.k * size, step}}}, plan_.k, {size, size}};
    backend_.copy({from, to, runs, dtype, dtype, 1}, context_);
  }

  GpuBackend& backend_;
  const SearchJob& plan_;
  const CdistPlan& rows_;
  const CdistShape& shape_;
  Failed failed_;
  Context& context_;
  hl_dtype real_;
  i64 budget_;
  bool is_fused_;
  Lists lists_;
  std::optional<Tiles> tiles_;
  Buffer buffers_[2];
  bool is_started_ = false;
};

}  // namespace

void merge_into(GpuBackend& backend, const SearchJob& job, Address distances, Address indices,
                i64 queries, Failed failed, Context& context) {
  DistanceLaunch launch = {DistanceKernel::merge_block, job.all.measure.out_dtype};
  job.aim(launch);
  failed.gate(launch);
  launch.job.shape.x_rows = queries;
  launch.job.first = job.earlier_rows;
  launch.arrays.spare = distances;
  launch.arrays.spare_indices = indices;
  launch.groups = ceil_div(queries, kDistanceThreads);
  launch.thread_operations *= static_cast<double>(job.k);
  backend.launch_distance(launch, context);
}

void search_all_nearest(GpuBackend& backend, const SearchJob& job, Context& context,
                        const CdistPlan& gathered, Failed failed) {
  Search(backend, job, gathered, failed, context).run();
}

}  // namespace hl::gpu
