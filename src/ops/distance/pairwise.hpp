// The distances, for the operations that are built on them.
#pragma once

#include "runtime/abi.hpp"

namespace hl {

void paired_distances(const Argument& x, const Argument& y, const hl_metric* given,
                      const hl_array* out, const hl_options* options);
void cdist(const Argument& x, const Argument& y, const hl_metric* given, const hl_array* out,
           const hl_options* options);
void pdist(const Argument& x, const hl_metric* given, const hl_array* out,
           const hl_options* options);

// These check the arguments' axes, and give the result's shape in a view of `dtype`.
View paired_result(const Argument& x, const Argument& y, hl_dtype dtype);
View cdist_result(const Argument& x, const Argument& y, hl_dtype dtype);
View pdist_result(const Argument& x, hl_dtype dtype);

}  // namespace hl
