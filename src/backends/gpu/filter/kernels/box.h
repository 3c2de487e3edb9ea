// Long boxes, by formulas/filter/box.h. In stage kSurvey a thread takes the mean of one cell of a
// column. In stage kWhole a group makes ROWS rows of outputs, in a window in shared memory:
//
// 1. Each thread fills some columns of the window, with the means down them if the box has rows.
// 2. Each thread takes cells along the window's rows, for their means and then for the boxes'.
// 3. Each thread stores some columns.
//
// ROWS is a cell, or 1 for a box of one row that needs a wide window.
#include "backends/gpu/filter/kernels/work.h"
#include "backends/gpu/filter/kernels/lines.h"

// A slot of padding after each cell keeps step 2 free of bank conflicts.
HL_FUNCTION int slot_of(int position) { return position + position / kCell; }

HL_FUNCTION real mean_of_cell(const real* pixels) {
  real quarters[4];
  HL_UNROLL
  for (int k = 0; k < 4; ++k, pixels += 4)
    quarters[k] = halfway(halfway(pixels[0], pixels[1]), halfway(pixels[2], pixels[3]));
  return halfway(halfway(quarters[0], quarters[1]), halfway(quarters[2], quarters[3]));
}

// Turns the pixels of the cell before the core into what each box has of them.
HL_FUNCTION void start_boxes(real* cell, real pivot) {
  real sum = (real)0;
  HL_UNROLL
  for (int k = kCell - 1; k >= 0; --k) cell[k] = sum = sum + from_pivot(cell[k], pivot);
}

// Turns those into the boxes' means. `shared` is the sum of from_pivot over the pixels after the
// core that the first box has, `next` are those after them, and `weight` is kBoxScale / length.
HL_FUNCTION void finish_boxes(real* boxes, real shared, const real* next, real mean, real weight) {
  const real pivot = pivot_of(mean);
  HL_UNROLL
  for (int k = 0; k < kCell; ++k) {
    boxes[k] = multiply_add(boxes[k] + shared, weight, mean);
    if (k + 1 < kCell) shared = shared + from_pivot(next[k], pivot);
  }
}

// Whether `count` pixels of the line can go straight to registers.
HL_FUNCTION bool is_plain(const Work* work, const Line* line, i64 count) {
  return !HL_COMPACT && work->job->shape.image.dtype == REAL_DTYPE && line->origin &&
         line->start >= 0 && line->start + count <= line->length;
}

// Reads up to a cell's pixels down a column, from pixel `first` of the line on.
HL_FUNCTION void read_plain(const Line* line, i64 first, int count, real* pixels) {
  const HL_GLOBAL char* from = line->origin + (line->start + first) * line->step;
  HL_UNROLL
  for (int k = 0; k < kCell; ++k, from += line->step)
    pixels[k] = k < count ? *(const HL_GLOBAL real*)from : 0;
}

// The same for any line, through the thread's own slots.
HL_FUNCTION void read_staged(const Work* work, Line line, i64 first, int count, HL_LOCAL real* own,
                             int pitch, real* pixels) {
  line.start += first;
  stage_stretches(work, line, count, own, pitch);
  finish_copies();
  HL_UNROLL
  for (int k = 0; k < kCell; ++k) pixels[k] = own[k * pitch];
}

HL_FUNCTION i64 padded_columns(const FilterShape* shape) {
  return shape->out.columns + shape->filter_columns - 1;
}

HL_FUNCTION void average_cell(const Work* work, const HL_GLOBAL char* image, i64 plane, i64 row,
                              i64 column) {
  const FilterShape* shape = &work->job->shape;
  if (column >= padded_columns(shape)) return;
  const Line line =
      line_at(shape, image, (row + 1) * kCell - shape->top, column - shape->left, false, 1);
  real pixels[kCell];
  if (is_plain(work, &line, kCell)) {
    read_plain(&line, 0, kCell, pixels);
  } else {
    read_staged(work, line, 0, kCell, work->shared + ITEM, THREADS, pixels);
  }
  work->sums[(row * shape->loop.count + plane) * padded_columns(shape) + column] =
      mean_of_cell(pixels);
}

