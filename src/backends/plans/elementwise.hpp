// What a back end is given for a copy or an elementwise formula.
#pragma once

#include "core/kernel_types.hpp"
#include "formulas/elementwise/formula_list.hpp"

namespace hl {

// to = from * scale. Equal dtypes with a scale of 1 keep every bit.
struct CopyPlan {
  Address from, to;
  Runs runs;
  hl_dtype from_dtype, to_dtype;
  double scale;

  [[nodiscard]] bool keeps_bits() const { return from_dtype == to_dtype && scale == 1; }
  [[nodiscard]] bool is_one_block() const {
    const i64 size = size_of(to_dtype);
    return keeps_bits() && runs.loop.count == 1 && runs.step[0] == size && runs.step[1] == size;
  }
};

// A copy of planes of one dtype whose rows are close together in `from`, and whose columns are in
// `to`. The runs are the rows.
struct TransposePlan {
  Address from, to;
  Runs runs;
  i64 rows;
  i64 from_row_step, to_row_step;
  hl_dtype dtype;
};

// Copies the pixels whose byte of the mask, which is the runs' third operand, is not 0. A pixel is
// `channels` dense elements.
struct MaskedCopyPlan {
  Address from, to, mask;
  Runs runs;
  i64 channels;
  hl_dtype dtype;
};

// The output's runs are dense. An input's runs are dense or repeat one element. No dtype is wider
// than the operation's `real`. If that is an integer type, the output receives its bits unchanged.
struct ElementwisePlan {
  Address a, b, out;
  Runs runs;
  hl_dtype dtypes[kOperands];
  ElementwiseOperation operation;
};

}  // namespace hl
