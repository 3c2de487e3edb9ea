// Direct and separable filters of any size, dtype and stride. A group makes ROWS rows of outputs,
// nearly THREADS wide, in three steps with a window in shared memory between them:
//
// 1. Each thread walks down one column of the image, so neighbours read neighbouring elements, and
//    interleaved channels part. With SEPARABLE it applies the filter's column on the way.
// 2. Each thread slides the filter's rows along a unit of 16 outputs in each band of 16 rows.
// 3. Each thread walks down one column of the output.
//
// With LONG, the filter goes by in pieces, so that shared memory does not grow with it, and sums
// are folded.

// A thread's column in steps 1 and 3, and its unit in step 2.
typedef struct Role {
  i64 plane;
  const HL_GLOBAL char* image;
  HL_GLOBAL char* out;
  i64 y, x;
  int position;       // of x among the group's columns
  int unit_position;  // and of the unit's first output
  HL_LOCAL real* column;
  HL_LOCAL real* unit;
  // These change from tile to tile.
  int columns;  // that the group has outputs in
  int outputs;  // down this thread's column
} Role;

HL_FUNCTION Role role_of(const Work* work) {
  const FilterJob* job = work->job;
  const SumTiling* tiling = &job->sum;
  const int channels = (int)tiling->channels;
  const Place place = place_of(job, work->group, tiling->across * tiling->down);
  const i64 i = quotient(place.part, tiling->across);
  const i64 j = place.part - i * tiling->across;

  Role role;
  role.position = channels == 3 ? ITEM / 3 : ITEM >> channels / 2;
  const int channel = ITEM - role.position * channels;
  role.plane = place.plane * channels + channel;
  const Offsets at = walk_to(&job->shape.walk, role.plane);
  role.image = work->image + at.of[0];
  role.out = work->out + at.of[1];
  role.y = i * (tiling->is_signal ? 1 : ROWS * tiling->turns);
  role.x = j * tiling->columns * (tiling->is_signal ? ROWS * tiling->turns : 1) + role.position;
  role.column = work->shared + channel * (int)tiling->segment + role.position;

  const int unit = ITEM / kUnit;
  const int along = channels == 3 ? unit / 3 : unit >> channels / 2;
  role.unit_position = along * kUnit;
  role.unit = work->shared + ITEM % kUnit * kPitch +
              (unit - along * channels) * (int)tiling->segment + along * kUnit;
  return role;
}

HL_FUNCTION void count_outputs(const FilterJob* job, Role* role) {
  const Plane* out = &job->shape.out;
  const i64 across = out->columns - role->x;
  role->columns =
      role->y < out->rows ? (int)max(min(job->sum.columns, across + role->position), (i64)0) : 0;
  role->outputs = 0;
  if (role->position < role->columns) {
    const i64 rest =
        job->sum.is_signal ? quotient(across - 1, job->sum.columns) + 1 : out->rows - role->y;
    role->outputs = (int)min(rest, (i64)ROWS);
  }
}

// Whether the transform has left out one of the thread's outputs.
HL_FUNCTION bool is_marked(const Work* work, const Role* role) {
  const FilterJob* job = work->job;
  const FftTiling* fft = &job->fft;
  if (role->outputs == 0) return false;
  const i64 last_y = role->y + (job->sum.is_signal ? 0 : role->outputs - 1);
  const i64 last_x = role->x + (job->sum.is_signal ? (role->outputs - 1) * job->sum.columns : 0);
  const i64 first_j = quotient(role->x, fft->columns);
  bool marked = false;
  HL_NO_UNROLL
  for (i64 i = quotient(role->y, fft->rows); i * fft->rows <= last_y; ++i) {
    HL_NO_UNROLL
    for (i64 j = first_j; j * fft->columns <= last_x; ++j) {
      const i64 pair = role->plane * fft->pairs + (i * fft->across + j) / 2;
      marked = marked || work->marks[pair * kMarksOfPair + kHoldsOutlier] != 0;
    }
  }
  return marked;
}

// Step 1, for the piece of the filter at (i, j).
HL_FUNCTION void stage_column(const Work* work, const Role* role, i64 i, i64 j, int rows) {
  const FilterJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const Line line = line_at(shape, role->image, role->y + i - shape->top, role->x + j - shape->left,
                            job->sum.is_signal, job->sum.is_signal ? job->sum.columns : 1);
  stage_line(work, line, ROWS + rows - 1, role->column, kPitch);
  // Between them, each 32 neighbours ask for their columns of a tile that is soon to start.
  const i64 ahead = line.start + rows - 1 + job->sum.ahead + ITEM % ROWS;
  if (!LONG && i == 0 && job->sum.ahead > 0 && line.origin && ahead >= 0 && ahead < line.length)
    prefetch_pixel(line.origin + ahead * line.step);
  finish_copies();
}

