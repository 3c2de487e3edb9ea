// Missing values. A filter's kernels know only NaN, and propagate it. A no-data value becomes NaN
// on the way in, and comes back on the way out. To omit them, the filter runs twice: on the pixels,
// with zeros for the missing ones, and on their weights of 0 and 1.
#pragma once

#include <functional>

#include "ops/filter/planner.hpp"
#include "runtime/call.hpp"

namespace hl {

// Checks a caller's options.
Missing read_missing(int nan_policy, int has_nodata, double nodata);

// Throws unless `dtype` can hold the no-data value.
void check_result_holds(const Missing& missing, hl_dtype dtype);

// Throws if the weights, which must be on the host, leave nothing to scale up to.
void check_omittable(const Weights& weights);

// The no-data value as the image's dtype has it, or NaN if it has none.
double nodata_in(const Missing& missing, hl_dtype dtype);

// How many more images of the type of the sums filter_missing takes, at most.
inline int temporaries_for(const Missing& missing) {
  return missing.omits ? 4 : missing.is_plain() ? 0 : 2;
}

// Without `needs_rules`, flat regions may come out a little off.
using RunPasses = std::function<void(std::span<const Pass>, const View& image, const View& out,
                                     bool needs_rules)>;

// Both arrays are on the call's device.
void filter_missing(const Filtering& filtering, std::vector<Pass> passes, const View& image,
                    const View& out, Precision precision, Call& call, const RunPasses& run);

}  // namespace hl
