// Brings a filter's arrays to its device: whole, or a chunk at a time if they stay on the host.
#pragma once

#include <functional>

#include "ops/filter/passes.hpp"
#include "runtime/call.hpp"

namespace hl {

// A part of a filter as a filter of its own.
struct FilterPart {
  Box box;  // of the result
  View image, out;
  const std::vector<Pass>& passes;
};

// Calls `filter` for parts that cover the result, and finishes the call. It may take `between`
// bytes of temporaries for each pixel.
void in_parts(const Filtering& filtering, i64 between, Call& call,
              const std::function<void(const FilterPart&)>& filter);

}  // namespace hl
