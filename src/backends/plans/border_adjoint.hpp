// The border rules of formulas/filter/border.h, backwards.
#pragma once

#include "backends/plans/gradient.hpp"

namespace hl {

// Whether no pixel of the border stands for this one.
HL_HOST_DEVICE bool is_beyond_border(const FoldPlan& plan, i64 index) {
  const i64 reach = plan.before > plan.after ? plan.before : plan.after;
  return index > reach && index < plan.length - 1 - reach;
}

// The sum of all in a padded line that stand for pixel `index`. `line` points at pixel 0.
template <class T>
HL_HOST_DEVICE T folded(const FoldPlan& plan, const T* line, i64 index) {
  if (is_beyond_border(plan, index)) return line[index * plan.inner];
  const i64 first = -plan.before;
  const i64 last = plan.length - 1 + plan.after;
  double sum = 0;
  const auto add = [&](i64 from, i64 to, i64 step) {
    for (; from <= to; from += step) sum += line[from * plan.inner];
  };
  if (plan.border == HL_BORDER_NEAREST || plan.length == 1) {
    add(index == 0 ? first : index, index == plan.length - 1 ? last : index, 1);
    return static_cast<T>(sum);
  }
  const i64 repeats_edge = plan.border == HL_BORDER_REFLECT ? 1 : 0;
  const bool wraps = plan.border == HL_BORDER_WRAP;
  const i64 period = wraps ? plan.length : 2 * (plan.length - 1 + repeats_edge);
  const i64 twin = (period - repeats_edge - index) % period;
  add(first + (index - first) % period, last, period);
  if (!wraps && twin != index) add(first + (twin - first) % period, last, period);
  return static_cast<T>(sum);
}

}  // namespace hl
