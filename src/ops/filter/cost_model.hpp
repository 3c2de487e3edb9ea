// The cost model: how long each method would take over some planes. It sees shapes and fixed tables
// alone, so a call's method, and its bits, depend on no stride, thread count or timing.
#pragma once

#include <optional>

#include "backends/filter_costs.hpp"
#include "backends/plans/filter.hpp"

namespace hl {

struct FilterSize {
  i64 planes;
  i64 rows;  // of outputs
  i64 columns;
  i64 filter_rows;
  i64 filter_columns;
  i64 layers = 1;  // of the filter; `planes` counts the outputs' layers
  i64 filters = 1;
  bool is_interleaved = false;  // a later axis than the columns holds channels
  i64 bank = 1;                 // this many of them have each image
  bool has_twins = false;       // an axis of even length has one filter all along it
};

struct Choice {
  hl_method method;
  double cost;  // picoseconds
  FftTiling fft = {};
  bool is_box = false;  // a separable method of its own: see box.hpp
};

Choice direct_cost(const FilterSize& size, const FilterCosts& costs);

// In one trip, so for no more than SumTiles::widest_separable columns.
Choice separable_cost(const FilterSize& size, const FilterCosts& costs);

// For a long box, if the device takes it in one pass.
std::optional<Choice> box_cost(const FilterSize& size, const FilterCosts& costs);

// With the best tiles, if any fit `scratch_bytes` and cost less than `ceiling`.
std::optional<Choice> fft_cost(const FilterSize& size, const FilterCosts& costs, i64 scratch_bytes,
                               double ceiling);

}  // namespace hl
