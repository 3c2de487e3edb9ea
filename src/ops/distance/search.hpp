// What knn and radius_neighbors share, with and without an index.
#pragma once

#include "ops/distance/batch.hpp"

namespace hl {

// An index's rows, in the form that one kind of query needs.
struct PreparedData {
  Recipe recipe;
  View rows;
  Address table;  // null if the data gets no shortcut
};

struct Search {
  const Argument& queries;
  const Argument& data;
  const hl_metric* metric;
  bool excludes_self;
  // For an index that holds its rows on the call's device.
  std::function<const PreparedData&(const MetricRequest&, Call&)> prepared{};
  bool is_device_automatic = false;  // see Job

  [[nodiscard]] bool is_prepared_for(const Call& call) const {
    return prepared && !call.has_started_over();
  }
};

void knn(const Search& search, i64 k, const hl_array* distances, const hl_array* indices,
         const hl_options* options);
void radius_neighbors(const Search& search, double radius, const hl_array* offsets,
                      const hl_array* distances, const hl_array* indices,
                      const hl_options* options);

// The data that one plan searches.
struct Block {
  View rows;                               // from the engine's comparer
  const PreparedData* prepared = nullptr;  // if they are an index's
  const Comparer* tiled = nullptr;         // and the comparer for those
};

// `rows` are the engine's form of `queries`. The plan has no output yet.
inline SearchPlan plan_search(const View& queries, const View& rows, const Block& block,
                              const Engine& engine) {
  SearchPlan plan = {engine.comparer.plan(rows, block.rows), engine.method.is_tiled,
                     engine.method.shortcut};
  if (plan.shortcut == Shortcut::none) return plan;
  if (block.prepared != nullptr) plan.table = block.prepared->table;
  if (block.prepared != nullptr && !plan.is_tiled)
    plan.tiled = block.tiled->plan(block.tiled->rows(queries), block.prepared->rows);
  // Only now is it known whether Mahalanobis's VI has a factor.
  const std::optional<CdistPlan> read = engine.comparer.for_shortcut(plan.tiled);
  plan.tiled = read.value_or(plan.tiled);
  if (!read) plan.shortcut = Shortcut::none;
  return plan;
}

// Calls visit(block, engine) with all the rows of an index.
inline void with_prepared(const Search& search, const MetricRequest& metric, Method method,
                          Call& call,
                          const std::function<void(const Block&, const Engine&)>& visit) {
  const PreparedData& prepared = search.prepared(metric, call);
  const Comparer tiled(metric, prepared.recipe, call);
  const Engine engine(tiled, method, call);
  const bool is_same = engine.comparer.recipe().kind == prepared.recipe.kind;
  visit({is_same ? prepared.rows : engine.comparer.rows(search.data), &prepared, &tiled}, engine);
}

// Calls visit(block, its first row) for pieces of data on the device, each of at least `least`
// rows, whose prepared form lasts only for that call.
inline void for_each_piece(const View& data, i64 least, const Engine& engine,
                           const std::function<void(const Block&, i64)>& visit) {
  const i64 count = data.extents[0];
  const i64 bytes = engine.comparer.prepared_bytes();
  const i64 pieces =
      engine.goes_in_pieces(count * bytes)
          ? std::min(ceil_div(count, std::max<i64>(engine.piece_bytes() / bytes, 1)), count / least)
          : 1;
  for (i64 piece = 0, first = 0; piece < pieces; ++piece) {
    const Context::Scope scope(engine.call.context());
    const i64 length = (count - first) / (pieces - piece);
    visit({engine.comparer.rows(data.sliced(0, first, length))}, first);
    first += length;
  }
}

}  // namespace hl
