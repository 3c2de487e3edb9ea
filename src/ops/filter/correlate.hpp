// The arguments of correlate and convolve, which their gradients share.
#pragma once

#include "ops/filter/passes.hpp"

namespace hl {

// Checks the arguments, and gives the image axis that each of the weights' last axes lies along.
// With `flip` they describe a convolution.
std::vector<Axis> read_axes(const View& image, const View& weights, const hl_filter_options& filter,
                            bool flip);

// Gives the image the leading axes that a bank adds, and renumbers `axes` to suit.
void add_bank_axes(View& image, const View& weights, std::span<Axis> axes);

// The filters of a call as its kernels take them.
struct Arrangement {
  Pass pass;     // with no weights yet
  View taps;     // the weights' leading axes, and then one for each of the pass's
  View numbers;  // as in FilterSet
};
Arrangement arrange(const View& image, const View& weights, std::vector<Axis> axes, bool flip);

// Filters along checked axes. The extent, the origin and the axes of `filter` are not read.
void correlate_along(Argument image, const Argument& weights, std::vector<Axis> axes,
                     const hl_filter_options& filter, bool flip, const hl_array* out,
                     const hl_options* options);

}  // namespace hl
