// What filters cost on a device, in picoseconds: the data from which ops/filter/cost_model.cpp
// chooses.
#pragma once

#include <array>

#include "core/dtype.hpp"

namespace hl {

// For each output. The back ends' tuning.hpp files hold figures fitted to `hotloop bench --sweep`.
struct SumCosts {
  double copy;        // no filter costs less
  double direct;      // whatever the filter
  double direct_row;  // for each row of the filter
  double direct_tap;
  double in_pieces;  // a factor, for a direct filter of more than one piece
  double separable;
  double down_tap;
  double across_tap;
  double least_outputs;  // fewer leave part of the device idle, and take as long
};

// How the sums are cut.
struct SumTiles {
  i64 rows;  // outputs are paid for in whole tiles
  i64 columns;
  i64 window;            // columns that are loaded at a time, the halo included
  i64 widest_separable;  // beyond this it takes two trips through memory
  i64 tallest_piece;
  i64 widest_piece;
  i64 register_side;  // of the largest square that is summed in registers, if any is
};

struct TransformCost {
  double point;  // there and back, for each complex point; 0 if the device lacks this size
  double output;
  double start;  // once a call, besides transforming the filter
  double least_points;
  i64 scratch_bytes;
  i64 widest;  // a tile is no wider than this, unless it is one row
};

struct FilterCosts {
  SumCosts sums;
  SumTiles tiles;
  std::array<TransformCost, 41> transforms;  // by the logarithm of their length
  double examined_output = 0;  // more, for each output of a transform that is checked by itself
};

}  // namespace hl
