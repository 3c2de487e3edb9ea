// Step 1 of tiled.h, for a separable filter whose column is taller than the window. The pixels
// under a thread's sums stay in registers, and slide down a few rows at a time. Each is then loaded
// only once, and the next rows arrive in the thread's slots while these are summed.

enum { kSlidRows = HL_COMPACT ? 4 : 16 };

// Applies the first `count` of kSlidRows weights. Without `tests`, they are all there and not zero.
HL_FUNCTION void add_rows(real* sums, const real* pixels, const HL_GLOBAL real* weights, int count,
                          bool tests) {
  HL_UNROLL
  for (int first = 0; first < kSlidRows; first += LANES) {
    if (tests && first >= count) continue;
    const Pack some = load_aligned(weights + first);
    HL_UNROLL
    for (int lane = 0; lane < LANES; ++lane) {
      if (tests && (first + lane >= count || some.lane[lane] == 0)) continue;
      HL_UNROLL
      for (int k = 0; k < ROWS; ++k)
        sums[k] = multiply_add(some.lane[lane], pixels[first + lane + k], sums[k]);
    }
  }
}

// Leaves the pixels under the rule's anchor in the thread's slots.
HL_FUNCTION void sum_tall_column(const Work* work, const Role* role, const FlatRule* rule,
                                 bool has_zeros, Sums* sums) {
  const FilterShape* shape = &work->job->shape;
  const i64 taps = shape->filter_rows;
  const i64 top = role->y - shape->top;
  Line line = line_at(shape, role->image, top, role->x - shape->left, false, 1);
  real pixels[ROWS + kSlidRows];
  stage_line(work, line, ROWS, role->column, kPitch);
  finish_copies();
  HL_UNROLL
  for (int k = 0; k < ROWS; ++k) pixels[k] = role->column[k * kPitch];
  // The first turn only asks for rows.
  HL_NO_UNROLL
  for (i64 tap = -kSlidRows; tap < taps; tap += kSlidRows) {
    finish_copies();
    HL_UNROLL
    for (int k = 0; k < kSlidRows; ++k) pixels[ROWS + k] = role->column[k * kPitch];
    const i64 rest = taps - tap - kSlidRows;
    line.start = top + (rest > 0 ? ROWS + tap + kSlidRows : rule->anchor);
    stage_line(work, line,
               rest > 0         ? (int)min(rest - 1, (i64)kSlidRows)
               : rule->zone > 0 ? ROWS
                                : 0,
               role->column, kPitch);
    if (tap < 0) continue;
    count_terms(sums, kSlidRows);
    const HL_GLOBAL real* weights = work->weights + kFirstTap + tap;
    if (HL_COMPACT || has_zeros || rest < 0) {
      add_rows(sums->partial, pixels, weights, (int)min(taps - tap, (i64)kSlidRows), true);
    } else {
      add_rows(sums->partial, pixels, weights, kSlidRows, false);
    }
    HL_UNROLL
    for (int k = 0; k < ROWS; ++k) pixels[k] = pixels[k + kSlidRows];
  }
  finish_copies();
}
