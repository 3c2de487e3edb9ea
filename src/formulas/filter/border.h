// The border rules.

// Maps `index` into [0, length), or returns -1 where the constant border applies. The border
// repeats without end, so a filter may be larger than the image.
HL_FUNCTION i64 border_index(i64 border, i64 index, i64 length) {
  if (index >= 0 && index < length) return index;
  if (border == HL_BORDER_CONSTANT) return -1;
  if (border == HL_BORDER_NEAREST || length <= 1) return index < 0 ? 0 : length - 1;

  // A reflection repeats the edge pixel, and a mirror does not.
  const i64 repeats_edge = border == HL_BORDER_REFLECT ? 1 : 0;
  const i64 period = border == HL_BORDER_WRAP ? length : 2 * (length - 1 + repeats_edge);
  if (index < -period || index >= period) index %= period;
  if (index < 0) index += period;
  return index < length ? index : period - repeats_edge - index;
}
