// What the API hands to a back end: validated, not empty, aligned and on the back end's device.
// An output overlaps no input, except that an elementwise output may be an input itself.
#pragma once

#include <cstddef>

#include "core/dtype.hpp"
#include "formulas/elementwise/formula_list.hpp"

#ifdef __CUDA_ARCH__
#define HL_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define HL_UNROLL
#else
#define HL_UNROLL _Pragma("GCC unroll 32")
#endif

namespace hl {

#define HL_FUNCTION HL_HOST_DEVICE
#include "backends/geometry.h"
#include "formulas/filter/border.h"
#undef HL_FUNCTION

// A place in memory. OpenCL's buffers are handles, so the offset is kept apart.
struct Address {
  void* base = nullptr;
  i64 offset = 0;

  [[nodiscard]] HL_HOST_DEVICE Address operator+(i64 bytes) const { return {base, offset + bytes}; }

  // Not for OpenCL buffers.
  template <class T = std::byte>
  [[nodiscard]] HL_HOST_DEVICE T* as() const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(base) + offset);
  }
};

// to = from * scale. Equal dtypes with a scale of 1 keep every bit.
struct CopyPlan {
  Address from, to;
  Runs runs;
  hl_dtype from_dtype, to_dtype;
  double scale;

  [[nodiscard]] bool keeps_bits() const { return from_dtype == to_dtype && scale == 1; }
  [[nodiscard]] bool is_one_block() const {
    const i64 size = size_of(to_dtype);
    return keeps_bits() && runs.walk.count == 1 && runs.step[0] == size && runs.step[1] == size;
  }
};

struct ElementwiseOperation {
  Arithmetic formula;
  hl_dtype real;         // what the formula computes in: an integer, HL_F32 or HL_F64
  int alpha_period = 0;  // 2 or 4 if the last of that many elements is an alpha that matters
  hl_alpha alpha_rule = HL_ALPHA_ADD;
  double weights[3] = {};
};

// The output's runs are dense. An input's are dense, or one repeated element. No dtype is wider
// than `real`, and if that is an integer, the output holds its bits.
struct ElementwisePlan {
  Address a, b, out;
  Runs runs;
  hl_dtype dtypes[kOperands];
  ElementwiseOperation operation;
};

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

// In formulas/distance/metric_list.hpp.
enum Metric : int;
enum class Formula : int;

// Gives each dense row of the walk a new form, of dtype `real`. Packing reads any dtype, weights
// and VI are `real` already, and the other kinds read what a Measure's rows may be.
struct PreparePlan {
  Address from, to;
  Runs runs;
  int kind;  // see geometry.h
  hl_dtype dtype;
  hl_dtype real;
  Address weights;  // null, or plain weights; for whitening and projecting, the dense matrix

  [[nodiscard]] bool normalises() const { return kind <= kInverseSpread; }
};

// How many values of dtype `real` a prepared row has.
inline i64 prepared_length(int kind, i64 features, hl_dtype real) {
  if (kind == kPacked) return ceil_div(features, 8 * size_of(real));
  if (kind == kInverseSpread) return 1;
  if (kind == kWhitened) return limit_place(features) + 2;
  return features * (kind == kProjected ? kProjectedWidth : kind == kUnitSum ? 2 : 1);
}

// How two rows are compared. If `real` is HL_F32, their dtypes are floats of at most 32 bits.
struct Measure {
  Metric metric;
  Formula formula;  // an engine swaps it for its exact one where need be
  double parameter;
  Address weights;  // null for ones; else dense, of dtype `real`, and as the formula reads them
  hl_dtype x_dtype, y_dtype;
  hl_dtype real;
  hl_dtype out_dtype;  // `real`, or HL_F32
  Address factor;      // that whitened the rows, if any did
};

// One distance at each stop of the walk. The runs of x and y are dense, and may be empty.
struct PairedPlan {
  Address x, y, out;
  Runs runs;
  Measure measure;
};

struct CdistPlan {
  Address x, y, out;
  CdistShape shape;
  Measure measure;
  bool is_condensed = false;  // y is x, and `out` is the upper triangle as one dense run

  // The same work for the rows of x and y in these ranges, into another matrix.
  [[nodiscard]] CdistPlan part(i64 x_row, i64 x_rows, i64 y_row, i64 y_rows, Address to,
                               i64 to_step) const {
    return {x + x_row * shape.x_step,
            y + y_row * shape.y_step,
            to,
            {x_rows, y_rows, shape.features, shape.x_step, shape.y_step, to_step},
            measure};
  }

  // The same work, pair by pair. The side with fewer rows is walked innermost, and so stays cached.
  [[nodiscard]] PairedPlan as_pairs() const {
    const int down = shape.x_rows > 1 && shape.x_rows < shape.y_rows ? 0 : 1;
    Walk walk = {shape.x_rows * shape.y_rows, shape.x_rows > 1 ? 2 : 1, {}, {}};
    walk.shape[down] = shape.x_rows;
    walk.strides[down][0] = shape.x_step;
    walk.strides[down][2] = shape.out_step;
    walk.shape[1 - down] = shape.y_rows;
    walk.strides[1 - down][1] = shape.y_step;
    walk.strides[1 - down][2] = size_of(measure.out_dtype);
    return {x, y, out, {walk, shape.features, {}}, measure};
  }
};

// For each row of x, the k nearest rows of y. `all.out` takes the distances.
struct NearestPlan {
  CdistPlan all;
  Address indices;
  i64 indices_step;
  i64 k;
  bool is_tiled;  // else the distances come pair by pair
  // The data's rows before y. If there are any, the outputs hold their k nearest, and y's join
  // them.
  i64 earlier_rows;
};

}  // namespace hl
