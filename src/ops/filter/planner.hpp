// Chooses the method of each pass of a filter.
#pragma once

#include "ops/filter/cost_model.hpp"
#include "ops/filter/passes.hpp"
#include "runtime/placement.hpp"

namespace hl {

// The types, each HL_F32 or HL_F64, that a filter works in.
struct Precision {
  hl_dtype promised;  // whose error bounds it keeps
  hl_dtype real;      // that its sums are in

  bool operator==(const Precision&) const = default;
};

// One run of a back end's filter.
struct Step {
  Pass pass;
  Choice choice;
  Choice fallback = {};       // for a transform
  bool is_flattened = false;  // see flatten.hpp. Its planes are then planned as they come
};

struct Plan {
  std::vector<Step> steps;
  double cost = 0;  // picoseconds
};

Plan plan_for(std::span<const Pass> passes, hl_method method, View image, hl_device device,
              Precision precision, i64 scratch_bytes);

// One step for all of `filters`, unless they are better taken one by one. `image` has been
// broadcast against them, `bank` at a time, and `one` is the part of it that the first filter has.
std::optional<Step> plan_together(const Pass& pass, i64 filters, i64 bank, hl_method method,
                                  const View& image, const View& one, hl_device device,
                                  Precision precision, i64 scratch_bytes);

const FilterCosts& costs_on(hl_device device, hl_dtype real);

// Whether weights on the host are, within rounding, an outer product of one factor for each axis.
bool is_outer_product(const Pass& pass, hl_dtype precision);

// For each pixel, in the temporaries between passes.
i64 bytes_between(std::span<const Pass> passes, hl_dtype real);

// The cost of a plan for the CPU, as the choice of a device counts it.
Cost cost_of(const Plan& plan, hl_dtype real);

// A transform's fallback as a back end takes it, but for its factors.
Fallback fallback_of(const Step& step, i64 outputs, hl_device device, hl_dtype real);

// The method's name, and why the plan has it.
std::pair<const char*, const char*> explain(const Plan& plan, hl_method asked);

}  // namespace hl
