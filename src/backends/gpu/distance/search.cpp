// Runs a search's shortcut on pieces of the data and batches of queries, which bounds its scratch
// memory, and compares every pair for the queries that defeat it.
#include "backends/gpu/distance/search.hpp"

namespace hl::gpu {
namespace {

constexpr i64 kMostScreenBytes = i64{320} << 20;
constexpr i64 kMostQueryBytes = i64{512} << 20;
// A tree takes at most this fraction of the device's memory. Each piece costs every query a search.
constexpr i64 kTreeShare = 8;
// The first failed queries get a search of their own, which is cut finely enough to fill the
// device.
constexpr i64 kFirstFailed = kTallestTile;

void search_all(GpuBackend& backend, const SearchJob& job, Context& context,
                const CdistPlan& gathered, Failed failed = {}) {
  const Context::Scope scope(context);
  (job.k > 0 ? search_all_nearest : search_all_within)(backend, job, context, gathered, failed);
}

i64 gathered_bytes(const CdistPlan& plan) {
  return round_up(read_bytes(plan.measure.formula, plan.shape.features, plan.measure.x_dtype),
                  kPackBytes);
}

void search_again(GpuBackend& backend, const SearchJob& job, Address failed, Context& context) {
  const CdistPlan& all = job.all;
  i64 queries = all.shape.x_rows;
  if (job.k == 0) {
    // A radius search waits for its count in any case.
    int count = 0;
    backend.download(reinterpret_cast<std::byte*>(&count), failed, sizeof count, context);
    queries = count;
  }
  if (queries == 0) return;
  CdistPlan gathered = all;
  gathered.shape.x_step = gathered_bytes(all);
  gathered.x = context.scratch(backend, queries * gathered.shape.x_step);
  DistanceLaunch launch = {DistanceKernel::gather_failed, HL_F32};
  launch.job.shape = {queries, 0, 0, all.shape.x_step, 0, gathered.shape.x_step, 1, 0};
  launch.job.across = read_bytes(all.measure.formula, all.shape.features, all.measure.x_dtype);
  launch.job.capacity = kTallestTile;
  launch.groups =
      std::min(ceil_div(queries * launch.job.across, kDistanceThreads), 8 * backend.info().units);
  launch.job.iterations = launch.groups * kDistanceThreads;
  launch.arrays = {.x = all.x, .out = gathered.x, .failed = failed};
  backend.launch_distance(launch, context);
  const i64 first = job.k > 0 ? std::min(queries, kFirstFailed) : queries;
  search_all(backend, job, context, gathered.part(0, first, 0, all.shape.y_rows, {}, 0), {failed});
  if (first < queries)
    search_all(backend, job, context,
               gathered.part(first, queries - first, 0, all.shape.y_rows, {}, 0), {failed, first});
}

void search_batch(GpuBackend& backend, const SearchJob& job, Context& context) {
  const Context::Scope scope(context);
  const i64 queries = job.all.shape.x_rows;
  const Address failed = context.scratch(backend, (1 + queries) * size_of(HL_I32));
  clear_counters(backend, failed, 1, context);
  {
    const Context::Scope lists(context);
    SearchJob own = job;
    const bool merges = job.k > 0 && job.earlier_rows > 0;
    if (merges) {
      own.all.shape.out_step = job.k * size_of(job.all.measure.out_dtype);
      own.indices_step = job.k * size_of(HL_I64);
      own.all.out = context.scratch(backend, queries * own.all.shape.out_step);
      own.indices = context.scratch(backend, queries * own.indices_step);
    }
    job.shortcut == Shortcut::tree ? search_tree(backend, own, failed, context)
                                   : search_screen(backend, own, job, failed, context);
    if (merges) merge_into(backend, job, own.all.out, own.indices, queries, {}, context);
  }
  if (job.k > 0 || job.shortcut != Shortcut::tree) search_again(backend, job, failed, context);
}

// How many pieces the data's table must be built in.
i64 count_pieces(const GpuBackend& backend, const SearchJob& job, const Context& context) {
  const i64 share = context.scratch_left() / 4;
  const i64 rows = job.all.shape.y_rows;
  if (job.table.base != nullptr) return 1;
  if (job.shortcut == Shortcut::tree)
    return ceil_div(tree_table_bytes(job.tiled) + rows * kTreeSortBytes,
                    std::max<i64>(std::min(backend.info().memory / kTreeShare, share), 1));
  const i64 bytes =
      screens_in_place(backend, job) ? 2 * rows * size_of(HL_F32) : screen_table_bytes(job.tiled);
  return ceil_div(bytes, std::clamp<i64>(share, 1, kMostScreenBytes));
}

void search(GpuBackend& backend, const SearchJob& job, Context& context) {
  if (job.shortcut == Shortcut::none) return search_all(backend, job, context, job.all);
  const CdistShape& shape = job.all.shape;
  const i64 pieces = count_pieces(backend, job, context);
  const i64 query_bytes =
      (job.shortcut == Shortcut::tree ? tree_query_bytes(job) : screen_query_bytes(job)) +
      (pieces > 1 || job.earlier_rows > 0 ? 16 * job.k : 0);
  const i64 most = std::min(kMostQueryBytes, context.scratch_left() / 4) /
                   std::max(query_bytes, gathered_bytes(job.all));
  if (!SearchPlan::suits_shortcut(shape.y_rows / pieces, job.k) ||
      most < std::min(shape.x_rows, kTallestTile))
    return search_all(backend, job, context, job.all);
  const i64 batch = std::min(
      round_up(ceil_div(shape.x_rows, ceil_div(shape.x_rows, most)), 2 * kTallestTile), most);
  for (i64 piece = 0, row = 0; piece < pieces; ++piece) {
    const Context::Scope scope(context);
    const i64 rows = (shape.y_rows - row) / (pieces - piece);
    SearchJob part = job.part(0, shape.x_rows, row, rows);
    if (job.table.base == nullptr &&
        !(job.shortcut == Shortcut::screen && screens_in_place(backend, job))) {
      part.table = context.scratch(backend, backend.table_bytes(part.tiled, job.shortcut));
      backend.build_table(part.tiled, job.shortcut, part.table, context);
    }
    for (i64 query = 0; query < shape.x_rows; query += batch) {
      if ((piece > 0 || query > 0) && context.is_cancellable()) {
        backend.synchronize(context.stream());
        context.poll();
      }
      search_batch(backend, part.part(query, std::min(batch, shape.x_rows - query), 0, rows),
                   context);
    }
    row += rows;
  }
}

}  // namespace

SearchJob SearchJob::part(i64 query, i64 queries, i64 row, i64 rows) const {
  SearchJob some = *this;
  some.all =
      all.part(query, queries, row, rows, all.out + query * all.shape.out_step, all.shape.out_step);
  some.tiled = tiled.part(query, queries, row, rows, {}, 0);
  some.indices = indices + query * indices_step;
  some.earlier_queries += query;
  some.earlier_rows += row;
  return some;
}

void SearchJob::aim(DistanceLaunch& launch) const {
  DistanceJob& job = launch.job;
  job.k = k;
  job.shape.out_step = all.shape.out_step;
  job.indices_step = indices_step;
  job.radius = launch.real == HL_F32 ? i64{same_bits<std::uint32_t>(static_cast<float>(radius))}
                                     : same_bits<i64>(radius);
  job.found_capacity = found.capacity;
  job.shift = found.shift;
  job.earlier_queries = earlier_queries;
  job.earlier_rows = earlier_rows;
  job.excludes_self = i64{excludes_self};
  launch.arrays.out = k > 0 ? all.out : found.memory;
  launch.arrays.indices = indices;
}

void GpuBackend::nearest(const NearestPlan& plan, Context& context) {
  search(*this, {plan, plan.k, plan.earlier_rows, plan.indices, plan.indices_step}, context);
}

void GpuBackend::within(const WithinPlan& plan, Context& context) {
  search(*this,
         {plan,
          0,
          plan.earlier_rows,
          {},
          0,
          plan.radius,
          plan.found,
          plan.earlier_queries,
          plan.excludes_self},
         context);
}

i64 GpuBackend::table_bytes(const CdistPlan& data, Shortcut shortcut) const {
  return shortcut == Shortcut::tree ? tree_table_bytes(data) : screen_table_bytes(data);
}

void GpuBackend::build_table(const CdistPlan& data, Shortcut shortcut, Address table,
                             Context& context) {
  (shortcut == Shortcut::tree ? build_tree : build_screen)(*this, data, table, context);
}

void GpuBackend::drop_self(const DropSelfPlan& plan, Context& context) {
  DistanceLaunch launch = {DistanceKernel::drop_self, plan.real};
  launch.job.shape.x_rows = plan.queries;
  launch.job.across = plan.entry_queries;
  launch.job.k = plan.k;
  launch.arrays = {plan.from_distances, plan.from_indices, {}, plan.distances, plan.indices};
  launch.groups = ceil_div(plan.queries, kDistanceThreads);
  launch.thread_operations *= static_cast<double>(plan.k);
  launch_distance(launch, context);
}

}  // namespace hl::gpu
