// What the API hands to a back end: validated, not empty, aligned and on the back end's device.
// An output overlaps no input, except that an elementwise output may be an input itself.
#pragma once

#include <cstddef>

#include "core/dtype.hpp"
#include "formulas/lists.hpp"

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
#include "formulas/border.h"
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

// The output's runs are dense. An input's are dense, or one repeated element.
struct ElementwisePlan {
  Address a, b, out;
  Runs runs;
  Arithmetic formula;
  hl_dtype dtype;
  int alpha_period;  // 2 or 4 if the last of that many elements follows alpha_rule, else 0
  hl_alpha alpha_rule;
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
  FftTiling fft;

  [[nodiscard]] i64 taps() const { return shape.filter_rows * shape.filter_columns; }
  [[nodiscard]] i64 prepared_weights() const {
    const i64 pitch = weights_pitch(shape.filter_columns);
    return i64{kFirstTap} + kReadAhead +
           (method == HL_METHOD_SEPARABLE ? padded_taps(shape.filter_rows) + pitch
                                          : padded_taps(shape.filter_rows * pitch));
  }
};

// One distance at each stop of the walk. The runs of x and y are dense, and may be empty.
struct PairedPlan {
  Address x, y, out;
  Runs runs;
  Metric metric;
  hl_dtype real;
};

struct CdistPlan {
  Address x, y, out;
  CdistShape shape;
  Metric metric;
  hl_dtype real;
};

}  // namespace hl
