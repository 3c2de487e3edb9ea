// Filters that take the mean of a long box. formulas/filter/box.h has the method.
#pragma once

#include "ops/filter/cost_model.hpp"
#include "ops/filter/passes.hpp"
#include "runtime/call.hpp"

namespace hl {

// Whether the weights are all equal, and sum to 1.
bool is_box(const Weights& weights, hl_dtype precision);

// Whether the pass is such a box, and long on each axis that it filters.
bool is_long_box(const Pass& pass, hl_dtype precision);

i64 box_scratch_bytes(const FilterSize& size, hl_dtype real);

// `plan` needs no weights.
void filter_boxes(const FilterPlan& plan, Call& call);

}  // namespace hl
