// Checks the distances of a tile under a built-in formula, and repairs those that fail.

// A bit for each of the thread's cells that fails the formula's check, kFour for each row.
HL_FUNCTION unsigned failed_cells(const Operands* at, const Stripe* stripe, const Four* values,
                                  int zero) {
  if (!CANCELS && !HAS_LIMITS && !(IS_CHECKED && *at->extreme != 0)) return 0;
  const CdistShape* shape = &at->job->shape;
  unsigned failed = 0;
  HL_UNROLL_FOR_GPU
  for (int cell = 0; cell < ROWS * kFour; ++cell) {
    const real value = LANE(values[cell / kFour], cell % kFour);
    const i64 row = stripe->first_row + min(row_of(cell / kFour) + zero, stripe->rows - 1);
    const bool fails = HAS_LIMITS ? value < limit_of(at->x + row * shape->x_step, shape->features)
                                  : (CANCELS ? cancellation(value) : out_of_range(value)) > 0;
    if (fails) failed |= 1U << cell;
  }
  if (CANCELS && failed != 0 && at->job->kind == kToNearest) {
    HL_UNROLL_FOR_GPU
    for (int cell = 0; cell < ROWS * kFour; ++cell) {
      const real bound = stripe->bounds[row_of(cell / kFour) + zero];
      if (least_chord(LANE(values[cell / kFour], cell % kFour)) >= bound) failed &= ~(1U << cell);
    }
  }
  return failed;
}

// The same for projected rows, whose check is is_below_limit.
HL_FUNCTION unsigned cells_below_limit(const Operands* at, const Stripe* stripe, const Four* values,
                                       int zero, int start) {
  const CdistShape* shape = &at->job->shape;
  unsigned below = 0;
  HL_UNROLL_FOR_GPU
  for (int cell = 0; cell < ROWS * kFour; ++cell) {
    const i64 row = stripe->first_row + min(row_of(cell / kFour) + zero, stripe->rows - 1);
    const real limit = ((const HL_GLOBAL real*)(at->x + row * shape->x_step))[shape->features];
    if (!(LANE(values[cell / kFour], cell % kFour) >= limit)) below |= 1U << cell;
  }
  unsigned failed = 0;
  HL_NO_UNROLL
  while (below != 0) {
    const int cell = 31 - leading_zeros((int)below);
    below ^= 1U << cell;
    const i64 row = stripe->first_row + row_of(cell / kFour);
    const i64 column = stripe->first_column + (start + column_of(cell % kFour) * stripe->spread);
    if (row_of(cell / kFour) >= stripe->rows || column >= shape->y_rows) continue;
    if (is_below_limit((const HL_GLOBAL real*)(at->x + row * shape->x_step),
                       (const HL_GLOBAL real*)row_of_y(at, stripe, column), shape->features)) {
      failed |= 1U << cell;
    }
  }
  return failed;
}

HL_FUNCTION unsigned failed_checks(const Operands* at, const Stripe* stripe, const Four* values,
                                   int zero, int start) {
  const unsigned failed = failed_cells(at, stripe, values, zero);
  return WIDTH == (int)kProjectedWidth ? failed | cells_below_limit(at, stripe, values, zero, start)
                                       : failed;
}

// Stores or offers the exact distances of those cells, for a few rows of one column at a time.
HL_FUNCTION void repair_cells(const Operands* at, const Stripe* stripe, unsigned failed, int tile,
                              int start) {
  const DistanceJob* job = at->job;
  const i64 tile_column = stripe->first_column + start;
  HL_NO_UNROLL
  while ((CANCELS || HAS_LIMITS || IS_CHECKED) && failed != 0) {
    const int last = 31 - leading_zeros((int)failed);
    const int top = last / kFour / REPAIRED_ROWS * REPAIRED_ROWS;
    const int column = column_of(last % kFour) * stripe->spread;
    const unsigned cells = failed & (REPAIRED_ROWS == 1 ? 1U : 0x1111U)
                                        << (top * kFour + last % kFour);
    failed ^= cells;
    if (tile_column + column >= job->shape.y_rows || row_of(top) >= stripe->rows) continue;
    real exact[REPAIRED_ROWS];
    measure_exactly(at, stripe->first_row + row_of(top), row_of_y(at, stripe, tile_column + column),
                    exact);
    HL_UNROLL_FOR_GPU
    for (int r = 0; r < REPAIRED_ROWS; ++r) {
      const int row = row_of(top + r);
      if ((cells >> (top + r) * kFour & 15) == 0 || row >= stripe->rows) continue;
      if (job->kind != kToNearest) {
        const OutputRun run =
            output_run(at, stripe, stores_float32(job), stripe->first_row + row, tile_column);
        const real distance = distance_from(exact[r], IS_SQUARED, (int)job->metric);
        if (column >= run.first) store_distance(stores_float32(job), run.start, column, distance);
      } else if (precedes(exact[r], start + column, stripe->bounds[row],
                          bound_columns(stripe)[row])) {
        enqueue(at, stripe, exact[r], row, start + column, tile);
      }
    }
  }
}
