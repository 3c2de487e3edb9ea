// Adds four features of a pair to the formula's sums.
#include "backends/gpu/distance/kernels/operands.h"

HL_FUNCTION void add_fours(real* sums, Four x, Four y, Four w, real parameter) {
  HL_UNROLL
  for (int k = 0; k < kFour; k += WIDTH) {
    real xs[WIDTH];
    real ys[WIDTH];
    HL_UNROLL
    for (int part = 0; part < WIDTH; ++part) {
      xs[part] = FORMULA_LOAD(LANE(x, k + part), LANE(w, k));
      ys[part] = FORMULA_LOAD(LANE(y, k + part), LANE(w, k));
    }
    FORMULA_STEP(sums, xs, ys, LANE(w, k), parameter);
  }
}
