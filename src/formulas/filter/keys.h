// Rank filters compare keys: unsigned integers of type `real`, in the order of the pixels. So one
// kernel serves every dtype of a width, and a maximum is the minimum of descending keys. A narrower
// pixel's bits go at the top of the key. Missing pixels have the lowest keys, until `lift` turns
// the order round like a dial. Keying is in rank_shapes.h.

// The bits below the sign of a negative float count downwards.
HL_FUNCTION real in_order(real bits, const Keying* keying) {
  return (real)(bits ^ ((0 - (bits >> (8 * sizeof(real) - 1))) & (real)keying->magnitude));
}

// A GPU multiplies on another unit than the one that takes minima.
HL_FUNCTION real directed(real value, const Keying* keying) {
  const real descends = (real)keying->descends;
  return sizeof(real) == 4 ? (real)(value * (descends | 1)) : (real)((value ^ descends) - descends);
}

// These two know nothing of a no-data value.
HL_FUNCTION real plain_key(real bits, const Keying* keying) {
  return (real)(directed(in_order(bits, keying), keying) + (real)keying->shift);
}

HL_FUNCTION real plain_bits(real key, const Keying* keying) {
  return in_order(directed((real)(key - (real)keying->shift), keying), keying);
}

// Moves the no-data value's key to the bottom, and the keys below it up into the hole.
HL_FUNCTION real with_nodata(real plain, const Keying* keying) {
  const real key = (real)(plain + (real)keying->lift);
  const real hole = (real)keying->hole, width = (real)keying->hole_width;
  const real moved = key < hole ? (real)(key + width) : (real)(key - hole) < width ? 0 : key;
  return (real)(moved - (real)keying->lift);
}

HL_FUNCTION real bits_with_nodata(real lifted, const Keying* keying) {
  const real key = (real)(lifted + (real)keying->lift);
  const real below = (real)(key - (real)keying->hole_width);
  const real plain = (real)((below < (real)keying->hole ? below : key) - (real)keying->lift);
  return key < (real)keying->valid ? (real)keying->nodata : plain_bits(plain, keying);
}
