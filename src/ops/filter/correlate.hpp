// The arguments of correlate and convolve, which their gradients share.
#pragma once

#include "ops/filter/passes.hpp"

namespace hl {

// Checks the arguments, and gives the image axis that each of the weights' last axes lies along.
// With `flip` they describe a convolution.
std::vector<Axis> read_axes(const View& image, const View& weights, const hl_filter_options& filter,
                            bool flip);

// Weights of one or two axes, as a matrix that is to be correlated.
View as_taps(const View& weights, bool flip);

}  // namespace hl
