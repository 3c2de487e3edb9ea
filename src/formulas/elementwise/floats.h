// The elementwise formulas on floats.

HL_FORMULA real add_floats(real a, real b) { return a + b; }
HL_FORMULA real subtract_floats(real a, real b) { return a - b; }
HL_FORMULA real multiply_floats(real a, real b) { return a * b; }
HL_FORMULA real divide_floats(real a, real b) { return a / b; }
HL_FORMULA real absdiff_floats(real a, real b) { return magnitude(a - b); }

// NaN on either side gives NaN.
HL_FORMULA real least_float(real a, real b) { return choose(isnan(a), a, choose(a < b, a, b)); }
HL_FORMULA real greatest_float(real a, real b) { return choose(isnan(a), a, choose(a > b, a, b)); }

HL_FORMULA real weighted_sum(real a, real b, const real* weights) {
  return a * weights[0] + (b * weights[1] + weights[2]);
}

// The rest are for images, whose values lie in [0, 1].
HL_FORMULA real clamped(real a) { return greatest_float((real)0, least_float((real)1, a)); }

HL_FORMULA real add_clamped(real a, real b) { return clamped(a + b); }

HL_FORMULA real blend_clamped(real a, real b, const real* weights) {
  return clamped(weighted_sum(a, b, weights));
}

// One pixel over another, with straight alpha. Where both are transparent, the bottom shows.
HL_FORMULA void over_floats(const real* top, const real* bottom, real* out, int colours) {
  const real cover = clamped(top[colours]);
  const real alpha = cover + clamped(bottom[colours]) * (1 - cover);
  const real fraction = cover / choose(alpha == 0, (real)1, alpha);
  HL_UNROLL
  for (int k = 0; k < colours; ++k)
    out[k] = clamped(top[k] * fraction + bottom[k] * (1 - fraction));
  out[colours] = clamped(alpha);
}
