// What the CPU's searches share: comparing every pair, the screen and the tree.
#pragma once

#include <vector>

#include "backends/cpu/distance/shortlist.hpp"
#include "backends/cpu/distance/tiled_engine.hpp"

namespace hl::cpu {

// What a search is for, and where its neighbours go. One of the two plans is null.
struct Goal {
  const NearestPlan* nearest;
  const WithinPlan* within;
  std::span<const i64> numbers{};  // of the queries in that plan, if they are only some of them

  [[nodiscard]] i64 k() const { return nearest != nullptr ? nearest->k : 0; }

  // Takes a query's candidates, in any order. For knn they must come at once, and be at least k.
  template <class T>
  void deliver(i64 query, std::span<Neighbour<T>> candidates) const;
};

void search_all_nearest(const SearchPlan& plan, const Goal& goal, Backend& backend,
                        Context& context);
void search_all_within(const SearchPlan& plan, const Goal& goal, Backend& backend,
                       Context& context);

// The tables of both shortcuts begin with this.
struct alignas(64) TableHeader {
  bool is_extreme;  // see TilePlan
  double scale;     // of the screen's rows
};

// The searches return the queries that they gave up on. Without a table, the screen rounds the rows
// as it reads them.
i64 screen_bytes(const CdistPlan& data);
void build_screen(const CdistPlan& data, Address table, Context& context);
std::vector<i64> search_screen(const SearchPlan& plan, const TilePlan& tiles, const Goal& goal,
                               Backend& backend, Context& context);

i64 tree_bytes(const CdistPlan& data);
i64 tree_scratch_bytes(const CdistPlan& data);
void build_tree(const CdistPlan& data, Address table, Backend& backend, Context& context);
std::vector<i64> search_tree(const TilePlan& tiles, Address table, const Goal& goal,
                             Context& context);

// Measures some rows of the data from one query by the plan's ordinary engine, and delivers them.
void rank(const SearchPlan& plan, const TilePlan& tiles, i64 query, std::span<const i64> rows,
          const Goal& goal, Backend& backend, Context& context);

// A bound that every distance up to this one is below, even when both are squared.
template <class T>
T loosened(T distance) {
  return distance + std::abs(distance) * T(1e-6) +
         static_cast<T>(sizeof(T) == 4 ? 0x1p-60 : 0x1p-500);
}

}  // namespace hl::cpu