// Step 1 with SEPARABLE. A column of the window is the thread's own, so this needs no barrier.
HL_FUNCTION void filter_column(const Work* work, const Role* role, bool has_zeros) {
  const FilterJob* job = work->job;
  Sums sums;
  clear(&sums);
  HL_NO_UNROLL
  for (i64 i = 0; i < job->shape.filter_rows;) {
    // Gaussians often have one tap more than whole pieces, which is not worth a piece of its own.
    const i64 rest = job->shape.filter_rows - i;
    const int rows = (int)(rest <= job->sum.piece_rows + 1 ? rest : job->sum.piece_rows);
    stage_column(work, role, i, 0, rows);
    slide(&sums, role->column, work->weights + kFirstTap + i, rows, true, has_zeros);
    i += rows;
  }
  HL_UNROLL
  for (int k = 0; k < ROWS; ++k) role->column[k * kPitch] = sum_at(&sums, k);
}

HL_FUNCTION void put_units(const Role* role, const Sums* sums) {
  HL_UNROLL
  for (int cell = 0; cell < ROWS; cell += LANES) {
    Pack pack;
    HL_UNROLL
    for (int k = 0; k < LANES; ++k) pack.lane[k] = sum_at(sums, cell + k);
    store_local(pack, role->unit + cell / kUnit * kUnit * kPitch + cell % kUnit);
  }
}

// Steps 1 and 2, which leave the outputs in the window.
HL_FUNCTION void sum_tile(const Work* work, const Role* role, bool has_zeros) {
  const FilterJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const i64 pitch = weights_pitch(shape->filter_columns);
  const bool slides =
      role->unit_position < role->columns && !(SEPARABLE && shape->filter_columns == 1);
  Sums sums;
  if (LONG && !SEPARABLE) clear(&sums);
  i64 i = 0, j = 0;
  do {
    const int rows = SEPARABLE ? 1 : (int)min(job->sum.piece_rows, shape->filter_rows - i);
    const int columns = (int)min(job->sum.piece_columns, shape->filter_columns - j);
    if (role->columns > 0 && role->position < role->columns + columns - 1) {
      if (SEPARABLE) {
        filter_column(work, role, has_zeros);
      } else {
        stage_column(work, role, i, j, rows);
      }
    }
    sync_group();
    if (!LONG || SEPARABLE) clear(&sums);
    const HL_GLOBAL real* weights =
        work->weights + kFirstTap + (SEPARABLE ? padded_taps(shape->filter_rows) : i * pitch + j);
    HL_NO_UNROLL
    for (int row = 0; row < rows && slides; ++row, weights += pitch) {
      slide(&sums, role->unit + row * kPitch, weights, columns, false, has_zeros);
    }
    sync_group();
    j += columns;
    if (j == shape->filter_columns) {
      j = 0;
      i += rows;
    }
  } while (LONG && !SEPARABLE && role->columns > 0 && i < shape->filter_rows);
  if (slides) put_units(role, &sums);
  sync_group();
}

HL_FUNCTION void write_column(const Work* work, const Role* role) {
  const FilterJob* job = work->job;
  const Plane* out = &job->shape.out;
  const real restore = work->weights[kRestore];
  const i64 step = job->sum.is_signal ? job->sum.columns * out->column_step : out->row_step;
  copy_out((int)out->dtype, role->out + role->y * out->row_step + role->x * out->column_step, step,
           role->outputs, role->column, kPitch, restore);
}

HL_FUNCTION void run(const Work* work) {
  const FilterJob* job = work->job;
  if (job->redoes_marked && !work->marks[job->marks - 1]) return;
  const bool has_zeros = work->weights[kHasZeros] != 0;
  Role role = role_of(work);
  HL_NO_UNROLL
  for (int turn = 0; turn < (LONG ? (int)job->sum.turns : 1); ++turn) {
    count_outputs(job, &role);
    if (job->redoes_marked) {
      if (!is_marked(work, &role)) role.outputs = 0;
      if (!any_of_group(role.outputs > 0, work->vote)) role.columns = 0;
    }
    sum_tile(work, &role, has_zeros);
    write_column(work, &role);
    role.x += job->sum.is_signal ? ROWS * job->sum.columns : 0;
    role.y += job->sum.is_signal ? 0 : ROWS;
  }
  HL_END_OF_GROUP
}
