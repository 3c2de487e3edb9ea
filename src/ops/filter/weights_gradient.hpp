// The gradient of a filter's weights.
#pragma once

#include "ops/filter/correlate.hpp"
#include "runtime/call.hpp"

namespace hl {

// Writes it to filters.taps, which is on the call's device, in the dtype of the sums. `image` has
// as many axes as `upstream`.
void weights_gradient(const View& image, const View& upstream, const Arrangement& filters,
                      const hl_filter_options& options, Call& call);

}  // namespace hl
