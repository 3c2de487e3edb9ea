// Normalises rows (see formulas/distance/row_transforms.h). A subgroup of threads reduces a row in
// several passes and then writes it. Every pass but the first reads the row from the cache.
//
// A very long row is split among `across` groups. Each pass, and the writing, is then a launch of
// its own. Groups leave their partial results in scratch memory, and every group of a later launch
// merges them again.
#include "backends/gpu/distance/kernels/operands.h"

// The values that a thread takes from its row: four at `first`, four at first + stride, ...
typedef struct Fragment {
  i64 first;
  i64 stride;
  i64 end;
} Fragment;

HL_FUNCTION void reduce_row(const Operands* at, int pass, const real* stats, real* totals,
                            const HL_GLOBAL char* row, Fragment fragment) {
  const DistanceJob* job = at->job;
  real partials[2] = {totals[0], totals[1]};
  int terms = 0;
  for (i64 first = fragment.first; first < fragment.end; first += fragment.stride) {
    const int count = (int)smaller(fragment.end - first, kFour);
    const Four weights = fetch_weights(at, first, count);
    const Four values = read_four(job, job->x_dtype, row, first, count);
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) {
      reduce_value(pass, (int)job->kind, stats, partials, LANE(values, k), LANE(weights, k));
    }
    terms = (terms + kFour) % kPlainTerms;
    if (terms == 0) merge_partials(pass, totals, partials);
  }
  merge_partials(pass, totals, partials);
}

HL_FUNCTION void store_with_logs(Four fractions, HL_GLOBAL real* to, int count) {
  HL_UNROLL
  for (int k = 0; k < kFour; k += LANES / 2) {
    Pack pack;
    HL_UNROLL
    for (int lane = 0; lane < LANES; lane += 2) {
      pack.lane[lane] = LANE(fractions, k + lane / 2);
      pack.lane[lane + 1] = log_of_fraction(pack.lane[lane]);
    }
    store_pack(pack, to + 2 * k, 2 * (count - k));
  }
}

HL_FUNCTION void write_row(const Operands* at, const real* stats, Offsets row, Fragment fragment) {
  const DistanceJob* job = at->job;
  HL_GLOBAL real* to = (HL_GLOBAL real*)(at->out + row.of[1]);
  for (i64 first = fragment.first; first < fragment.end; first += fragment.stride) {
    if (job->kind == kInverseSpread) {
      if (first == 0) *to = stats[kFactor];
      break;
    }
    const int count = (int)smaller(fragment.end - first, kFour);
    const Four weights = fetch_weights(at, first, count);
    Four values = read_four(job, job->x_dtype, at->x + row.of[0], first, count);
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) {
      const real root = job->has_weights ? square_root(LANE(weights, k)) : (real)1;
      LANE(values, k) = normalised((int)job->kind, stats, LANE(values, k), root);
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
  const i64 subgroup = own_subgroup(at);
  const i64 number = quotient(subgroup, job->across);
  const i64 part = subgroup - number * job->across;
  const Offsets row = offsets_at(&job->runs.loop, number);
  const Fragment fragment = {(part * job->subgroup + own_member(at)) * kFour,
                             job->across * job->subgroup * kFour,
                             number < job->runs.loop.count ? job->runs.length : 0};
  const bool is_shared = job->across > 1;
  real stats[kRowStats] = {0};
  int pass = kFindsRange;
  HL_NO_UNROLL
  do {
    const i64 kept = (number * kPasses + pass) * job->across * 2;
    real totals[2] = {(real)reduce_identity(pass), (real)reduce_identity(pass)};
    if (!is_shared || pass == job->first) {
      reduce_row(at, pass, stats, totals, at->x + row.of[0], fragment);
    } else if (ITEM < job->across) {
      totals[0] = at->spare[kept + 2 * ITEM];
      totals[1] = at->spare[kept + 2 * ITEM + 1];
    }
    HL_NO_UNROLL
    for (int distance = (int)job->subgroup / 2; distance > 0; distance /= 2) {
      real theirs[2];
      exchange(theirs, totals, 2, distance, at->shared);
      merge_partials(pass, totals, theirs);
    }
    if (pass == job->first && ITEM == 0) {
      at->spare[kept + 2 * part] = totals[0];
      at->spare[kept + 2 * part + 1] = totals[1];
    }
    finish_pass(pass, (int)job->kind, totals, stats);
    pass = pass_after(pass, (int)job->kind);
  } while (pass < kPasses && pass <= job->first);
  if (job->first == kPasses) write_row(at, stats, row, fragment);
  HL_END_OF_GROUP
}
