// The exact distances of pairs that fail cdist.h's check. The pair's thread reads both rows from
// global memory by itself. A few such pairs therefore delay no other warp until the tile ends, and
// a pair's distance never depends on the other pairs of its tile.

// The including kernel defines REPAIRED_ROWS, the rows of x that share the loads of one row of y.

HL_FUNCTION void add_exact_terms(real* sums, Four x, Four y, Four w, real parameter) {
  HL_UNROLL_FOR_GPU
  for (int k = 0; k < kFour; k += EXACT_WIDTH) {
    real xs[EXACT_WIDTH];
    real ys[EXACT_WIDTH];
    HL_UNROLL_FOR_GPU
    for (int part = 0; part < EXACT_WIDTH; ++part) {
      xs[part] = EXACT_LOAD(LANE(x, k + part), EXACT_IS_WEIGHTED ? LANE(w, k) : (real)1);
      ys[part] = EXACT_LOAD(LANE(y, k + part), EXACT_IS_WEIGHTED ? LANE(w, k) : (real)1);
    }
    EXACT_STEP(sums, xs, ys, EXACT_IS_WEIGHTED ? LANE(w, k) : (real)1, parameter);
  }
}

// Measures the row at `y` against rows row, row + kTileSide, ... of x, clamped to the last row.
HL_INLINE_FOR_GPU void measure_exactly(const Operands* at, i64 row, const HL_GLOBAL char* y,
                                       real* distances) {
  const DistanceJob* job = at->job;
  const CdistShape* shape = &job->shape;
  const HL_GLOBAL char* xs[REPAIRED_ROWS];
  HL_UNROLL_FOR_GPU
  for (int r = 0; r < REPAIRED_ROWS; ++r)
    xs[r] =
        at->x + smaller(row + r * kTileSide, shape->entries * shape->x_rows - 1) * shape->x_step;
  if (HAS_LIMITS) {
    distances[0] = whiten_difference(at->weights, (const HL_GLOBAL real*)xs[0],
                                     (const HL_GLOBAL real*)y, shape->features);
    return;
  }
  real totals[REPAIRED_ROWS * EXACT_SUMS] = {0};
  real sums[REPAIRED_ROWS * EXACT_SUMS] = {0};
  HL_NO_UNROLL
  for (i64 start = 0; start < shape->features; start += kPlainTerms) {
    const int count = (int)smaller(shape->features - start, kPlainTerms);
    int done = 0;
    if (!HL_COMPACT && !EXACT_IS_WEIGHTED && job->is_regular) {
      // With no branch between them, a step's loads are all in flight at once.
      HL_NO_UNROLL
      for (; done + kFour <= count; done += kFour) {
        const Four ys = aligned_four((const HL_GLOBAL real*)y + start + done);
        HL_UNROLL_FOR_GPU
        for (int r = 0; r < REPAIRED_ROWS; ++r) {
          add_exact_terms(&sums[r * EXACT_SUMS],
                          aligned_four((const HL_GLOBAL real*)xs[r] + start + done), ys, ys,
                          at->parameter);
        }
      }
    }
    HL_NO_UNROLL
    for (; done < count; done += kFour) {
      const Four ys = read_four(job, job->y_dtype, y, start + done, count - done);
      const Four weights = EXACT_IS_WEIGHTED ? fetch_weights(at, start + done, count - done) : ys;
      HL_UNROLL_FOR_GPU
      for (int r = 0; r < REPAIRED_ROWS; ++r) {
        add_exact_terms(&sums[r * EXACT_SUMS],
                        read_four(job, job->x_dtype, xs[r], start + done, count - done), ys,
                        weights, at->parameter);
      }
    }
    HL_UNROLL_FOR_GPU
    for (int k = 0; k < REPAIRED_ROWS * EXACT_SUMS; k += EXACT_SUMS)
      EXACT_MERGE(&totals[k], &sums[k], EXACT_SUMS, at->parameter);
  }
  HL_UNROLL_FOR_GPU
  for (int r = 0; r < REPAIRED_ROWS; ++r)
    distances[r] = EXACT_FINISH(&totals[r * EXACT_SUMS], (int)job->metric, at->parameter);
  if (EXACT_WIDTH == (int)kProjectedWidth &&
      needs_difference(distances[0], (const HL_GLOBAL real*)xs[0], (const HL_GLOBAL real*)y,
                       shape->features)) {
    distances[0] = project_difference(at->weights, (const HL_GLOBAL real*)xs[0],
                                      (const HL_GLOBAL real*)y, shape->features / kProjectedWidth);
  }
}
