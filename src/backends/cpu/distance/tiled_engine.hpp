// The interface between the tiled distance engine and its epilogues.
#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <span>

#include "backends/cpu/backend.hpp"
#include "formulas/distance/metric_list.hpp"

namespace hl::cpu {

struct Tile {
  i64 row, rows;
  i64 column, columns;
};

// What the formula gives for a few rows of a tile, in the output's dtype. Each row is padded to
// whole vectors.
struct Strip {
  Tile place;
  void* values;
  i64 pitch;        // in values
  bool is_squared;  // the root is still to be taken
};

struct Epilogue {
  std::function<void(const Strip&)> take;
  // For knn: distances at or above this bound are not wanted for the row. NaN means all are wanted.
  std::function<double(i64 row)> bound_of{};
};

// A plan whose formula suits its data.
struct TilePlan : CdistPlan {
  bool is_checked;
  bool is_extreme;  // the scan found an extreme value

  [[nodiscard]] TilePlan with(const CdistPlan& part) const {
    return {part, is_checked, is_extreme};
  }

  // One entry of a batch. The engine takes no more.
  [[nodiscard]] TilePlan entry(i64 number) const {
    const i64 bytes = is_condensed
                          ? shape.x_rows * (shape.x_rows - 1) / 2 * size_of(measure.out_dtype)
                          : shape.x_rows * shape.out_step;
    TilePlan own = with(part(number * shape.x_rows, shape.x_rows, 0, shape.y_rows,
                             out + number * bytes, shape.out_step));
    own.is_condensed = is_condensed;
    return own;
  }
};
// `is_y_extreme` is the answer of an earlier scan of y, if there was one.
TilePlan plan_tiles(const CdistPlan& plan, Context& context, std::optional<bool> is_y_extreme = {});

// Hands a tile's strips to the epilogue, from the top down.
void run_tile(const TilePlan& plan, const Tile& tile, Context& context, const Epilogue& epilogue);

// What that does for a formula with kIsUsers, in cpu/expr/tiles.cpp.
void run_tile_by_formula(const CdistPlan& plan, const Tile& tile, Context& context,
                         const Epilogue& epilogue);

// Runs all the tiles into the plan's output. `amend` may first change each strip's values.
void store_tiles(const TilePlan& all, Context& context,
                 const std::function<void(const Strip&)>& amend = {});

// Recomputes exactly the pairs that fail the formula's check. The strip's dtype is still `real`.
void repair_strip(const TilePlan& plan, const Strip& strip, const Epilogue& epilogue);

// Sets out[column] to the exact distance, as `real`, between row `row` of x and each listed row of
// y. It runs on the calling thread, and does not touch that thread's scratch memory.
void measure_columns(const CdistPlan& plan, i64 row, std::span<const i64> columns, void* out);

// Calls visit(column, distance) for one row of a strip.
template <class Visit>
void for_each_distance(const Strip& strip, i64 row, const Measure& measure, const Visit& visit) {
  const bool takes_root = strip.is_squared && measure.metric != metric_sqeuclidean;
  visit_real(measure.out_dtype, [&]<class T>(T) {
    const T* values = static_cast<const T*>(strip.values) + row * strip.pitch;
    for (i64 k = 0; k < strip.place.columns; ++k)
      visit(strip.place.column + k, takes_root ? std::sqrt(values[k]) : values[k]);
  });
}

// The largest number of columns that a tile should have.
i64 tile_columns(const CdistPlan& plan);

// The plan's approximate cost, for parallel_for.
inline double work_of(const CdistPlan& plan) {
  const CdistShape& shape = plan.shape;
  return static_cast<double>(shape.entries * (shape.x_rows + 4)) *
         static_cast<double>(shape.y_rows + 4) *
         static_cast<double>((shape.features + 8) * ceil_div(plan.measure.operations, 4));
}

}  // namespace hl::cpu
