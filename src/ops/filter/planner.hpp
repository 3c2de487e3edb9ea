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
  Choice fallback = {};  // for a transform
};

struct Plan {
  std::vector<Step> steps;
  double cost = 0;  // picoseconds
};

Plan plan_for(std::span<const Pass> passes, hl_method method, View image, hl_device device,
              Precision precision, i64 scratch_bytes);

// For each pixel, in the temporaries between passes.
i64 bytes_between(std::span<const Pass> passes, hl_dtype real);

// The cost of a plan for the CPU, as the choice of a device counts it.
Cost cost_of(const Plan& plan, hl_dtype real);

// A transform's fallback as a back end takes it, but for its factors.
Fallback fallback_of(const Step& step, i64 outputs, hl_device device, hl_dtype real);

// The method's name, and why the plan has it.
std::pair<const char*, const char*> explain(const Plan& plan, hl_method asked);

}  // namespace hl
