// One distance for each pair of rows, limited by memory bandwidth. A subgroup reads one segment of
// a row, four values per thread at a time, and merges its threads' sums. A row of several segments
// leaves their sums in scratch memory, and a whole group merges them in a second launch.
// After a screen, the rows of y are each query's finalists, which `indices` lists.
#include "backends/gpu/distance/kernels/terms.h"

HL_FUNCTION void sum_segment(const Operands* at, real* sums, Offsets rows, i64 first, int member) {
  const DistanceJob* job = at->job;
  const int count = (int)smaller(kSegment, job->runs.length - first);
  const int stride = (int)job->subgroup * kFour;
  const HL_GLOBAL real* x = (const HL_GLOBAL real*)(at->x + rows.of[0]) + first;
  const HL_GLOBAL real* y = (const HL_GLOBAL real*)(at->y + rows.of[1]) + first;
  int index = member * kFour;
  if (!HL_COMPACT && !job->has_weights && !is_converted(job->x_dtype) &&
      !is_converted(job->y_dtype) && is_pack_aligned(x) && is_pack_aligned(y)) {
    // Compilers do not move loads above a formula's branches, so four are issued before it.
    const Four ones = fetch_weights(at, 0, kFour);
    HL_NO_UNROLL
    for (; index + stride + kFour <= count; index += 2 * stride) {
      const Four fours[] = {aligned_four(x + index), aligned_four(y + index),
                            aligned_four(x + index + stride), aligned_four(y + index + stride)};
      add_fours(sums, fours[0], fours[1], ones, at->parameter);
      add_fours(sums, fours[2], fours[3], ones, at->parameter);
    }
  }
  HL_NO_UNROLL
  for (; index < count; index += stride) {
    const Four xs = fetch_four(job->x_dtype, at->x + rows.of[0], first + index, count - index);
    const Four ys = fetch_four(job->y_dtype, at->y + rows.of[1], first + index, count - index);
    const Four weights = fetch_weights(at, first + index, count - index);
    add_fours(sums, widened(job, job->x_dtype, xs), widened(job, job->y_dtype, ys), weights,
              at->parameter);
  }
}

HL_FUNCTION void gather_segments(const Operands* at, real* totals, i64 row) {
  real lost[SUMS] = {0};
  for (i64 segment = ITEM; segment < at->job->across; segment += THREADS) {
    real sums[SUMS];
    HL_UNROLL
    for (int s = 0; s < SUMS; ++s)
      sums[s] = at->spare[(row * at->job->across + segment) * SUMS + s];
    FORMULA_MERGE(lost, sums, SUMS, at->parameter);
    FORMULA_MERGE(totals, lost, SUMS, at->parameter);
  }
}

// The cosine's second pass, over `length` features. Every thread of the subgroup must hold the
// row's `sums`, and the whole group must call this.
HL_FUNCTION real sum_chord(const Operands* at, const real* sums, Offsets rows, i64 length,
                           int member) {
  const DistanceJob* job = at->job;
  real scales[kChordScales];
  find_chord_scales(sums, scales);
  real total = 0;
  real sum = 0;
  HL_NO_UNROLL
  for (i64 first = member * kFour; first < length; first += job->subgroup * kFour) {
    const int count = (int)smaller(length - first, kFour);
    const Four xs = read_four(job, job->x_dtype, at->x + rows.of[0], first, count);
    const Four ys = read_four(job, job->y_dtype, at->y + rows.of[1], first, count);
    const Four weights = fetch_weights(at, first, count);
    HL_UNROLL
    for (int k = 0; k < kFour; ++k)
      sum = add_chord_term(sum, LANE(xs, k), LANE(ys, k), LANE(weights, k), scales);
    add_compensated(&total, &sum);
  }
  HL_NO_UNROLL
  for (int distance = (int)job->subgroup / 2; distance > 0; distance /= 2) {
    exchange(&sum, &total, 1, distance, at->shared);
    total += sum;
  }
  return total;
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const int size = (int)job->subgroup;
  const i64 subgroup = own_subgroup(at);
  const int member = own_member(at);
  if (is_idle(at, 0)) return;
  const bool is_partial = job->across > 1 && job->kind == kSumsSegments;
  const i64 row = is_partial ? quotient(subgroup, job->across) : subgroup;
  bool is_busy = row < job->runs.loop.count;
  Offsets rows = offsets_at(&job->runs.loop, row);
  if (is_busy && at->queries != 0) {
    const i64 query = quotient(row, job->capacity);
    is_busy = row - query * job->capacity < at->queries[query].finalists;
    if (is_busy) rows.of[1] = ((const HL_GLOBAL int*)at->indices)[row] * job->shape.y_step;
  }

  real sums[SUMS] = {0};
  if (job->kind == kMergesSegments) {
    gather_segments(at, sums, row);
  } else if (is_busy) {
    sum_segment(at, sums, rows, (subgroup - row * job->across) * kSegment, member);
  }
  HL_NO_UNROLL
  for (int distance = size / 2; distance > 0; distance /= 2) {
    real theirs[SUMS];
    exchange(theirs, sums, SUMS, distance, at->shared);
    FORMULA_MERGE(sums, theirs, SUMS, at->parameter);
  }

  real value = FORMULA_FINISH(sums, (int)job->metric, at->parameter);
  if (CANCELS) {
    const bool is_near = is_busy && !is_partial && cancellation(value) > 0;
    const real chord = sum_chord(at, sums, rows, is_near ? job->runs.length : 0, member);
    value = is_near ? chord : value;
  }

  if (is_busy && member == 0) {
    if (is_partial) {
      HL_UNROLL
      for (int s = 0; s < SUMS; ++s) at->spare[subgroup * SUMS + s] = sums[s];
    } else {
      const HL_GLOBAL real* x = (const HL_GLOBAL real*)(at->x + rows.of[0]);
      const HL_GLOBAL real* y = (const HL_GLOBAL real*)(at->y + rows.of[1]);
      if (HAS_LIMITS && value < x[limit_place(job->runs.length)])
        value = whiten_difference(at->weights, x, y, job->runs.length);
      if (WIDTH == (int)kProjectedWidth && needs_difference(value, x, y, job->runs.length))
        value = project_difference(at->weights, x, y, job->runs.length / kProjectedWidth);
      store_distance(stores_float32(job), at->out + rows.of[2], 0,
                     distance_from(value, IS_SQUARED, (int)job->metric));
    }
  }
  HL_END_OF_GROUP
}
