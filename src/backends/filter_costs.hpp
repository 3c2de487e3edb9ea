// What filters cost on a device, in picoseconds. ops/filter/cost_model.cpp chooses a method by it.
#pragma once

#include <array>

#include "core/dtype.hpp"

namespace hl {

// Costs per output. The back ends' tuning.hpp files hold values fitted to a benchmark sweep.
struct SumCosts {
  double copy;        // a floor on the cost of any filter
  double direct;      // the fixed part of a direct filter
  double direct_row;  // for each row of the filter
  double direct_tap;
  double in_pieces;  // a factor for a direct filter that is summed in several pieces
  double separable;
  double down_tap;
  double across_tap;
  double least_outputs;  // fewer outputs leave part of the device idle, and take as long
};

// The tile sizes of the direct and separable kernels.
struct SumTiles {
  i64 rows;  // outputs are paid for in whole tiles
  i64 columns;
  i64 window;            // columns that are loaded at a time, the halo included
  i64 widest_separable;  // a wider separable filter takes two passes through memory
  i64 tallest_piece;
  i64 widest_piece;
  i64 register_side;          // the side of the largest square that is summed in registers, if any
  i64 cube_side = 0;          // the same for a cube
  bool packs_planes = false;  // narrow planes share a window
  i64 widest_box = 0;         // of one row
  i64 widest_tall_box = 0;    // a wider box of several rows takes two passes
};

struct TransformCost {
  double point;  // forward and inverse, per complex point; 0 if the device lacks this size
  double output;
  double start;  // once a call, besides transforming the filter
  double least_points;
  i64 scratch_bytes;
  i64 widest;             // a tile is no wider than this, unless it is one row
  bool is_shared = true;  // a bank transforms each tile of its image only once
};

// The gradient of the weights, whose transforms have one size.
struct GradientCosts {
  double tap;  // for each output, and each tap of the whole patches that are summed
  i64 patch_rows, patch_columns;
  double point;  // of a pair of tiles, for both arrays
  int log_points;
  i64 widest;        // as in TransformCost
  i64 least_slices;  // that fill the device
};

struct FilterCosts {
  SumCosts sums;
  SumTiles tiles;
  std::array<TransformCost, 41> transforms;  // indexed by log2 of the length
  double examined_output = 0;  // the extra cost of each FFT output that is checked individually
  double launch = 0;           // of each call of the back end
  bool pairs_planes = false;   // see FftTiling::has_twins
  GradientCosts gradient{};
};

}  // namespace hl
