// The pieces of a fast Fourier transform that fit in registers. Complex numbers are two arrays.
// Calling these with `re` and `im` swapped gives the inverse, without its scaling.
//
// Every loop has constant bounds and unrolls, so the indices and the tests on them fold away.

enum { kLargestRadix = 32, kRadixLevels = 5 };

// Sets `cosine` to that of `step` 32nds of a turn.
HL_FORMULA void cosine_of_step(int step, real* cosine) {
  const int half_turn = step > 16 ? 32 - step : step;
  const int k = half_turn > 8 ? 16 - half_turn : half_turn;
#define HL_ROOT(value) HL_BY_PRECISION(value, value)
  const real size = k == 0   ? HL_ROOT(1.0)
                    : k == 1 ? HL_ROOT(0.98078528040323044913)
                    : k == 2 ? HL_ROOT(0.92387953251128675613)
                    : k == 3 ? HL_ROOT(0.83146961230254523708)
                    : k == 4 ? HL_ROOT(0.70710678118654752440)
                    : k == 5 ? HL_ROOT(0.55557023301960222474)
                    : k == 6 ? HL_ROOT(0.38268343236508977173)
                    : k == 7 ? HL_ROOT(0.19509032201612826785)
                             : HL_ROOT(0.0);
#undef HL_ROOT
  *cosine = half_turn > 8 ? (real)0 - size : size;
}

HL_FORMULA void multiply_complex(real* re, real* im, real by_re, real by_im) {
  const real product_re = multiply_subtract(*re, by_re, *im * by_im);
  *im = multiply_add(*re, by_im, *im * by_re);
  *re = product_re;
}

// (a, b) becomes (a + w b, a - w b), where w is `step` 32nds of a turn clockwise.
HL_FORMULA void butterfly(real* re, real* im, int a, int b, int step) {
  const real a_re = re[a], a_im = im[a], b_re = re[b], b_im = im[b];
  if (step == 0) {
    re[a] = a_re + b_re;
    im[a] = a_im + b_im;
    re[b] = a_re - b_re;
    im[b] = a_im - b_im;
  } else if (step == 8) {
    re[a] = a_re + b_im;
    im[a] = a_im - b_re;
    re[b] = a_re - b_im;
    im[b] = a_im + b_re;
  } else {
    real cosine, sine, minus_sine;
    cosine_of_step(step, &cosine);
    cosine_of_step(step > 8 ? step - 8 : 8 - step, &sine);
    cosine_of_step(step + 8, &minus_sine);
    re[a] = multiply_add(cosine, b_re, multiply_add(sine, b_im, a_re));
    im[a] = multiply_add(cosine, b_im, multiply_add(minus_sine, b_re, a_im));
    re[b] = multiply_subtract((real)2, a_re, re[a]);
    im[b] = multiply_subtract((real)2, a_im, im[a]);
  }
}

// The discrete Fourier transform of `count` points, a power of two, in place and in natural order.
HL_FORMULA void small_transform(real* re, real* im, int count) {
  real x[kLargestRadix], y[kLargestRadix];
  HL_UNROLL
  for (int k = 0; k < kLargestRadix; ++k) {
    const int reversed = (k & 1) << 4 | (k & 2) << 2 | (k & 4) | (k & 8) >> 2 | (k & 16) >> 4;
    if (k < count) {
      x[k] = re[reversed * count / kLargestRadix];
      y[k] = im[reversed * count / kLargestRadix];
    }
  }
  HL_UNROLL
  for (int level = 0; level < kRadixLevels; ++level) {
    const int span = 1 << level;
    HL_UNROLL
    for (int pair = 0; pair < kLargestRadix / 2; ++pair) {
      const int a = pair / span * 2 * span + pair % span;
      if (a + span < count) butterfly(x, y, a, a + span, pair % span * 16 / span);
    }
  }
  HL_UNROLL
  for (int k = 0; k < kLargestRadix; ++k) {
    if (k < count) {
      re[k] = x[k];
      im[k] = y[k];
    }
  }
}
