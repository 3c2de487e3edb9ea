// The way into the elementwise engine, for arrays and for images.
#pragma once

#include "runtime/call.hpp"

namespace hl {

// For all or a chunk of the call's arrays. The inputs broadcast to `out`.
void run_elementwise(Call& call, const ElementwiseOperation& operation, const View& a,
                     const View& b, const View& out);

}  // namespace hl
