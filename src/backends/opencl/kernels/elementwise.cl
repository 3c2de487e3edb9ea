// Elementwise formulas. A work-item makes one pack of `real`, which saturates memory.

HL_FUNCTION Pack load_operand(const global char* from, int dtype, i64 step, i64 count) {
  if (dtype == REAL_DTYPE && step != 0) return load_pack(REALS(from), count);
  Pack pack;
  if (step == 0) {
    const real value = load_real(dtype, from);
    HL_UNROLL
    for (int k = 0; k < LANES; ++k) pack.lane[k] = value;
  } else {
    HL_UNROLL
    for (int k = 0; k < LANES; ++k)
      pack.lane[k] = k < count ? load_real(dtype, from + k * step) : 0;
  }
  return pack;
}

HL_FUNCTION void store_result(Pack pack, global char* to, int dtype, i64 step, i64 count) {
#if IS_FLOAT
  if (dtype != REAL_DTYPE) {
    HL_UNROLL
    for (int k = 0; k < LANES; ++k) {
      if (k < count) store_real(pack.lane[k], dtype, to + k * step);
    }
    return;
  }
#endif
  store_pack(pack, REALS(to), count);
}

HL_FUNCTION Pack apply(Pack a, Pack b, const HL_WIDE* weights, int alpha_period, int alpha_rule) {
  Pack out;
#if TAKES_PIXELS
  if (alpha_period == 2) {
    HL_UNROLL
    for (int k = 0; k < LANES; k += 2) FORMULA(a.lane + k, b.lane + k, out.lane + k, 1);
  } else {
    HL_UNROLL
    for (int k = 0; k < LANES; k += 4) FORMULA(a.lane + k, b.lane + k, out.lane + k, 3);
  }
#elif IS_WEIGHTED
  HL_UNROLL
  for (int k = 0; k < LANES; ++k) out.lane[k] = FORMULA(a.lane[k], b.lane[k], weights);
#else
  HL_UNROLL
  for (int k = 0; k < LANES; ++k) out.lane[k] = FORMULA(a.lane[k], b.lane[k]);
  if (alpha_period == 0) return out;
  HL_UNROLL
  for (int k = 0; k < LANES; ++k) {
    if (is_alpha_lane(alpha_period, k))
      out.lane[k] = alpha_rule == HL_ALPHA_OPAQUE ? HL_HIGH : a.lane[k];
  }
#endif
  return out;
}

kernel void elementwise(i64 first_group, ARRAY(a), ARRAY(b), ARRAY(out), Runs runs,
                        i64 packs_per_run, int4 dtypes, HL_WIDE weight_of_a, HL_WIDE weight_of_b,
                        HL_WIDE offset, int alpha_period, int alpha_rule) {
#ifdef DTYPES
  dtypes = (int4)(DTYPES);
#endif
  const i64 index = THREAD_NUMBER(first_group);
  const i64 run = runs.walk.count > 1 ? quotient(index, packs_per_run) : 0;
  const i64 first = (index - run * packs_per_run) * LANES;
  const i64 count = runs.length - first;
  if (run >= runs.walk.count || count <= 0) return;

  const Offsets at = walk_to(&runs.walk, run);
  const global char* from_a = START(a) + at.of[0] + first * runs.step[0];
  const global char* from_b = START(b) + at.of[1] + first * runs.step[1];
  Pack a, b;
  // One test for the usual case, so that both loads are in flight together.
  if (count >= LANES && dtypes.x == REAL_DTYPE && dtypes.y == REAL_DTYPE && runs.step[0] != 0 &&
      runs.step[1] != 0 && is_pack_aligned(from_a) && is_pack_aligned(from_b)) {
    a = load_aligned(REALS(from_a));
    b = load_aligned(REALS(from_b));
  } else {
    a = load_operand(from_a, dtypes.x, runs.step[0], count);
    b = load_operand(from_b, dtypes.y, runs.step[1], count);
  }
  const HL_WIDE weights[] = {weight_of_a, weight_of_b, offset};
  store_result(apply(a, b, weights, alpha_period, alpha_rule),
               START(out) + at.of[2] + first * runs.step[2], dtypes.z, runs.step[2], count);
}
