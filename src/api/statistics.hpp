// The default parameters of seuclidean and mahalanobis, from all the rows of a call.
#pragma once

#include <span>

#include "api/call.hpp"

namespace hl {

// 1 / each feature's standard deviation, on the call's device. Nothing waits for it.
View inverse_spreads(std::span<const View> tables, hl_dtype real, Call& call);

// The inverse of the features' covariance, as float64 on the host.
View inverse_covariance(std::span<const View> tables, Context& context);

}  // namespace hl
