// What the two kernels that sum a distance's gradient share. A thread owns four features of a row,
// `gap` apart.

HL_FUNCTION real flip_by(real a, real b) {
  return whole_of(bits_of(a) ^ (bits_of(b) & ~(~(Whole)0 >> 1)));
}

#include "formulas/distance/gradients.h"
#include "formulas/distance/gradient_pairs.h"

// Sums go to the output after this many partners, which bounds their rounding error.
enum { kPlainPartners = 512 };

HL_FUNCTION void load_own(const GradientOperands* at, i64 row, i64 feature, i64 gap, real* own) {
  const GradientShape* shape = at->shape;
  HL_UNROLL_FOR_GPU
  for (int k = 0; k < kFour; ++k, feature += gap) {
    const bool exists = row < shape->rows && feature < shape->features;
    own[k] = exists ? at->own[row * shape->features + feature] / divisor_of(at, row) : 0;
  }
}

// Adds the sums to the output, and clears them.
HL_FUNCTION void flush(const GradientOperands* at, i64 slice, i64 row, i64 feature, i64 gap,
                       bool is_first, real* sums) {
  const GradientShape* shape = at->shape;
  HL_GLOBAL real* out = at->out + (slice * shape->rows + row) * shape->features + feature;
  HL_UNROLL_FOR_GPU
  for (int k = 0; k < kFour; ++k) {
    if (row < shape->rows && feature + k * gap < shape->features)
      out[k * gap] = sums[k] / divisor_of(at, row) + (is_first ? 0 : out[k * gap]);
    sums[k] = 0;
  }
}
