// Elementwise formulas. A work-item makes PACKS packs of `real`, evenly spread over a run. That
// shares the cost of finding its place, and keeps enough bytes in flight for narrow operands.
#include "formulas/elementwise/alpha.h"
#include "backends/gpu/opencl/elementwise/packs.cl"

// The formulas that vectorise well on a CPU take a GPU twice as many instructions as these.
#define add_saturated add_sat
#define subtract_saturated sub_sat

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
  if (!HAS_ALPHA_RULE || alpha_period == 0) return out;
  HL_UNROLL
  for (int k = 0; k < LANES; ++k) {
    if (is_alpha_lane(alpha_period, k))
      out.lane[k] = alpha_rule == HL_ALPHA_OPAQUE ? HL_HIGH : a.lane[k];
  }
#endif
  return out;
}

kernel void elementwise(i64 first_group, ARRAY(a), ARRAY(b), ARRAY(out), Runs runs,
                        i64 items_per_run, int4 dtypes, HL_WIDE weight_of_a, HL_WIDE weight_of_b,
                        HL_WIDE offset, int alpha_period, int alpha_rule) {
#ifdef DTYPES
  dtypes = (int4)(DTYPES);
#endif
  const i64 index = THREAD_NUMBER(first_group);
  const i64 run = runs.loop.count > 1 ? quotient(index, items_per_run) : 0;
  const i64 first = (index - run * items_per_run) * LANES;
  const i64 count = runs.length - first;
  if (index >= runs.loop.count * items_per_run || count <= 0) return;

  const Offsets at = offsets_at(&runs.loop, run);
  const i64* step = runs.step;
  const global char* a = START(a) + at.of[0] + first * step[0];
  const global char* b = START(b) + at.of[1] + first * step[1];
  global char* out = START(out) + at.of[2] + first * step[2];
  const HL_WIDE weights[] = {weight_of_a, weight_of_b, offset};
  const i64 gap = items_per_run * LANES;
  // One test for the usual case, so that all its loads are in flight together.
  if (count >= (PACKS - 1) * gap + LANES && step[0] != 0 && step[1] != 0 &&
      is_vector_aligned(a, step[0]) && is_vector_aligned(b, step[1]) &&
      is_vector_aligned(out, step[2])) {
    Pack of_a[PACKS], of_b[PACKS];
    HL_UNROLL
    for (int k = 0; k < PACKS; ++k) {
      of_a[k] = load_vector(a + k * gap * step[0], dtypes.x, step[0]);
      of_b[k] = load_vector(b + k * gap * step[1], dtypes.y, step[1]);
    }
    HL_UNROLL
    for (int k = 0; k < PACKS; ++k) {
      store_vector(apply(of_a[k], of_b[k], weights, alpha_period, alpha_rule),
                   out + k * gap * step[2], dtypes.z, step[2]);
    }
    return;
  }
  HL_NO_UNROLL
  for (i64 done = 0; done < count; done += gap) {
    const Pack of_a = load_operand(a + done * step[0], dtypes.x, step[0], count - done);
    const Pack of_b = load_operand(b + done * step[1], dtypes.y, step[1], count - done);
    store_result(apply(of_a, of_b, weights, alpha_period, alpha_rule), out + done * step[2],
                 dtypes.z, step[2], count - done);
  }
}
