// Feeds the elementwise kernels, which know only dense arrays of one dtype.
#pragma once

#include "backends/cpu/backend.hpp"

namespace hl::cpu {

struct BatchKernels {
  void (*apply)(const ElementwiseOperation&, const void* a, const void* b, void* out, i64 count);
  void (*promote)(hl_dtype dtype, const void* from, i64 count, void* to);
};

void run_in_batches(const ElementwisePlan& plan, const BatchKernels& kernels, Context& context);

}  // namespace hl::cpu
