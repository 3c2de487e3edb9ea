// shapes.h, for the host and for CUDA.
#pragma once

#include "core/kernel_types.hpp"

namespace hl {

#define HL_FUNCTION HL_HOST_DEVICE
#include "formulas/distance/shapes.h"
#undef HL_FUNCTION

}  // namespace hl
