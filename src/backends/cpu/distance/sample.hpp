// Where a table's rows lie, from a few of them.
#pragma once

#include <vector>

#include "backends/plans/distance.hpp"

namespace hl::cpu {

constexpr i64 kSampledRows = 31;

// Of one feature's sampled values, without the least and the greatest, which may be outliers.
struct Bulk {
  double low, median, high;
};

// From evenly spaced rows of y. A value that is not finite counts as 0.
std::vector<Bulk> sample_features(const CdistPlan& plan);

}  // namespace hl::cpu
