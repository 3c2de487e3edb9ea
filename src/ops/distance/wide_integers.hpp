// 64-bit integers, which float64 holds exactly only up to 2^53.
#pragma once

#include <string_view>

#include "backends/context.hpp"
#include "runtime/abi.hpp"

namespace hl {

inline bool is_wide_integer(hl_dtype dtype) { return dtype == HL_I64 || dtype == HL_U64; }

// Throws if the rows are on the host and hold an integer that float64 would round. A GPU's kernels
// read such a value as NaN, since looking for it would mean waiting for them.
void refuse_rounded_integers(const Argument& rows, std::string_view metric, Context& context);

}  // namespace hl
