// Missing values, one pixel at a time. `nodata` is NaN if there is none. Include this after flat.h.

HL_FUNCTION bool is_missing(real pixel, real nodata) {
  return (pixel != pixel) | (pixel == nodata);
}

// Scales the sum over the valid pixels from their weight up to the filter's `total`, unless the two
// differ only by rounding. An average is clamped between `low` and `high`.
HL_FUNCTION real rescaled(real sum, real weight, real total, real low, real high) {
  const real fraction = weight / total;
  const real value = magnitude(fraction - 1) <= 64 * roundoff() ? sum : sum / fraction;
  const real inside = value < low ? low : value > high ? high : value;
  return weight == 0 ? (real)NAN : inside;
}

HL_FUNCTION real or_nodata(real value, real nodata) { return value != value ? nodata : value; }
