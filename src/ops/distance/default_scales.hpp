// The default parameters of seuclidean and mahalanobis, from all the rows of some tables. They are
// read in pieces, so the scratch memory is bounded.
#pragma once

#include <span>

#include "ops/distance/mahalanobis.hpp"

namespace hl {

// The bytes that a converted copy of some of the rows should take. One row or feature may take
// more. A GPU needs larger pieces to keep it busy.
inline i64 copy_budget(hl_device device, const Context& context) {
  return std::min((device == kHost ? i64{16} : i64{128}) << 20, context.scratch_left() / 4);
}

// 1 / each feature's standard deviation, or 0 for a constant one, worked out on `device`. Nothing
// waits for it.
View inverse_spreads(std::span<const View> tables, hl_dtype real, hl_device device,
                     Context& context);

// The inverse of the features' covariance.
InverseCovariance inverse_covariance(std::span<const View> tables, Context& context);

}  // namespace hl
