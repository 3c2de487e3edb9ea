// The default parameters of seuclidean and mahalanobis, from all the rows of a call.
#pragma once

#include <span>

#include "api/transfer.hpp"

namespace hl {

// 1 / each feature's standard deviation, worked out on `device`. Nothing waits for it.
View inverse_spreads(std::span<const View> tables, hl_dtype real, hl_device device,
                     Context& context);

// The inverse of the features' covariance, as float64 on the host.
View inverse_covariance(std::span<const View> tables, Context& context);

}  // namespace hl
