// Missing values, one pixel at a time. `nodata` is NaN if there is none. It follows flat.h.

HL_FUNCTION bool is_missing(real pixel, real nodata) {
  return (pixel != pixel) | (pixel == nodata);
}

// The sum over the valid pixels, scaled up from their weight to the whole filter's. A weight within
// rounding of that leaves the sum as it is. An average stays between `low` and `high`.
HL_FUNCTION real rescaled(real sum, real weight, real total, real low, real high) {
  const real share = weight / total;
  const real value = magnitude(share - 1) <= 64 * roundoff() ? sum : sum / share;
  const real inside = value < low ? low : value > high ? high : value;
  return weight == 0 ? (real)NAN : inside;
}

HL_FUNCTION real or_nodata(real value, real nodata) { return value != value ? nodata : value; }
