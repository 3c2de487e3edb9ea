// What a back end is given for gradients. Every array is of dtype `real` unless it holds indices.
//
// A gradient is a sum of many terms for each of few outputs. There are no atomics: the terms are
// cut into slices by their shape alone, each slice has an output of its own, and the caller adds
// those.
#pragma once

#include "backends/plans/filter.hpp"

namespace hl {

#define HL_FUNCTION HL_HOST_DEVICE
#include "formulas/gradient_shapes.h"
#undef HL_FUNCTION

// out[slice][row] = the sum, over that slice of the row's partners, of upstream times the gradient
// of the distance with respect to the row.
struct DistanceGradientPlan {
  Address own, others, out;     // dense rows
  Address upstream, distances;  // for each pair
  // For Bray-Curtis, each pair's cityblock distance. For cosine, the length of each row of
  // `others`, and then of `own`; for an inner product, ones.
  Address sizes, own_sizes;
  Address indices, order;  // for knn
  GradientShape shape;
  double power;
  hl_dtype real;

  // As the GradientOperands of formulas/distance/gradient_pairs.h.
  template <class Operands, class T>
  [[nodiscard]] HL_HOST_DEVICE Operands operands(int gradient) const {
    return {own.as<T>(),       others.as<T>(), out.as<T>(),           upstream.as<T>(),
            distances.as<T>(), sizes.as<T>(),  own_sizes.as<T>(),     indices.as<i64>(),
            order.as<i64>(),   &shape,         static_cast<T>(power), gradient};
  }
};

struct BorderAdjointPlan {
  Address padded;
  BorderShape shape;
  hl_dtype real;
};

// out[slice][filter][i][j] = the sum, over that slice of the filter's pixels, of upstream[y][x]
// times the pixel that weight (i, j) multiplies there. In `shape`, upstream stands for the output,
// and each filter has an equal run of the loop's planes.
//
// By transforms, each filter's taps are followed by the scale of their error. A plan for direct
// sums may be given the totals of those, and then sums only the taps that they leave in doubt. See
// formulas/filter/gradient_tiles.h.
struct WeightsGradientPlan {
  Address image, upstream, out;
  Address transformed;
  FilterShape shape;
  FftTiling fft;  // its pairs are those of one filter
  double cval;
  i64 filters, slices;
  hl_dtype real;

  [[nodiscard]] i64 taps() const { return shape.filter_rows * shape.filter_columns; }
};

}  // namespace hl
