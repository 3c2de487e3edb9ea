// What the back ends' rank filters work out on the host: keys, tiles, and lists of taps.
#pragma once

#include <array>
#include <vector>

#include "backends/plans/rank.hpp"
#include "formulas/filter/networks/built_in.hpp"

namespace hl {

#include "formulas/filter/rank_shapes.h"

// For keys of `key_bytes`. With `is_signed` they are in order when they are read as signed.
Keying keying_for(const RankPlan& plan, i64 key_bytes, bool is_signed = false);

// The number of the built-in network for this box and rank, or -1.
int built_in_for(const RankPlan& plan, int patch_columns);

// Layers, rows and columns.
using Triple = std::array<i64, 3>;

inline Triple taps_of(const FilterShape& shape) {
  return {shape.depth.taps, shape.filter_rows, shape.filter_columns};
}
inline Triple outputs_of(const FilterShape& shape) {
  return {shape.depth.outputs, shape.out.rows, shape.out.columns};
}
inline i64 product(const Triple& it) { return it[0] * it[1] * it[2]; }

// The pixels that a tile of `outputs` reads.
Triple window_of(const FilterShape& shape, const Triple& outputs);

// Pixels for a tile whose window is about three footprints long on each filtered axis.
i64 roomy_window(const FilterShape& shape);

// The outputs of the tile that makes the most of a window of up to `pixels`.
Triple tile_within(const FilterShape& shape, i64 pixels);

// The footprint's taps, as offsets in a window with these strides.
std::vector<int> offsets_of(const RankPlan& plan, const Triple& strides);

// The taps that have no other just before them along an axis, and those with none just after. When
// the footprint moves on by one, it loses the pixels of the first and gains those of the second.
struct Edges {
  std::vector<int> first, last;
};
Edges edges_of(const RankPlan& plan, int axis, const Triple& strides);

// A run of 2^level taps down a column. Any run is the union of one or two.
struct Run {
  int level;
  Triple start;
};

// Runs that cover the part of the footprint from `first` on, relative to it, the shortest first.
std::vector<Run> runs_of(const RankPlan& plan, const Triple& first, const Triple& size);

}  // namespace hl
