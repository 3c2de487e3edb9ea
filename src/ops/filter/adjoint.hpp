// The gradient of a linear filter's image.
#pragma once

#include "ops/filter/passes.hpp"
#include "runtime/call.hpp"

namespace hl {

// Throws unless the filter has no missing values but propagated NaN.
void check_no_missing(const Missing& missing);

// Runs the flipped filter on the upstream gradient, along these axes, with a border of zeros.
using Spread = std::function<void(std::vector<Axis>, const hl_array* out, const hl_options*)>;

// The flipped filter spreads each upstream value over the pixels that made it. Those of the border
// are then added to the pixels that they copy. `axes` are those of the filter itself, and `out` is
// dense, on the call's device, and has the image's lengths along them.
void spread_upstream(std::vector<Axis> axes, int border, const Spread& spread, const View& out,
                     Call& call);

}  // namespace hl
