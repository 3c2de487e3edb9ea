// The gradients on the CPU, in gradient.cpp and filter_gradient.cpp.
#pragma once

#include "backends/plans/gradient.hpp"

namespace hl::cpu {

// Enough tasks to share out on any machine. The thread count must not decide the slices.
constexpr i64 kEnoughTasks = 128;

class CpuGradients final : public Gradients {
 public:
  [[nodiscard]] i64 slices_for(const SlopePlan& plan) const override;
  [[nodiscard]] i64 slices_for(const TapsPlan& plan) const override;
  void slopes(const SlopePlan& plan, Context& context) override;
  void neighbour_gaps(const SlopePlan& plan, Context& context) override;
  void sort(Address keys, i64 count, Address sorted, Address order, Context& context) override;
  void fold(const FoldPlan& plan, Context& context) override;
  void taps(const TapsPlan& plan, Context& context) override;
};

}  // namespace hl::cpu
