// Normalises rows, as formulas/rows.h has it. A team of threads surveys a row in passes, all but
// the first of them from the cache, and then writes it.

HL_FUNCTION void survey_row(const Operands* at, int pass, const real* facts, real* totals,
                            const HL_GLOBAL char* row, i64 length) {
  const DistanceJob* job = at->job;
  real figures[2] = {totals[0], totals[1]};
  int terms = 0;
  for (i64 first = (ITEM & (job->team - 1)) * kFour; first < length; first += job->team * kFour) {
    const int count = (int)smaller(length - first, kFour);
    const Four weights = fetch_weights(at, first, count);
    const Four values = widened(job->x_dtype, fetch_four(job->x_dtype, row, first, count));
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

HL_FUNCTION void write_row(const Operands* at, const real* facts, Offsets row, i64 length) {
  const DistanceJob* job = at->job;
  HL_GLOBAL real* to = (HL_GLOBAL real*)(at->out + row.of[1]);
  for (i64 first = (ITEM & (job->team - 1)) * kFour; first < length; first += job->team * kFour) {
    if (job->kind == kInverseSpread) {
      if (first == 0) *to = facts[kFactor];
      break;
    }
    const int count = (int)smaller(length - first, kFour);
    const Four weights = fetch_weights(at, first, count);
    Four values = widened(job->x_dtype, fetch_four(job->x_dtype, at->x + row.of[0], first, count));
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
  const i64 number = (at->group * THREADS + ITEM) >> (31 - leading_zeros((int)job->team));
  const i64 length = number < job->runs.walk.count ? job->runs.length : 0;
  const Offsets row = walk_to(&job->runs.walk, number);
  real facts[kFacts] = {0};
  HL_NO_UNROLL
  for (int pass = kFindsRange; pass < kPasses; pass = pass_after(pass, (int)job->kind)) {
    real totals[2] = {(real)survey_start(pass), (real)survey_start(pass)};
    survey_row(at, pass, facts, totals, at->x + row.of[0], length);
    HL_NO_UNROLL
    for (int distance = (int)job->team / 2; distance > 0; distance /= 2) {
      real theirs[2];
      exchange(theirs, totals, 2, distance, at->shared);
      merge_survey(pass, totals, theirs);
    }
    conclude(pass, (int)job->kind, totals, facts);
  }
  write_row(at, facts, row, length);
  HL_END_OF_GROUP
}
