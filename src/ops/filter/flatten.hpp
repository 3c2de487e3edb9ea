// A filter of three or more axes as one of two, so that it can take the FFT and its checks.
//
// A padded volume that is read layer by layer is one tall plane, and its filter is a tall matrix
// with rows of zeros between its layers. The outputs that would straddle two layers are dropped.
// The FFT's tiles have to span several layers, so the volume is first cut into slabs of fewer rows.
#pragma once

#include <functional>

#include "ops/filter/cost_model.hpp"
#include "ops/filter/passes.hpp"
#include "runtime/call.hpp"

namespace hl {

struct Slabs {
  i64 rows;  // of outputs in each
  Choice choice;
};

// The quickest that `method` allows, for outputs of the shape that as_planes gives. Their cost is
// infinite if it would pass `ceiling`.
Slabs choose_slabs(const Pass& pass, Shape outputs, hl_method method, const FilterCosts& costs,
                   double ceiling = INFINITY);

// Whether a padded copy in the image's own dtype can hold the constant border.
bool holds_border(hl_dtype dtype, double cval);
// The dtype of the padded copy.
hl_dtype holder_of(hl_dtype stored, double cval, hl_dtype real);

using RunPlanes = std::function<void(const Pass&, const View& image, const View& out)>;

// Both arrays are on the call's device.
void filter_flattened(const Filtering& filtering, const Pass& pass, const View& image,
                      const View& out, hl_dtype real, const FilterCosts& costs, Call& call,
                      const RunPlanes& run);

}  // namespace hl
