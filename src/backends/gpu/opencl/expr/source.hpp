// The OpenCL C of a caller's formula.
#pragma once

#include "backends/gpu/expr/launch.hpp"

namespace hl::opencl {

// A kernel that is called `enter`.
std::string source_of(const gpu::GeneratedLaunch& launch);

// The functions that gpu/distance/kernels/user_formula.h needs.
std::string source_of(const expr::TiledMetric& metric, bool selects);

}  // namespace hl::opencl