// Step 1 for one column, whose first cell of the core is `cells`.
HL_FUNCTION void average_down(const Work* work, Line line, const HL_GLOBAL real* cells,
                              HL_LOCAL real* own, int pitch) {
  const FilterJob* job = work->job;
  const i64 taps = job->shape.filter_rows;
  const int count = (int)(taps % kCell);  // of the pixels after the core that all the boxes have
  real boxes[kCell], rest[kCell], next[kCell];
  if (is_plain(work, &line, taps + kCell - 1)) {
    read_plain(&line, 0, kCell, boxes);
    read_plain(&line, taps - count, count, rest);
    read_plain(&line, taps, kCell - 1, next);
  } else {
    HL_NO_UNROLL
    for (int part = 0; part < 3; ++part) {
      HL_UNROLL
      for (int k = 0; k < kCell; ++k) {
        boxes[k] = part == 2 ? rest[k] : 0;
        rest[k] = part > 0 ? next[k] : 0;
      }
      read_staged(work, line,
                  part == 0   ? 0
                  : part == 1 ? taps - count
                              : taps,
                  part == 1 ? count : kCell, own, pitch, next);
    }
  }
  const real share = 1 / (real)job->sum.piece_rows;
  real core[3];
  start_core(core, *cells, share);
  for (int k = 1; k < (int)job->sum.piece_rows; ++k)
    add_to_core(core, *(cells += job->shape.loop.count * padded_columns(&job->shape)), share);
  const real mean = mean_of_core(core);
  const real pivot = pivot_of(mean);
  start_boxes(boxes, pivot);
  real shared = 0;
  HL_UNROLL
  for (int k = 0; k < kCell - 1; ++k) shared += k < count ? from_pivot(rest[k], pivot) : 0;
  finish_boxes(boxes, shared, next, mean, (real)kBoxScale / (real)taps);
  HL_UNROLL
  for (int k = 0; k < kCell; ++k) own[k * pitch] = boxes[k];
}

HL_FUNCTION void fill_window(const Work* work, const HL_GLOBAL char* image, i64 plane, i64 y, i64 x,
                             int width) {
  const FilterShape* shape = &work->job->shape;
  const int pitch = ROWS == 1 ? slot_of(THREADS) : (int)work->job->sum.segment;
  HL_NO_UNROLL
  for (int position = ITEM; position < (ROWS == 1 ? min(width, (int)THREADS) : width);
       position += THREADS) {
    const Line line = line_at(shape, image, y - shape->top, x + position - shape->left, ROWS == 1,
                              ROWS == 1 ? THREADS : 1);
    HL_LOCAL real* own = work->shared + slot_of(position);
    if (ROWS == 1 || shape->filter_rows == 1) {
      stage_stretches(work, line, ROWS == 1 ? (width - position - 1) / THREADS + 1 : ROWS, own,
                      pitch);
    } else {
      const i64 cell = (y / kCell * shape->loop.count + plane) * padded_columns(shape);
      average_down(work, line, work->sums + cell + x + position, own, pitch);
    }
  }
  finish_copies();
}

// Step 2 for the cell that starts at `pixels`, and whose own mean is at `cells`.
HL_FUNCTION void average_along(const HL_LOCAL real* pixels, const HL_LOCAL real* cells, int taps,
                               real* boxes) {
  const int whole = taps / kCell;
  const real share = 1 / (real)(whole - 1);
  real core[3];
  start_core(core, cells[ROWS], share);
  real earlier = 0;  // a long core is summed in parts
  for (int k = 2; k < whole; ++k) {
    if (ROWS == 1 && k % kCell == 0) {
      earlier += core[0];
      core[0] = 0;
    }
    add_to_core(core, cells[k * ROWS], share);
  }
  core[0] += earlier;
  const real mean = mean_of_core(core);
  const real pivot = pivot_of(mean);
  HL_UNROLL
  for (int k = 0; k < kCell; ++k) boxes[k] = pixels[k];
  start_boxes(boxes, pivot);
  pixels += whole * (kCell + 1);
  const int rest = taps % kCell;
  real shared = 0, next[kCell];
  for (int k = 0; k < rest; ++k) shared += from_pivot(pixels[k], pivot);
  HL_UNROLL
  for (int k = 0; k < kCell; ++k) next[k] = pixels[rest + k + (rest + k < kCell ? 0 : 1)];
  finish_boxes(boxes, shared, next, mean, (real)kBoxScale / (real)taps);
}

