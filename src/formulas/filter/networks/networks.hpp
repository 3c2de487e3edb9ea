// Generates networks of minima and maxima that sort, or that select one rank for a patch of
// neighbouring outputs. They have no branches, so they suit vectors and GPUs.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace hl {

// Values are numbered: first the inputs, and then the result of each step.
struct Network {
  struct Step {
    bool is_max;
    int a, b;
  };
  int inputs;
  std::vector<Step> steps;
  std::vector<int> outputs;
};

// A footprint, and a patch of outputs in one layer. The inputs are the pixels of the box that holds
// all their footprints. Inputs, outputs and `footprint` are in row-major order.
struct PatchShape {
  std::span<const std::uint8_t> footprint;
  int layers, rows, columns;
  int patch_rows, patch_columns;
};

Network selecting_network(const PatchShape& shape, int rank);
Network sorting_network(int count);

}  // namespace hl
