// What a back end is given for a filter.
#pragma once

#include "core/kernel_types.hpp"

namespace hl {

#define HL_FUNCTION HL_HOST_DEVICE
#include "formulas/filter/border.h"
#include "formulas/filter/shapes.h"
#undef HL_FUNCTION

// What filters a plane again if its transform needs too much repair: sums, or a float64 transform
// of the same weights.
struct Fallback {
  hl_method method;
  FftTiling fft;
  Address factors;  // prepared weights on the host, for the separable method
  double terms;     // its cost, as the terms of a direct sum for each output
  int cost;         // see geometry.h
};

struct FilterPlan {
  Address image, out;
  // Of dtype `real`. On the host they are prepared (see geometry.h); on the device, merely dense.
  Address weights;
  bool weights_on_host;
  FilterShape shape;
  hl_dtype real;  // HL_F32 or HL_F64: what the sums are kept in
  double cval;
  hl_method method;  // not HL_METHOD_AUTO; separable only with several rows and columns
  // These are for HL_METHOD_FFT.
  FftTiling fft;
  double tolerance;  // an output's error, as a share of its own sum|w x|
  Fallback fallback;

  // The caller widens the weights of a float64 transform.
  [[nodiscard]] FilterPlan fallback_plan() const {
    FilterPlan plan = *this;
    plan.method = fallback.method;
    plan.fft = fallback.fft;
    if (plan.method == HL_METHOD_SEPARABLE) plan.weights = fallback.factors;
    if (plan.method == HL_METHOD_FFT) plan.real = HL_F64;
    return plan;
  }

  [[nodiscard]] i64 taps() const { return shape.filter_rows * shape.filter_columns; }
  [[nodiscard]] i64 prepared_weights() const {
    const i64 pitch = weights_pitch(shape.filter_columns);
    return i64{kFirstTap} + kReadAhead +
           (method == HL_METHOD_SEPARABLE ? padded_taps(shape.filter_rows) + pitch
                                          : padded_taps(shape.filter_rows * pitch));
  }
};

// A filter of integers under whole weights, whose float64 sums are in `filter.out` already. If a
// pixel is large enough for those to have been rounded, they are summed again, exactly. An output
// that meets `nodata`, or a cval that is not whole, stays as it is.
struct ExactPlan {
  FilterPlan filter;  // direct, in float64, with weights on the host
  double nodata;      // NaN if there is none
};

// The two ends of a filter that has missing values. Arrays are dense, and of dtype `real`.
struct MissingPlan {
  Address from, to;  // which may be the same, and are for restore_missing
  Address weights;   // null unless missing values are omitted
  Address range;     // null, or the lowest and the highest valid pixel of each of the image's parts
  i64 range_parts;
  i64 count;
  i64 parts;  // that the work is cut into
  hl_dtype real;
  double nodata;  // NaN if there is none
  double total;   // of the filter's weights
  double cval;    // counts towards the range, unless it is NaN
};

}  // namespace hl