// Step 2. A cell of outputs replaces its pixels, which only the cells before it read.
HL_FUNCTION void average_rows(const Work* work, int width, int columns) {
  const int taps = (int)work->job->shape.filter_columns;
  const int pitch = (int)work->job->sum.segment;
  HL_LOCAL real* row = work->shared + ITEM % ROWS * pitch;
  HL_LOCAL real* cells = work->shared + ROWS * pitch + ITEM % ROWS;
  const int first = ITEM / ROWS;
  sync_group();
  HL_NO_UNROLL
  for (int cell = first; taps > 1 && cell < width / kCell; cell += THREADS / ROWS) {
    real pixels[kCell];
    HL_UNROLL
    for (int k = 0; k < kCell; ++k) pixels[k] = row[cell * (kCell + 1) + k];
    cells[cell * ROWS] = mean_of_cell(pixels);
  }
  sync_group();
  int done = 0;
  HL_NO_UNROLL
  do {
    const int cell = done + first;
    const bool has_boxes = taps > 1 && cell * kCell < columns;
    real boxes[kCell];
    if (has_boxes) average_along(row + cell * (kCell + 1), cells + cell * ROWS, taps, boxes);
    sync_group();
    if (has_boxes) {
      HL_UNROLL
      for (int k = 0; k < kCell; ++k) row[cell * (kCell + 1) + k] = boxes[k];
    }
    done += THREADS / ROWS;
  } while (done * kCell < columns);
  sync_group();
}

HL_FUNCTION void store_window(const Work* work, HL_GLOBAL char* out, i64 y, i64 x, int columns) {
  const Plane* plane = &work->job->shape.out;
  HL_NO_UNROLL
  for (int position = ITEM; position < (ROWS == 1 ? min(columns, (int)THREADS) : columns);
       position += THREADS) {
    write_line(
        work, out + y * plane->row_step + (x + position) * plane->column_step,
        ROWS == 1 ? THREADS * plane->column_step : plane->row_step,
        ROWS == 1 ? (columns - position - 1) / THREADS + 1 : (int)min(plane->rows - y, (i64)ROWS),
        work->shared + slot_of(position),
        ROWS == 1 ? slot_of(THREADS) : (int)work->job->sum.segment, 1);
  }
}

HL_FUNCTION void run(const Work* work) {
  const FilterJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const Place place = place_of(job, work->group, job->sum.across * job->sum.down);
  const Offsets at = offsets_at(&shape->loop, place.plane);
  // Groups go down a few strips at a time, so that the cache keeps the rows that they read twice.
  const i64 band = quotient(place.part, job->sum.ahead * job->sum.down);
  const i64 strips = min(job->sum.ahead, job->sum.across - band * job->sum.ahead);
  const i64 part = place.part - band * job->sum.ahead * job->sum.down;
  const i64 row = quotient(part, strips);
  const i64 x = (band * job->sum.ahead + part - row * strips) * job->sum.columns;
  if (STAGE == kSurvey) {
    average_cell(work, work->image + at.of[0], place.plane, row, x + ITEM);
  } else {
    const int columns = (int)min(job->sum.columns, shape->out.columns - x);
    const int width = columns + (int)shape->filter_columns - 1;
    fill_window(work, work->image + at.of[0], place.plane, row * ROWS, x, width);
    average_rows(work, width, columns);
    store_window(work, work->out + at.of[1], row * ROWS, x, columns);
  }
  HL_END_OF_GROUP
}
