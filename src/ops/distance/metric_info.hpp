// A row of the list of metrics.
#pragma once

#include <string_view>

#include "formulas/distance/metric_list.hpp"

namespace hl {

// Below the first, Minkowski's p has a formula of its own, in float64. The general one keeps
// float32's bound down to the second, which serves a device that has no float64.
constexpr double kSmallPower = 0.25;
constexpr double kLeastSinglePower = 0.125;

enum class Takes { nothing, weights, variances, matrix };

struct MetricInfo {
  std::string_view name;
  std::string_view spaced_names;
  Metric metric;
  Takes takes;
  int preparation;
  Formula plain;
  Formula weighted;
  Gradient gradient;
};

inline bool takes_bits(const MetricInfo& info) {
  return info.metric == metric_hamming || info.preparation == kPacked;
}

}  // namespace hl
