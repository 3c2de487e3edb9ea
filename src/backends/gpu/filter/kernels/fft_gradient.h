// The gradient of a filter's weights by transforms (formulas/filter/gradient_tiles.h), from `image`
// and the upstream gradient in `out`, to `sums`. A group takes one slice of a filter's pairs of
// tiles. Registers hold one spectrum, so each thread keeps its points of the upstream's spectrum,
// and of the running sum, in the buffer. The first job->held points of the former are in shared
// memory instead, which helps the rest to stay in the cache.
#include "backends/gpu/filter/kernels/fft_group.h"
#include "formulas/filter/gradient_tiles.h"

// The tile's upstream values or else its pixels, with zeros round them.
HL_FUNCTION void read_tile(const Work* work, const GradientTile* tile, bool is_upstream,
                           real* values) {
  const FilterShape* shape = &work->job->shape;
  const Span span = own_span(work);
  const i64 rows =
      is_upstream || tile->rows == 0 ? tile->rows : tile->rows + shape->filter_rows - 1;
  const i64 columns = is_upstream ? tile->columns : tile->columns + shape->filter_columns - 1;
  const int used = min(RADIX, count_within(&span, rows, columns));
  Target from = target_at(work->out + tile->at.of[1], shape->out.row_step, shape->out.column_step,
                          tile->y, tile->x, &span);
  if (!is_upstream) {
    const Line line = line_of(work, work->image + tile->at.of[0], tile->y, tile->x, &span);
    if (!is_inside(&line, used)) {
      const Slots slots = own_slots(work);
      stage_stretches(work, line, used, slots.first, slots.pitch);
      finish_copies();
      HL_UNROLL
      for (int k = 0; k < RADIX; ++k) values[k] = k < used ? slots.first[k * slots.pitch] : 0;
      return;
    }
    from.first = (HL_GLOBAL char*)line.origin + line.start * line.step;
    from.step = line.stride * line.step;
  }
  HL_UNROLL
  for (int k = 0; k < RADIX; ++k, from.first += from.step)
    values[k] = k < used ? *(const HL_GLOBAL real*)from.first : 0;
}

HL_FUNCTION real sum_of_squares(const real* re, const real* im) {
  real sum = 0;
  HL_UNROLL
  for (int m = 0; m < RADIX; ++m) sum = multiply_add(re[m], re[m], multiply_add(im[m], im[m], sum));
  return sum;
}

HL_FUNCTION HL_LOCAL real2* held_points(const Work* work) {
  return (HL_LOCAL real2*)work->shared + THREADS * (RADIX + 1) + ITEM;
}

HL_FUNCTION void keep_spectrum(const Work* work, const real* re, const real* im, int held,
                               HL_GLOBAL real2* kept) {
  HL_UNROLL
  for (int m = 0; m < RADIX; ++m) {
    if (m < held) {
      held_points(work)[m * THREADS] = complex_of(re[m], im[m]);
    } else {
      kept[m * THREADS] = complex_of(re[m], im[m]);
    }
  }
}

// Turns the pixels' spectrum into the running sum, with its own product added.
HL_FUNCTION void add_product(const Work* work, const HL_GLOBAL real2* kept, bool is_first, real* re,
                             real* im) {
  HL_UNROLL
  for (int m = 0; m < RADIX; ++m) {
    const real2 factor =
        m < (int)work->job->held ? held_points(work)[m * THREADS] : kept[m * THREADS];
    multiply_complex(&re[m], &im[m], factor.x, -factor.y);
    if (is_first) continue;
    const real2 sum = kept[kPoints + m * THREADS];
    re[m] += sum.x;
    im[m] += sum.y;
  }
}

HL_FUNCTION void write_taps(const Work* work, const real* sums, HL_GLOBAL real* taps) {
  const FilterShape* shape = &work->job->shape;
  const Span span = own_span(work);
  const int used = count_within(&span, shape->filter_rows, shape->filter_columns);
  const i64 size = sizeof(real);
  Target to = target_at((HL_GLOBAL char*)taps, shape->filter_columns * size, size, 0, 0, &span);
  HL_UNROLL
  for (int k = 0; k < RADIX; ++k, to.first += to.step) {
    if (k < used) *(HL_GLOBAL real*)to.first = sums[k] / kPoints;
  }
}

HL_FUNCTION void run(const Work* work) {
  const FilterJob* job = work->job;
  const i64 number = job->first_pair + work->group;
  const i64 slice = quotient(number, job->filters);
  const i64 filter = number - slice * job->filters;
  const i64 first = slice_start(slice, job->slices, job->fft.pairs);
  const int steps = 2 * (int)(slice_start(slice + 1, job->slices, job->fft.pairs) - first);
  HL_GLOBAL real2* kept = work->buffer + work->group * 2 * kPoints + ITEM;
  real re[RADIX], im[RADIX];
  real squares[2] = {0, 0};
  HL_NO_UNROLL
  for (int step = 0; step < steps; ++step) {
    const bool is_upstream = step % 2 == 0;
    const i64 tile = 2 * (first + step / 2);
    sync_group();
    const GradientTile one = gradient_tile(&job->shape, &job->fft, filter, job->planes, tile);
    read_tile(work, &one, is_upstream, re);
    const GradientTile two = gradient_tile(&job->shape, &job->fft, filter, job->planes, tile + 1);
    read_tile(work, &two, is_upstream, im);
    const real more = sum_of_squares(re, im);
    squares[0] += is_upstream ? more : 0;
    squares[1] += is_upstream ? 0 : more;
    forward(work, re, im);
    if (!is_upstream) add_product(work, kept, step == 1, re, im);
    keep_spectrum(work, re, im, is_upstream ? (int)job->held : 0,
                  kept + (is_upstream ? 0 : kPoints));
  }
  inverse(work, re, im);
  const i64 taps = job->shape.filter_rows * job->shape.filter_columns;
  HL_GLOBAL real* sums = work->sums + number * (taps + 1);
  write_taps(work, re, sums);
  reduce_for_all(squares, 2, 0, work->shared);
  if (ITEM == 0) sums[taps] = error_scale(squares[0], squares[1], (i64)steps * kPoints);
  HL_END_OF_GROUP
}
