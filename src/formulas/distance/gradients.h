// The gradients of the distances, which metric_list.hpp names. They need the vocabulary of
// metrics.inc, reciprocal(a), and flip_by(a, b), which is a with its sign changed if b's is set.

// sum + a * sign(side) * term, where the sign of 0 is 0.
HL_FORMULA real add_signed(real sum, real a, real side, real term) {
  return choose(side == (real)0, sum, multiply_add(flip_by(a, side), term, sum));
}

// Adds to `sum` the derivative along one feature x, against y. a and b are the pair's factors, from
// gradient_pairs.h: for most metrics, the upstream gradient and the distance D.
HL_FORMULA real add_gradient(int gradient, real sum, real x, real y, real a, real b, real power) {
  const real zero = (real)0;
  const real one = (real)1;
  const real gap = x - y;
  switch (gradient) {
    case gradient_cityblock:  // sign(x - y)
      return add_signed(sum, a, gap, one);
    case gradient_euclidean:  // (x - y) / D, or for its square 2 (x - y)
      return multiply_add(a, gap * b, sum);
    case gradient_minkowski: {  // sign(x - y) (|x - y| / D)^(p - 1)
      const real level = log_two(divide(magnitude(gap), b));
      return add_signed(sum, a, gap, exp_two(choose(level > zero, zero, level) * (power - one)));
    }
    case gradient_chebyshev:  // the same for an infinite p
      return add_signed(sum, a, gap, choose(magnitude(gap) == b, one, zero));
    case gradient_cosine:  // (1 - D) x - y / |y|, for x of length 1; for an inner product, -y
      return multiply_add(b, x, multiply_add(zero - a, y, sum));
    case gradient_braycurtis:  // (sign(x - y) - D sign(x + y)) / sum |x + y|
      return add_signed(add_signed(sum, a, gap, one), b, x + y, (real)-1);
    default: {
      // Canberra: sign(x - y) (|y| + sign(x) y) / (|x| + |y|)^2, which unlike the quotient rule
      // does not cancel. Halving keeps the sum finite, and the floor on |y| turns 0 / 0 into 0.
      const real least = HL_BY_PRECISION(0x1p-126, 0x1p-1020);
      const real side = choose(x == zero, zero, flip_by(one, x));
      const real other = y * (real)0.5F;
      const real size = choose(magnitude(other) < least, least, magnitude(other));
      const real inverse = reciprocal(multiply_add(magnitude(x), (real)0.5F, size));
      const real term = multiply_add(side, other, magnitude(other)) * inverse * inverse;
      return add_signed(sum, a, gap, term);
    }
  }
}
