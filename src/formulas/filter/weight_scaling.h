// Kernels take weights that are scaled by a power of two, so that their magnitudes sum to at most
// 1. No partial sum can then overflow, as a Laplacian's would on a region of no-data values.

// The exponent of the power of two that undoes the scaling. `gain` is the sum of magnitudes.
HL_FORMULA int restoring_exponent(real gain) {
  const int widest = sizeof(real) == 4 ? 126 : 1022;
  if (!(gain > 0 && gain <= HL_LARGEST)) return 0;
  int exponent = 0;
  if (frexp(gain, &exponent) == (real)1 / 2) --exponent;
  return exponent < -widest ? -widest : exponent > widest ? widest : exponent;
}
