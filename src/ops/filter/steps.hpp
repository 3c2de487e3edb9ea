// Runs a filter's passes on arrays of the call's device.
#pragma once

#include "ops/filter/filter_set.hpp"
#include "ops/filter/flatten.hpp"
#include "ops/filter/missing.hpp"

namespace hl {

class FilterRun {
 public:
  FilterRun(const Filtering& filtering, Precision precision, Call& call);

  [[nodiscard]] Plan plan(std::span<const Pass> passes, const View& image) const;
  // The plan for several filters together, or else for the first. `numbers` is the part of the
  // set's that goes with `image`.
  [[nodiscard]] Plan plan_set(const Pass& pass, const View& image, const View& numbers) const;

  // `known` may be the plan.
  void run(const std::vector<Pass>& passes, const View& image, const View& out,
           const Plan* known = nullptr) const;
  void run_set(const Pass& pass, const View& image, const View& out, const View& numbers) const;

 private:
  // What a step has to keep to.
  struct Terms {
    double tolerance;
    bool needs_rules;
    Epilogue epilogue;
  };

  [[nodiscard]] std::optional<Step> step_for_set(const Pass& pass, const View& image,
                                                 const View& numbers) const;
  [[nodiscard]] double largest_sum(const Weights& weights) const;
  [[nodiscard]] bool has_known_integers(const Weights& weights) const;
  [[nodiscard]] bool needs_rules(const Weights& weights) const;
  [[nodiscard]] bool may_need_exact_sums(const Weights& weights) const;
  [[nodiscard]] double tolerance() const;
  [[nodiscard]] FilterPlan plan_of(const Pass& pass, hl_method method) const;
  [[nodiscard]] FilterPlan plan_of(const Step& step, const View& out, const Terms& terms) const;

  void run_volume_exactly(Pass pass, View image, View out) const;
  void run_in_floats(const std::vector<Pass>& passes, const View& image, const View& out,
                     const Plan* known) const;
  void run_steps(const Plan& plan, View image, const View& out, Terms terms) const;
  void run_step(const Step& step, const View& image, const View& out, const Terms& terms) const;
  void run_together(const Step& step, const View& image, const View& out,
                    const View& numbers) const;
  void run_flattened(const Pass& pass, const View& image, const View& out,
                     const RunPlanes& run) const;
  void sum_exactly(const Pass& pass, const View& image, const View& out) const;

  const Filtering& filtering_;
  Precision precision_;
  Epilogue epilogue_;
  Call& call_;
};

// No value of an integer dtype is larger.
double peak_of(hl_dtype dtype);

// The image, with the length that the filters give each axis on which it has only 1.
View broadcast_against(const View& image, const View& numbers);

}  // namespace hl
