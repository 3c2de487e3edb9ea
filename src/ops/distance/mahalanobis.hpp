// From Mahalanobis's VI on the host to the matrices that its rows are multiplied by.
#pragma once

#include <optional>
#include <vector>

#include "runtime/streaming/transfer.hpp"

namespace hl {

// VI[j][k] = scales[j] * matrix[j][k] * scales[k], which may be in range when VI itself is not. The
// scales are powers of two, and the matrix is dense, on the host, and float64.
struct InverseCovariance {
  View matrix;
  std::vector<double> scales;

  // Moves powers of two to the scales, until the diagonal lies between 1 and 4.
  void balance();

  // See kBalanced, in formulas/distance/shapes.h.
  [[nodiscard]] View projection(Context& context) const;

  // The lower triangular L with L L^T = VI, so that the distance is the Euclidean one of the rows
  // times L, as kWhitened takes it. Nothing, unless every pivot of the balanced matrix is above
  // `least_pivot`.
  [[nodiscard]] std::optional<View> cholesky_factor(double least_pivot, Context& context) const;

  // The same, but only if L L^T is so near to VI that a screen's margins cover the difference.
  [[nodiscard]] std::optional<View> factor_for_screen(Context& context) const;
};

}  // namespace hl
