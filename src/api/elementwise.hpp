// The way into the elementwise engine, for arrays and for images.
#pragma once

#include "api/call.hpp"

namespace hl {

struct Operation {
  Arithmetic formula;
  hl_dtype dtype;  // of the kernel: the output's, or its unsigned twin
  int alpha_period = 0;
  hl_alpha alpha_rule = HL_ALPHA_ADD;
};

// For all or a band of the call's arrays. The inputs broadcast to `out`.
void run_elementwise(Call& call, const Operation& operation, const View& a, const View& b,
                     const View& out);

}  // namespace hl
