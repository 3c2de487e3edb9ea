// The tiled distance engine, as its endings see it.
#pragma once

#include <functional>

#include "backends/cpu/backend.hpp"
#include "formulas/metric_list.hpp"

namespace hl::cpu {

struct Tile {
  i64 row, rows;
  i64 column, columns;
};

// What the formula gives for a few rows of a tile, before any root. Each row is padded to whole
// vectors.
struct Strip {
  Tile place;
  const void* values;
  i64 pitch;  // in values
};

// The plan, with the exact formula if a value is too extreme for its own.
CdistPlan with_safe_formula(CdistPlan plan, Context& context);

// Hands a tile's strips to `ending`, from the top down.
void run_tile(const CdistPlan& plan, const Tile& tile, Context& context,
              const std::function<void(const Strip&)>& ending);

// The most that a tile should have.
i64 tile_columns(const CdistShape& shape);

// For parallel_for.
inline double work_of(const CdistPlan& plan) {
  const CdistShape& shape = plan.shape;
  return static_cast<double>(shape.x_rows + 4) * static_cast<double>(shape.y_rows + 4) *
         static_cast<double>((shape.features + 8) *
                             ceil_div(info_of(plan.measure.formula).operations, 4));
}

}  // namespace hl::cpu
