// Turns views into the strided loops and runs that kernels take.
#pragma once

#include "core/view.hpp"

namespace hl {

// `count` dense elements of each operand.
inline Runs one_run(i64 count, hl_dtype dtype) {
  return {{1, 0, {}, {}}, count, {size_of(dtype), size_of(dtype), size_of(dtype)}};
}

// Calls visit(loop, views) to cover all but the last `kept` axes, on which the views must agree.
// That is one call, unless more than kLoopAxes axes are left after coalescing.
template <std::size_t N, class Visit>
void for_each_loop(std::array<View, N> views, int kept, const Visit& visit) {
  static_assert(N <= kOperands);
  coalesce(views, kept);
  const int outer = views[0].ndim - kept;
  if (outer > kLoopAxes) {
    for (i64 index = 0; index < views[0].extents[0]; ++index) {
      std::array<View, N> part;
      for (std::size_t k = 0; k < N; ++k) part[k] = views[k].sliced(0, index, 1);
      for_each_loop(part, kept, visit);
    }
    return;
  }
  StridedLoop loop{.count = 1, .ndim = outer, .shape = {}, .strides = {}};
  for (int axis = 0; axis < outer; ++axis) {
    const int source = outer - 1 - axis;
    loop.shape[axis] = views[0].extents[source];
    loop.count *= loop.shape[axis];
    for (std::size_t k = 0; k < N; ++k) loop.strides[axis][k] = views[k].strides[source];
  }
  visit(loop, views);
}

// Calls visit(runs, views), with runs along the last axis.
template <std::size_t N, class Visit>
void for_each_runs(const std::array<View, N>& views, const Visit& visit) {
  for_each_loop(views, views[0].ndim > 0 ? 1 : 0, [&](const StridedLoop& loop, const auto& part) {
    Runs runs{loop, part[0].last_extent(), {}};
    for (std::size_t k = 0; k < N; ++k) {
      runs.step[k] = runs.length > 1 ? part[k].last_stride() : size_of(part[k].dtype);
    }
    visit(runs, part);
  });
}

}  // namespace hl
