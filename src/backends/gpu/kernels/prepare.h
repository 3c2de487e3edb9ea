// Prepares weights that are on the device, as api/weights.cpp does those on the host. `image` is
// the dense weights. Each group needs their totals: it surveys a small filter itself, and for a
// large one an earlier launch, of stage kSurvey, leaves each of its groups' totals in `buffer`.

HL_FUNCTION void survey(const Work* work, i64 first, i64 step, real* totals) {
  const FilterShape* shape = &work->job->shape;
  for (i64 tap = first; tap < shape->filter_rows * shape->filter_columns; tap += step) {
    const real weight = ((const HL_GLOBAL real*)work->image)[tap];
    totals[0] += magnitude(weight);
    totals[1] += weight == 0 ? 1 : 0;
    totals[2] += weight < 0 ? 1 : 0;
  }
}

HL_FUNCTION void total_of_group(real* totals, HL_LOCAL real* shared) {
  for (int k = 0; k < kSurveyed; ++k) shared[k * THREADS + ITEM] = totals[k];
  for (int span = THREADS / 2; span > 0; span /= 2) {
    sync_group();
    for (int k = 0; k < kSurveyed && ITEM < span; ++k) {
      shared[k * THREADS + ITEM] += shared[k * THREADS + ITEM + span];
    }
  }
  sync_group();
  for (int k = 0; k < kSurveyed; ++k) totals[k] = shared[k * THREADS];
}

HL_FUNCTION void write_scaled(const Work* work, const real* totals, i64 first, i64 step) {
  const i64 rows = work->job->shape.filter_rows;
  const i64 columns = work->job->shape.filter_columns;
  const int exponent = restoring_exponent(totals[0]);
  if (first == 0) {
    work->weights[kRestore] = ldexp((real)1, exponent);
    work->weights[kHasZeros] = totals[1];
    work->weights[kHasNegatives] = totals[2];
    work->weights[kIsNotFinite] = isfinite(totals[0]) ? 0 : 1;
  }
  const i64 pitch = weights_pitch(columns);
  for (i64 cell = first; cell < padded_taps(rows * pitch) + kReadAhead; cell += step) {
    const i64 i = quotient(cell, pitch);
    const i64 j = cell - i * pitch;
    const bool is_tap = i < rows && j < columns;
    work->weights[kFirstTap + cell] =
        is_tap ? ldexp(((const HL_GLOBAL real*)work->image)[i * columns + j], -exponent) : 0;
  }
}

HL_FUNCTION void run(const Work* work) {
  const FilterJob* job = work->job;
  HL_GLOBAL real* surveys = (HL_GLOBAL real*)work->buffer;
  const i64 first = work->group * THREADS + ITEM;
  real totals[kSurveyed] = {0, 0, 0};
  if (job->stage == kSurvey || job->groups == 1) {
    survey(work, first, job->groups * THREADS, totals);
  } else if (ITEM < job->groups) {
    for (int k = 0; k < kSurveyed; ++k) totals[k] = surveys[ITEM * kSurveyed + k];
  }
  total_of_group(totals, work->shared);
  if (job->stage != kSurvey) {
    write_scaled(work, totals, first, job->groups * THREADS);
  } else if (ITEM == 0) {
    for (int k = 0; k < kSurveyed; ++k) surveys[work->group * kSurveyed + k] = totals[k];
  }
}
