// Long sums. A plain float32 sum of n terms can be off by n * 6e-8, so kernels add at most
// kPlainTerms terms into a partial sum, and then add that to a total with compensation.

enum { kPlainTerms = 128 };

#define HL_LARGEST HL_BY_PRECISION(0x1.fffffep127, 0x1.fffffffffffffp1023)

// Adds `partial` to `total`, and leaves the rounding error in `partial` to start the next block.
// The total's error then does not grow with the number of blocks.
HL_FORMULA void add_compensated(real* total, real* partial) {
  const real sum = *total + *partial;
  const real lost = *partial - (sum - *total);
  *partial = choose(magnitude(lost) <= HL_LARGEST, lost, (real)0);
  *total = sum;
}
