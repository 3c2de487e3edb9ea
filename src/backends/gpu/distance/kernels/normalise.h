// Normalises rows, as formulas/distance/row_transforms.h has it. A team of threads surveys a row in
// passes, all but the first of them from the cache, and then writes it.
//
// A very long row is shared by `across` groups, and each pass is a launch, as is the writing.
// Groups leave their figures in scratch memory, and all of them merge those of the earlier passes
// again.
#include "backends/gpu/distance/kernels/operands.h"

// The values that a thread takes from its row: four at `first`, four at first + stride, ...
typedef struct Turns {
  i64 first;
  i64 stride;
  i64 end;
} Turns;

HL_FUNCTION void survey_row(const Operands* at, int pass, const real* facts, real* totals,
                            const HL_GLOBAL char* row, Turns iterations) {
  const DistanceJob* job = at->job;
  real figures[2] = {totals[0], totals[1]};
  int terms = 0;
  for (i64 first = iterations.first; first < iterations.end; first += iterations.stride) {
    const int count = (int)smaller(iterations.end - first, kFour);
    const Four weights = fetch_weights(at, first, count);
    const Four values = read_four(job, job->x_dtype, row, first, count);
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) {
      survey(pass, (int)job->kind, facts, figures, LANE(values, k), LANE(weights, k));
    }
    terms = (terms + kFour) % kPlainTerms;
    if (terms == 0) merge_survey(pass, totals, figures);
  }
  merge_survey(pass, totals, figures);
}

HL_FUNCTION void store_with_logs(Four shares, HL_GLOBAL real* to, int count) {
  HL_UNROLL
  for (int k = 0; k < kFour; k += LANES / 2) {
    Pack pack;
    HL_UNROLL
    for (int lane = 0; lane < LANES; lane += 2) {
      pack.lane[lane] = LANE(shares, k + lane / 2);
      pack.lane[lane + 1] = log_of_share(pack.lane[lane]);
    }
    store_pack(pack, to + 2 * k, 2 * (count - k));
  }
}

HL_FUNCTION void write_row(const Operands* at, const real* facts, Offsets row, Turns iterations) {
  const DistanceJob* job = at->job;
  HL_GLOBAL real* to = (HL_GLOBAL real*)(at->out + row.of[1]);
  for (i64 first = iterations.first; first < iterations.end; first += iterations.stride) {
    if (job->kind == kInverseSpread) {
      if (first == 0) *to = facts[kFactor];
      break;
    }
    const int count = (int)smaller(iterations.end - first, kFour);
    const Four weights = fetch_weights(at, first, count);
    Four values = read_four(job, job->x_dtype, at->x + row.of[0], first, count);
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) {
      const real root = job->has_weights ? square_root(LANE(weights, k)) : (real)1;
      LANE(values, k) = normalised((int)job->kind, facts, LANE(values, k), root);
    }
    if (job->kind == kUnitSum) {
      store_with_logs(values, to + 2 * first, count);
      continue;
    }
    HL_UNROLL
    for (int k = 0; k < kFour; k += LANES)
      store_pack(values.packs[k / LANES], to + first + k, count - k);
  }
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 subgroup = (at->group * THREADS + ITEM) >> (31 - leading_zeros((int)job->subgroup));
  const i64 number = quotient(subgroup, job->across);
  const i64 part = subgroup - number * job->across;
  const Offsets row = offsets_at(&job->runs.loop, number);
  const Turns iterations = {(part * job->subgroup + (ITEM & (job->subgroup - 1))) * kFour,
                            job->across * job->subgroup * kFour,
                            number < job->runs.loop.count ? job->runs.length : 0};
  const bool is_shared = job->across > 1;
  real facts[kFacts] = {0};
  int pass = kFindsRange;
  HL_NO_UNROLL
  do {
    const i64 kept = (number * kPasses + pass) * job->across * 2;
    real totals[2] = {(real)survey_start(pass), (real)survey_start(pass)};
    if (!is_shared || pass == job->first) {
      survey_row(at, pass, facts, totals, at->x + row.of[0], iterations);
    } else if (ITEM < job->across) {
      totals[0] = at->spare[kept + 2 * ITEM];
      totals[1] = at->spare[kept + 2 * ITEM + 1];
    }
    HL_NO_UNROLL
    for (int distance = (int)job->subgroup / 2; distance > 0; distance /= 2) {
      real theirs[2];
      exchange(theirs, totals, 2, distance, at->shared);
      merge_survey(pass, totals, theirs);
    }
    if (pass == job->first && ITEM == 0) {
      at->spare[kept + 2 * part] = totals[0];
      at->spare[kept + 2 * part + 1] = totals[1];
    }
    conclude(pass, (int)job->kind, totals, facts);
    pass = pass_after(pass, (int)job->kind);
  } while (pass < kPasses && pass <= job->first);
  if (job->first == kPasses) write_row(at, facts, row, iterations);
  HL_END_OF_GROUP
}
