// The slopes of the distances, over a back end's value type. It needs HL_INLINE, the vocabulary of
// metrics.inc, reciprocal(a), and flip_by(a, b), which is a with its sign changed if b's is set.
// There is no include guard: the CPU back end includes this once for each instruction set.

// sum + a * sign(side) * term, where the sign of 0 is 0.
template <class real>
HL_INLINE real add_signed(real sum, real a, real side, real term) {
  return choose(side == real(0), sum, multiply_add(flip_by(a, side), term, sum));
}

// Adds to `sum` the slope along one feature x, against y. a and b are the pair's factors, from
// backends/plans/gradient_pairs.hpp: for most, the upstream gradient and the distance D.
template <Slope kSlope, class real>
HL_INLINE real add_slope(real sum, real x, real y, real a, real b, real power) {
  const real zero(0);
  const real one(1);
  const real gap = x - y;
  if constexpr (kSlope == Slope::gaps) {  // sign(x - y)
    return add_signed(sum, a, gap, one);
  } else if constexpr (kSlope == Slope::squares) {  // 2 (x - y), or (x - y) / D
    return multiply_add(a, gap * b, sum);
  } else if constexpr (kSlope == Slope::powers) {  // sign(x - y) (|x - y| / D)^(p - 1)
    const real log = log_two(divide(magnitude(gap), b));
    return add_signed(sum, a, gap, exp_two(choose(log > zero, zero, log) * (power - one)));
  } else if constexpr (kSlope == Slope::largest) {  // the same for an infinite p
    return add_signed(sum, a, gap, choose(magnitude(gap) == b, one, zero));
  } else if constexpr (kSlope == Slope::products) {  // (1 - D) x - y / |y|, for x of length 1
    return multiply_add(b, x, multiply_add(zero - a, y, sum));
  } else if constexpr (kSlope == Slope::contrast) {  // (sign(x - y) - D sign(x + y)) / sum |x + y|
    return add_signed(add_signed(sum, a, gap, one), b, x + y, real(-1));
  } else {
    // sign(x - y) (|y| + sign(x) y) / (|x| + |y|)^2, which unlike the quotient rule does not
    // cancel. Halves keep the sum finite, and the floor on |y| turns 0 / 0 into 0.
    const real half(0.5);
    const real floor = by_precision<real>(0x1p-126, 0x1p-1020);
    const real sign = choose(x == zero, zero, flip_by(one, x));
    const real other = y * half;
    const real size = choose(magnitude(other) < floor, floor, magnitude(other));
    const real inverse = reciprocal(multiply_add(magnitude(x), half, size));
    return add_signed(sum, a, gap, multiply_add(sign, other, magnitude(other)) * inverse * inverse);
  }
}
