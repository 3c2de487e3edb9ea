// NVIDIA's reciprocal, for CUDA and for its OpenCL, where native_recip has no float64 form.

// One instruction; without .ftz the compiler adds scaling for subnormals. It is good to 1 ulp in
// float32, and to 20 bits in float64.
HL_FORMULA real rough_reciprocal(real a) {
  float single;
  double wide;
  if (sizeof(real) == 4) {
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(single) : "f"((float)a));
    return single;
  }
  asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(wide) : "d"((double)a));
  return (real)wide;
}

// In float64 a cubic step triples the bits.
HL_FORMULA real reciprocal(real a) {
  const real rough = rough_reciprocal(a);
  const real error = fma(-a, rough, (real)1);
  return sizeof(real) == 4 ? rough : fma(fma(error, error, error), rough, rough);
}
