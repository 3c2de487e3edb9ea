// The formulas on the levels of 8-bit and 16-bit images. They work in HL_WIDE, an unsigned integer
// of four times the width, so every device gives the same levels.

// The two weights are fixed-point numbers that sum to 1, which leaves the level in the top quarter
// of the bits. Rounding the weights moves the sum by less than `slack`, so a sum that close to a
// half is treated as a tie and rounds to even. An amount of 0.3 thus acts as exactly three tenths.
HL_FORMULA real blend_levels(real a, real b, const HL_WIDE* weights) {
  const int point = 24 * (int)sizeof(real);
  const HL_WIDE slack = (HL_WIDE)HL_HIGH / 2 + 1;
  const HL_WIDE sum = a * weights[0] + b * weights[1];
  const HL_WIDE is_odd = sum >> point & 1;
  const HL_WIDE below_half = ((HL_WIDE)1 << (point - 1)) - slack - 1;
  return (real)((sum + below_half + is_odd * (2 * slack + 1)) >> point);
}

// One pixel over another, with straight alpha. Where both are transparent, the bottom shows.
// Integer division is slow, so a float estimates each quotient, and integers settle its rounding.
HL_FORMULA void over_levels(const real* top, const real* bottom, real* out, int colours) {
  const HL_WIDE full = HL_HIGH;
  const HL_WIDE of_top = top[colours] * full;
  const HL_WIDE alpha = of_top + bottom[colours] * (full - top[colours]);
  const HL_WIDE total = choose(alpha == 0, (HL_WIDE)1, alpha);
  const float fraction = (float)(unsigned)of_top / (float)(unsigned)total;
  HL_UNROLL
  for (int k = 0; k < colours; ++k) {
    const HL_WIDE sum = top[k] * of_top + bottom[k] * (total - of_top);
    const HL_WIDE level = (int)((float)bottom[k] + (float)(top[k] - bottom[k]) * fraction);
    out[k] = (real)(level + (2 * sum + (level & 1) > (2 * level + 1) * total));
  }
  out[colours] = (real)((unsigned)(alpha + full / 2) / (unsigned)full);
}
