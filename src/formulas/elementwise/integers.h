// The elementwise formulas on integers. Those that wrap go through u64, whose overflow is defined;
// compilers narrow that again. The other casts undo C's promotion of small integers.

HL_FORMULA real least(real a, real b) { return choose(a < b, a, b); }
HL_FORMULA real greatest(real a, real b) { return choose(a > b, a, b); }

HL_FORMULA real add_wrapped(real a, real b) { return (real)((u64)a + (u64)b); }
HL_FORMULA real subtract_wrapped(real a, real b) { return (real)((u64)a - (u64)b); }
HL_FORMULA real multiply_wrapped(real a, real b) { return (real)((u64)a * (u64)b); }
HL_FORMULA real absdiff_wrapped(real a, real b) {
  return subtract_wrapped(greatest(a, b), least(a, b));
}

// These two first clamp b to the range in which the result cannot overflow.
HL_FORMULA real add_saturated(real a, real b) {
  const real lowest = (real)(HL_LOW - least(a, (real)0));
  const real highest = (real)(HL_HIGH - greatest(a, (real)0));
  return (real)(a + least(greatest(b, lowest), highest));
}
HL_FORMULA real subtract_saturated(real a, real b) {
  if (HL_LOW == 0) return (real)(a - least(a, b));
  const real lowest = (real)(greatest(a, (real)-1) - HL_HIGH);
  const real highest = (real)(least(a, (real)-1) - HL_LOW);
  return (real)(a - least(greatest(b, lowest), highest));
}

HL_FORMULA real multiply_saturated(real a, real b) { return saturated_product(a, b); }

// A difference that is too large has wrapped below zero.
HL_FORMULA real absdiff_saturated(real a, real b) {
  const real wrapped = absdiff_wrapped(a, b);
  return choose(greatest(wrapped, (real)0) == wrapped, wrapped, HL_HIGH);
}
