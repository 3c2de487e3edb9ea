#include "backends/cpu/distance/sample.hpp"

#include <cmath>

#include "backends/cpu/backend.hpp"

namespace hl::cpu {

std::vector<Bulk> sample_features(const CdistPlan& plan) {
  const i64 features = plan.shape.features;
  const hl_dtype dtype = plan.measure.y_dtype;
  std::vector<double> rows(kSampledRows * features);
  for (i64 j = 0; j < kSampledRows; ++j) {
    const Address row =
        plan.y + (2 * j + 1) * plan.shape.y_rows / (2 * kSampledRows) * plan.shape.y_step;
    load_run(dtype, row.as(), size_of(dtype), features, &rows[j * features]);
  }
  std::vector<Bulk> bulks(features);
  for (i64 k = 0; k < features; ++k) {
    std::array<double, kSampledRows> column{};
    for (i64 j = 0; j < kSampledRows; ++j)
      column[j] = std::isfinite(rows[j * features + k]) ? rows[j * features + k] : 0;
    std::ranges::sort(column);
    bulks[k] = {column[1], column[kSampledRows / 2], column[kSampledRows - 2]};
  }
  return bulks;
}

}  // namespace hl::cpu
