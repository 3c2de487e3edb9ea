// What becomes of a sum before it is stored: see Epilogue, in backends/plans/filter.hpp.

// The result is a whole number from `low` up to `low + span`, which is a power of two.
HL_FUNCTION real truncated(real value, real margin, real low, real span) {
  const real whole = trunc(value + (value < 0 ? -margin : margin));
  return whole - floor((whole - low) * (1 / span)) * span;
}
