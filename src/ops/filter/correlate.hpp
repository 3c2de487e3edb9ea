// The arguments of correlate and convolve, which their gradients share.
#pragma once

#include "ops/filter/passes.hpp"

namespace hl {

// Checks the arguments, and gives the image axis that each axis of the weights lies along. The
// second is empty for 1-D weights. With `flip` they describe a convolution.
std::pair<Axis, std::optional<Axis>> read_axes(const View& image, const View& weights,
                                               const hl_filter_options& filter, bool flip);

// The weights as a matrix that is to be correlated.
View as_taps(const View& weights, bool flip);

}  // namespace hl
