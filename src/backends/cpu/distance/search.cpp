// Runs a search's shortcut, compares every pair for the queries that defeat it, and writes results.
#include "backends/cpu/distance/search.hpp"

#include <cstring>
#include <numeric>
#include <utility>

namespace hl::cpu {
namespace {

template <class T>
std::uint64_t high_bits_of(T distance) {
  distance += 0;  // so that -0 sorts as 0
  if constexpr (sizeof(T) == 4) {
    return std::uint64_t{same_bits<std::uint32_t>(distance)} << 32U;
  } else {
    return same_bits<std::uint64_t>(distance);
  }
}

template <class T>
T distance_of(Found found, i64 shift) {
  const std::uint64_t bits = distance_of_found(found, shift);
  if constexpr (sizeof(T) == 4) {
    return same_bits<float>(static_cast<std::uint32_t>(bits >> 32U));
  } else {
    return same_bits<double>(bits);
  }
}

template <class T>
void append(const WithinPlan& plan, i64 query, std::span<Neighbour<T>> candidates) {
  const auto is_unwanted = [&](const Neighbour<T>& it) {
    return !(it.distance <= plan.radius) ||
           (plan.excludes_self && it.index + plan.earlier_rows == query);
  };
  const auto count =
      std::remove_if(candidates.begin(), candidates.end(), is_unwanted) - candidates.begin();
  if (count == 0) return;
  const FoundList& list = plan.found;
  const i64 first = __atomic_fetch_add(list.memory.as<i64>(), count, __ATOMIC_RELAXED);
  for (i64 j = 0; j < std::min(count, list.capacity - first); ++j) {
    const Found found = encode_found(query, high_bits_of(candidates[j].distance),
                                     candidates[j].index + plan.earlier_rows, list.shift);
    list.keys().as<i64>()[first + j] = found.key;
    list.ties().as<i64>()[first + j] = found.tie;
  }
}

void copy_rows(Address from, i64 step, std::span<const i64> rows, i64 bytes, std::byte* to) {
  for (const i64 row : rows)
    std::memcpy(std::exchange(to, to + bytes), (from + row * step).as(), bytes);
}

void search_all(const SearchPlan& plan, const Goal& goal, Backend& backend, Context& context) {
  (goal.nearest != nullptr ? search_all_nearest : search_all_within)(plan, goal, backend, context);
}

void search_again(const SearchPlan& plan, std::span<const i64> queries, Goal goal, Backend& backend,
                  Context& context) {
  constexpr i64 kMostBytes = i64{16} << 20;
  const i64 bytes =
      read_bytes(plan.all.measure.formula, plan.all.shape.features, plan.all.measure.x_dtype);
  const i64 batch = std::max<i64>(std::min(kMostBytes, context.scratch_left() / 4) / bytes, 1);
  for (i64 first = 0; first < std::ssize(queries); first += batch) {
    const Context::Scope scope(context);
    goal.numbers = queries.subspan(first, std::min(batch, std::ssize(queries) - first));
    SearchPlan some = plan;
    some.all.shape.x_rows = std::ssize(goal.numbers);
    some.all.shape.x_step = bytes;
    some.all.x = context.scratch(backend, some.all.shape.x_rows * bytes);
    copy_rows(plan.all.x, plan.all.shape.x_step, goal.numbers, bytes, some.all.x.as());
    search_all(some, goal, backend, context);
  }
}

void search(const SearchPlan& plan, const Goal& goal, Backend& backend, Context& context) {
  constexpr i64 kLeastScreenBytes = i64{8} << 20;
  const Context::Scope scope(context);
  const CdistPlan& data = plan.tiled;
  const bool builds_tree = plan.shortcut == Shortcut::tree && plan.table.base == nullptr;
  const i64 needed = builds_tree ? tree_bytes(data) + tree_scratch_bytes(data)
                     : plan.shortcut == Shortcut::screen ? kLeastScreenBytes
                                                         : 0;
  if (plan.shortcut == Shortcut::none || !SearchPlan::suits_shortcut(data.shape.y_rows, goal.k()) ||
      needed > context.scratch_left() / 2)
    return search_all(plan, goal, backend, context);
  const Address table = builds_tree ? context.scratch(backend, tree_bytes(data)) : plan.table;
  if (builds_tree) backend.build_table(data, plan.shortcut, table, context);
  // A table of whitened rows says nothing of the projected ones.
  const bool is_projected = info_of(plan.all.measure.formula).width == kProjectedWidth;
  const TilePlan tiles = plan_tiles(
      is_projected ? plan.all : data, context,
      table.base != nullptr ? std::optional(is_projected || table.as<TableHeader>()->is_extreme)
                            : std::nullopt);
  const std::vector<i64> failed = plan.shortcut == Shortcut::tree
                                      ? search_tree(tiles, table, goal, context)
                                      : search_screen(plan, tiles, goal, backend, context);
  search_again(plan, failed, goal, backend, context);
}

template <class T>
void rank_as(const SearchPlan& plan, const TilePlan& tiles, i64 query, std::span<const i64> rows,
             const Goal& goal, Backend& backend, Context& context) {
  const CdistPlan& all = plan.is_tiled ? tiles : plan.all;
  const i64 count = std::ssize(rows);
  const i64 bytes = read_bytes(all.measure.formula, all.shape.features, all.measure.y_dtype);
  const i64 columns = std::min(tile_columns(all), count);
  std::vector<Neighbour<T>> found(count);
  std::vector<T> distances(plan.is_tiled ? 0 : columns);
  for (i64 first = 0; first < count; first += columns) {
    const i64 some = std::min(columns, count - first);
    CdistPlan part = all.part(query, 1, 0, some, {distances.data()}, 0);
    part.y = {thread_scratch(some * bytes, 1)};
    part.shape.y_step = bytes;
    copy_rows(all.y, all.shape.y_step, rows.subspan(first, some), bytes, part.y.as());
    const auto take = [&](i64 column, double distance) {
      found[first + column] = {static_cast<T>(distance), rows[first + column]};
    };
    if (plan.is_tiled) {
      run_tile(tiles.with(part), {0, 1, 0, some}, context,
               {[&](const Strip& strip) { for_each_distance(strip, 0, all.measure, take); }});
    } else {
      backend.paired(part.as_pairs(), context);
      for (i64 column = 0; column < some; ++column) take(column, distances[column]);
    }
  }
  goal.deliver(query, std::span(found));
}

}  // namespace

template <class T>
void Goal::deliver(i64 query, std::span<Neighbour<T>> candidates) const {
  if (!numbers.empty()) query = numbers[query];
  if (within != nullptr) return append(*within, query + within->earlier_queries, candidates);
  const NearestPlan& plan = *nearest;
  if (std::ssize(candidates) > plan.k)
    std::nth_element(candidates.begin(), candidates.begin() + plan.k - 1, candidates.end());
  std::sort(candidates.begin(), candidates.begin() + plan.k);
  merge_neighbours(
      (plan.all.out + query * plan.all.shape.out_step).as<T>(),
      (plan.indices + query * plan.indices_step).as<i64>(), plan.earlier_rows > 0 ? plan.k : 0,
      plan.k, plan.k, [&](i64 j) {
        return Neighbour<T>{candidates[j].distance, candidates[j].index + plan.earlier_rows};
      });
}
template void Goal::deliver(i64, std::span<Neighbour<float>>) const;
template void Goal::deliver(i64, std::span<Neighbour<double>>) const;

void rank(const SearchPlan& plan, const TilePlan& tiles, i64 query, std::span<const i64> rows,
          const Goal& goal, Backend& backend, Context& context) {
  (plan.all.measure.out_dtype == HL_F32 ? rank_as<float> : rank_as<double>)(plan, tiles, query,
                                                                            rows, goal, backend,
                                                                            context);
}

void CpuBackend::nearest(const NearestPlan& plan, Context& context) {
  search(plan, {&plan, nullptr}, *this, context);
}

void CpuBackend::within(const WithinPlan& plan, Context& context) {
  search(plan, {nullptr, &plan}, *this, context);
}

i64 CpuBackend::table_bytes(const CdistPlan& data, Shortcut shortcut) const {
  return shortcut == Shortcut::tree ? tree_bytes(data) : screen_bytes(data);
}

void CpuBackend::build_table(const CdistPlan& data, Shortcut shortcut, Address table,
                             Context& context) {
  new (table.as())
      TableHeader{plan_tiles(data.part(0, 0, 0, data.shape.y_rows, {}, 0), context).is_extreme, 1};
  shortcut == Shortcut::tree ? build_tree(data, table, *this, context)
                             : build_screen(data, table, context);
}

// A counting sort by query, and then a sort of each query's neighbours.
void CpuBackend::arrange(const ArrangePlan& plan, Context& context) {
  const Context::Scope scope(context);
  const i64 shift = plan.found.shift;
  const i64* keys = plan.found.keys().as<i64>();
  i64* offsets = plan.offsets.as<i64>();
  std::fill_n(offsets, plan.queries + 1, 0);
  for (i64 j = 0; j < plan.count; ++j) ++offsets[keys[j] >> shift];
  if (plan.distances.base == nullptr) {
    std::exclusive_scan(offsets, offsets + plan.queries + 1, offsets, i64{0});
    return;
  }
  std::inclusive_scan(offsets, offsets + plan.queries + 1, offsets);
  auto* sorted = context.scratch(*this, plan.count * i64{sizeof(Found)}).as<Found>();
  for (i64 j = 0; j < plan.count; ++j)
    sorted[--offsets[keys[j] >> shift]] = {keys[j], plan.found.ties().as<i64>()[j]};
  visit_real(plan.real, [&]<class T>(T) {
    parallel_for(context, plan.queries, 200 * static_cast<double>(plan.count), [&](i64 query) {
      std::sort(sorted + offsets[query], sorted + offsets[query + 1],
                [](Found a, Found b) { return a.key != b.key ? a.key < b.key : a.tie < b.tie; });
      for (i64 j = offsets[query]; j < offsets[query + 1]; ++j) {
        plan.distances.as<T>()[j] = distance_of<T>(sorted[j], shift);
        plan.indices.as<i64>()[j] = index_of_found(sorted[j], shift);
      }
    });
  });
}

void CpuBackend::drop_self(const DropSelfPlan& plan, Context& context) {
  visit_real(plan.real, [&]<class T>(T) {
    parallel_for(context, plan.queries, 32 * static_cast<double>(plan.queries * plan.k),
                 [&](i64 query) {
                   for (i64 from = query * (plan.k + 1), to = query * plan.k;
                        to < (query + 1) * plan.k; ++from, ++to) {
                     if (plan.from_indices.as<i64>()[from] == query % plan.entry_queries) ++from;
                     plan.distances.as<T>()[to] = plan.from_distances.as<T>()[from];
                     plan.indices.as<i64>()[to] = plan.from_indices.as<i64>()[from];
                   }
                 });
  });
}

}  // namespace hl::cpu
