// What gaussian_filter and uniform_filter share: a filter that is one line of weights on each axis.
#pragma once

#include "ops/filter/passes.hpp"

namespace hl {

struct Line {
  int index;  // of the image's axis
  i64 before;
  std::vector<double> weights;
  bool is_average = true;
};

// The checked axes that the options name, counted from the start.
std::vector<int> read_line_axes(const View& image, int count, const int32_t* axes);

// After this many pixels a border repeats itself. 0 for one that never changes instead.
i64 period_of(int border, i64 length);

// A line longer than this on either side meets no further pixel.
i64 longest_reach(int border, i64 length);

// These take a `filtering` that has no passes yet. For the gradient of the filter's image, its own
// image is the upstream gradient.
void filter_by_lines(Filtering filtering, std::vector<Line> lines, double cval, const hl_array* out,
                     const hl_options* options);
void gradient_by_lines(Filtering filtering, std::vector<Line> lines, double cval,
                       const hl_array* out, const hl_options* options);
using ByLines = decltype(&filter_by_lines);

}  // namespace hl
