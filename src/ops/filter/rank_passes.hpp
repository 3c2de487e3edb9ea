// Runs a rank filter on arrays of the call's device, in passes that a back end takes.
#pragma once

#include "backends/plans/rank.hpp"
#include "ops/filter/passes.hpp"
#include "runtime/call.hpp"

namespace hl {

struct Ranking {
  double percentile;
  int border;
  double cval;
  Missing missing;
  std::vector<std::uint8_t> footprint = {};  // empty for the minimum or maximum of a box
  i64 count = 0;

  [[nodiscard]] bool is_extreme() const { return percentile == 0 || percentile == 100; }
};

// A pass with no weights, along some axes of `image` in rising order.
Pass pass_along(std::span<const Axis> axes, Shape image);

// About how many temporary images it takes.
i64 temporaries_of(const Ranking& ranking, const Pass& pass, hl_dtype dtype, const Call& call);

void run_ranking(const Ranking& ranking, const Pass& pass, const View& image, const View& out,
                 Call& call);

}  // namespace hl
