// A filter as one or more passes, each a correlation over a batch of planes or volumes.
#pragma once

#include <memory>

#include "ops/filter/weights.hpp"
#include "runtime/abi.hpp"

namespace hl {

// One image axis and the part of the filter that lies along it.
struct Axis {
  int index;    // in the image
  i64 taps;     // 1 for an axis that is not filtered
  i64 before;   // taps that lie before the output's own position
  i64 outputs;  // the output's length
};

// The weights' rows lie along `across`, and so do the kernels' vectors.
struct Pass {
  Axis down, across;
  std::shared_ptr<const Weights> weights;
  double cval;
  // Any further axes, from the outermost on. The weights then have a row for each tap of these and
  // of `down`, and every axis has several taps.
  std::vector<Axis> outer{};
};

template <class SomePass, class Visit>
void for_each_axis(SomePass& pass, const Visit& visit) {
  for (auto& axis : pass.outer) visit(axis);
  visit(pass.down);
  visit(pass.across);
}

// A pass with 2-D weights or, with no second axis, one column of weights along an axis of `image`.
Pass pass_for(const Axis& first, const std::optional<Axis>& second, Shape image, Weights weights,
              double cval);

// That pass's `down` and `across`.
std::pair<Axis, Axis> plane_axes(const Axis& first, const std::optional<Axis>& second, Shape image);

// The constant border that the next pass sees, once `weights` have filtered one of `cval`.
double border_after(const Weights& weights, double cval, hl_dtype precision);

// The shape and dtype of what a pass makes of `image`.
View result_of(const Pass& pass, const View& image, hl_dtype dtype);

// The view with the pass's axes last, in their order. It gains an axis of length 1, which a 1-D
// pass may have named.
View as_planes(const View& view, const Pass& pass);
Plane plane_of(const View& planes);

// What a back end is told of a pass, and then of a batch of the planes or volumes of as_planes.
FilterShape shape_of(const Pass& pass, int border);
void set_arrays(FilterShape& shape, const StridedLoop& loop, const View& image, const View& out,
                bool are_volumes);

// How many of a box's taps lie before the output's own position, as scipy.ndimage has it. Throws
// unless the size and the origin are valid.
i64 taps_before(i64 size, i64 origin);

// An axis that may count from the end, checked and counted from the start.
int axis_index(int given, const View& image);

// See missing.hpp.
struct Missing {
  bool omits = false;
  double nodata = NAN;

  [[nodiscard]] bool is_plain() const { return !omits && std::isnan(nodata); }
};

// What a caller asks of an Epilogue, whose span follows from the result's dtype.
struct Finish {
  double offset = 0;
  bool truncates = false;
  double margin = 0;
};

class FilterSet;

struct Filtering {
  const Argument& image;
  const Argument* weights;  // null if the operation makes its own
  std::vector<Pass> passes;
  int border;
  hl_method method;
  Missing missing = {};
  // If there are several filters. The one pass then has the first of them.
  FilterSet* set = nullptr;
  Finish finish = {};
};

// In run.cpp.
void run_filtering(Filtering filtering, const hl_array* out, const hl_options* options);

}  // namespace hl
