// What a back end is given for a filter.
#pragma once

#include "core/kernel_types.hpp"

namespace hl {

#define HL_FUNCTION HL_HOST_DEVICE
#include "formulas/filter/border.h"
#include "formulas/filter/shapes.h"
#undef HL_FUNCTION

constexpr Depth kNoDepth = {1, 0, 1, 1, 0, 0};

// The method that filters a plane again if its FFT needs too much repair: direct or separable sums,
// or a float64 FFT with the same weights.
struct Fallback {
  hl_method method;
  FftTiling fft;
  Address factors;  // prepared weights on the host, for the separable method
  double terms;     // its cost per output, counted in a direct filter's terms
  int cost;         // kCheapFallback etc., in formulas/filter/shapes.h
};

// What becomes of each sum before it is stored: the offset is added, and if there is a span, the
// result is truncated and wrapped into it (formulas/filter/epilogue.h).
struct Epilogue {
  double offset = 0;
  double margin = 0;
  double low = 0;
  double span = 0;

  [[nodiscard]] bool is_plain() const { return offset == 0 && span == 0; }
};

struct FilterPlan {
  Address image, out;
  // Of dtype `real`. Host weights are prepared (formulas/filter/shapes.h); device ones are dense.
  Address weights;
  bool weights_on_host;
  i64 filters = 1;  // these follow each other in `weights`. Several are never separable
  i64 bank = 1;     // this many planes at a time, from the loop's first on, have the same image
  FilterShape shape;
  hl_dtype real;  // HL_F32 or HL_F64: what the sums are kept in
  double cval;
  Epilogue epilogue;
  hl_method method;  // not HL_METHOD_AUTO; separable only with several rows and columns
  // These are for HL_METHOD_FFT.
  FftTiling fft;
  double tolerance;  // the error allowed in an output, as a fraction of its own sum|w x|
  Fallback fallback;

  // If the fallback is a float64 FFT, the caller must convert the weights to float64.
  [[nodiscard]] FilterPlan fallback_plan() const {
    FilterPlan plan = *this;
    plan.method = fallback.method;
    plan.fft = fallback.fft;
    if (plan.method == HL_METHOD_SEPARABLE) plan.weights = fallback.factors;
    if (plan.method == HL_METHOD_FFT) plan.real = HL_F64;
    return plan;
  }

  // These are of one filter.
  [[nodiscard]] i64 weights_rows() const { return shape.depth.taps * shape.filter_rows; }
  [[nodiscard]] i64 taps() const { return weights_rows() * shape.filter_columns; }
  [[nodiscard]] i64 prepared_weights() const {
    const i64 pitch = weights_pitch(shape.filter_columns);
    return i64{kFirstTap} + kReadAhead +
           (method == HL_METHOD_SEPARABLE ? padded_taps(shape.filter_rows) + pitch
                                          : padded_taps(weights_rows() * pitch));
  }
};

// The means of boxes that are 1 or at least kLeastBox long on each axis (formulas/filter/box.h).
// `cells` is a dense matrix of dtype `real`, with the padded columns of all planes side by side.
// Its row r is of the cell r + 1 of each column. The core of the outputs' cell r is the mean of
// `core_cells` rows, from row r on.
struct BoxPlan {
  FilterPlan filter;  // with no weights
  Address cells;      // null if the box has one row
  i64 cell_rows;
  i64 core_cells;

  [[nodiscard]] i64 padded_columns() const {
    return filter.shape.out.columns + filter.shape.filter_columns - 1;
  }
};

// A filter of integers with integer weights, whose float64 sums are already in `filter.out`. If any
// pixel is large enough for those to have been rounded, they are computed again exactly. An output
// whose footprint holds `nodata`, or a cval that is not an integer, is left unchanged.
struct ExactPlan {
  FilterPlan filter;  // direct, in float64, with weights on the host
  double nodata;      // NaN if there is none
};

// The steps before and after a filter with missing values. Arrays are dense, and of dtype `real`.
struct MissingPlan {
  Address from, to;  // they may be the same array; restore_missing works in place on `to`
  Address weights;   // null unless missing values are omitted
  Address range;     // null, or the lowest and the highest valid pixel of each of the image's parts
  i64 range_parts;
  i64 count;
  i64 parts;  // how many parts the work is split into
  hl_dtype real;
  double nodata;  // NaN if there is none
  double total;   // the sum of the filter's weights
  double cval;    // counts towards the range, unless it is NaN
};

}  // namespace hl
