// Rounds rows to float16 for the screen. See formulas/distance/screen.h.
#include "backends/gpu/distance/kernels/centring.h"

// A value that is too large stays finite, and its residual widens the row's margins.
HL_FUNCTION float within_half(float value) { return fmin(fmax(value, -65504.0F), 65504.0F); }

// Tensor cores truncate as they add. This allows 2^-23 of the largest partial sum for each term and
// for each step of four terms, which is what the oldest do, and the rounding of the norms.
HL_FUNCTION float summing_error(const DistanceJob* job) {
  return (float)(job->shape.features + 16) * 0x1.cp-24F;
}
