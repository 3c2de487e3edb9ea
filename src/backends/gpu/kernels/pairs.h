// What the Fourier kernels share: a pair of tiles (see FftTiling), and twiddles.

typedef struct Pair {
  const HL_GLOBAL char* image;
  HL_GLOBAL char* out;
  HL_GLOBAL char* marks;
  // The first output of each tile. A second tile that the plane lacks lies below its last row.
  i64 y[2], x[2];
} Pair;

HL_FUNCTION Pair pair_at(const Work* work, i64 number) {
  const FilterJob* job = work->job;
  const FftTiling* fft = &job->fft;
  const Place place = place_of(job, job->first_pair + number, fft->pairs);
  const Offsets at = walk_to(&job->shape.walk, place.plane);
  const i64 i = quotient(2 * place.part, fft->across);
  const i64 j = 2 * place.part - i * fft->across;
  const bool wraps = j + 1 == fft->across;
  const Pair pair = {work->image + at.of[0],
                     work->out + at.of[1],
                     work->marks + (place.plane * fft->pairs + place.part) * kMarksOfPair,
                     {i * fft->rows, (wraps ? i + 1 : i) * fft->rows},
                     {j * fft->columns, wraps ? 0 : (j + 1) * fft->columns}};
  return pair;
}

// Some of a tile's points that lie on a line: first, first + 2^log_stride, ...
typedef struct Span {
  i64 row, column;
  bool is_along_row;
  int log_stride;  // in rows or in columns
} Span;

HL_FUNCTION Span span_of(const FftTiling* fft, i64 first, int log_stride) {
  const int log_pitch = (int)fft->log_pitch;
  const Span span = {first >> log_pitch, first & (((i64)1 << log_pitch) - 1),
                     log_stride < log_pitch,
                     log_stride < log_pitch ? log_stride : log_stride - log_pitch};
  return span;
}

// How many of the indices first, first + 2^log_stride, ... lie below `end`, up to kLargestRadix.
HL_FUNCTION int count_below(i64 end, i64 first, int log_stride) {
  return end > first ? (int)min(((end - first - 1) >> log_stride) + 1, (i64)kLargestRadix) : 0;
}

// How many of the span's points lie in the tile's first `rows` and `columns`.
HL_FUNCTION int count_within(const Span* span, i64 rows, i64 columns) {
  if (span->is_along_row)
    return span->row < rows ? count_below(columns, span->column, span->log_stride) : 0;
  return span->column < columns ? count_below(rows, span->row, span->log_stride) : 0;
}

HL_FUNCTION Line line_of(const Work* work, const Pair* pair, int tile, const Span* span) {
  const FilterShape* shape = &work->job->shape;
  return line_at(shape, pair->image, pair->y[tile] + span->row - shape->top,
                 pair->x[tile] + span->column - shape->left, span->is_along_row,
                 (i64)1 << span->log_stride);
}

// A thread's slots in shared memory, for points that need a border or a conversion.
typedef struct Slots {
  HL_LOCAL real* first;
  int pitch;
} Slots;

// Reads RADIX points of one tile. Those that no output needs are zero.
HL_FUNCTION void read_span(const Work* work, const Pair* pair, int tile, const Span* span,
                           Slots slots, real* values) {
  const FilterShape* shape = &work->job->shape;
  const i64 y = pair->y[tile];
  const i64 rows = y < shape->out.rows ? shape->out.rows - y + shape->filter_rows - 1 : 0;
  const int used =
      min(RADIX,
          count_within(span, rows, shape->out.columns - pair->x[tile] + shape->filter_columns - 1));
  const Line line = line_of(work, pair, tile, span);
  if (used == RADIX && shape->image.dtype == REAL_DTYPE && is_inside(&line, RADIX)) {
    const HL_GLOBAL char* from = line.origin + line.start * line.step;
    HL_UNROLL
    for (int k = 0; k < RADIX; ++k, from += line.stride * line.step) {
      values[k] = *(const HL_GLOBAL real*)from;
    }
  } else {
    stage_line(work, line, used, slots.first, slots.pitch);
    finish_copies();
    HL_UNROLL
    for (int k = 0; k < RADIX; ++k) {
      values[k] = k < used ? slots.first[k * slots.pitch] : 0;
    }
  }
}

// Writes those of the same points that are outputs.
HL_FUNCTION void write_span(const Work* work, const Pair* pair, int tile, const Span* span,
                            Slots slots, const real* values, real lowest) {
  const Plane* out = &work->job->shape.out;
  const FftTiling* fft = &work->job->fft;
  const real restore = work->weights[kRestore];
  const i64 y = pair->y[tile];
  const i64 x = pair->x[tile];
  const int used = min(RADIX, count_within(span, min(fft->rows, out->rows - y),
                                           min(fft->columns, out->columns - x)));
  const i64 step =
      (span->is_along_row ? out->column_step : out->row_step) * ((i64)1 << span->log_stride);
  HL_GLOBAL char* to =
      pair->out + (y + span->row) * out->row_step + (x + span->column) * out->column_step;
  if (out->dtype == REAL_DTYPE) {
    HL_UNROLL
    for (int k = 0; k < RADIX; ++k, to += step) {
      if (k < used) *(HL_GLOBAL real*)to = fmax(values[k], lowest) * restore;
    }
  } else {
    HL_UNROLL
    for (int k = 0; k < RADIX; ++k) {
      slots.first[k * slots.pitch] = fmax(values[k], lowest);
    }
    copy_out((int)out->dtype, to, step, used, slots.first, slots.pitch, restore);
  }
}

HL_FUNCTION void mark_outlier(const Work* work, const Pair* pair) {
  pair->marks[kHoldsOutlier] = 1;
  work->marks[work->job->marks - 1] = 1;
}

// The launches that make the spectrum come before all others, so they do this.
HL_FUNCTION void clear_marks(const Work* work) {
  const FilterJob* job = work->job;
  for (i64 mark = work->group * THREADS + ITEM; mark < job->marks; mark += job->groups * THREADS) {
    work->marks[mark] = 0;
  }
}

HL_FUNCTION bool is_outlier(const Work* work, real pixel) {
  return !(magnitude(pixel) * (real)((i64)1 << work->job->fft.log_dilution) < (real)HL_NO_DATA);
}

// Rounding must not make an output negative when no pixel or weight is.
HL_FUNCTION real lowest_output(const Work* work, bool has_negative_pixel) {
  return has_negative_pixel || work->weights[kHasNegatives] != 0 ? -(real)INFINITY : 0;
}

// What a thread has seen among its points.
typedef struct Findings {
  bool outlier;
  bool negative;
} Findings;

// These two move RADIX points of both tiles.
HL_FUNCTION Findings load_pair(const Work* work, const Pair* pair, const Span* span, Slots slots,
                               real* re, real* im) {
  read_span(work, pair, 0, span, slots, re);
  read_span(work, pair, 1, span, slots, im);
  real smallest = 0, witness = work->weights[kIsNotFinite] != 0 ? INFINITY : 0;
  HL_UNROLL
  for (int m = 0; m < RADIX; ++m) {
    smallest = fmin(smallest, fmin(re[m], im[m]));
    witness += magnitude(re[m]);
    witness += magnitude(im[m]);
  }
  const Findings findings = {is_outlier(work, witness), smallest < 0};
  return findings;
}

HL_FUNCTION void store_pair(const Work* work, i64 number, const Span* span, Slots slots,
                            const real* re, const real* im, real lowest) {
  const Pair pair = pair_at(work, number);  // cheaper than keeping it in registers
  write_span(work, &pair, 0, span, slots, re, lowest);
  write_span(work, &pair, 1, span, slots, im, lowest);
}

// Multiplies point m by exp(i pi angle m). Each factor is a product of at most five exact ones.
HL_FUNCTION void twiddle(real* re, real* im, int count, real angle) {
  real low_re[4], low_im[4], four_re, four_im, high_re = 1, high_im = 0;
  half_turns(angle, &low_re[1], &low_im[1]);
  half_turns(4 * angle, &four_re, &four_im);
  HL_UNROLL
  for (int m = 2; m < 4; ++m) {
    low_re[m] = low_re[m - 1];
    low_im[m] = low_im[m - 1];
    multiply_complex(&low_re[m], &low_im[m], low_re[1], low_im[1]);
  }
  HL_UNROLL
  for (int m = 1; m < kLargestRadix; ++m) {
    if (m >= count) continue;
    if (m == 4) {
      high_re = four_re;
      high_im = four_im;
    } else if (m == 16) {
      half_turns(16 * angle, &high_re, &high_im);
    } else if (m % 4 == 0) {
      multiply_complex(&high_re, &high_im, four_re, four_im);
    }
    real by_re = m < 4 ? low_re[m % 4] : high_re;
    real by_im = m < 4 ? low_im[m % 4] : high_im;
    if (m > 4 && m % 4 != 0) multiply_complex(&by_re, &by_im, low_re[m % 4], low_im[m % 4]);
    multiply_complex(&re[m], &im[m], by_re, by_im);
  }
}

// One pass of a transform by decimation in frequency, on `count` points that are evenly spread over
// a block. `share` is the first one's place in the block, from 0 to 1 / count.
HL_FUNCTION void forward_pass(real* re, real* im, int count, real share) {
  small_transform(re, im, count);
  twiddle(re, im, count, -2 * share);
}

HL_FUNCTION void inverse_pass(real* re, real* im, int count, real share) {
  twiddle(re, im, count, 2 * share);
  small_transform(im, re, count);
}

HL_FUNCTION real2 complex_of(real re, real im) {
  real2 number;
  number.x = re;
  number.y = im;
  return number;
}

// These two move RADIX points of the buffer.
HL_FUNCTION void load_points(const HL_GLOBAL real2* from, i64 spacing, real* re, real* im) {
  HL_UNROLL
  for (int m = 0; m < RADIX; ++m) {
    const real2 point = from[m * spacing];
    re[m] = point.x;
    im[m] = point.y;
  }
}

HL_FUNCTION void store_points(const real* re, const real* im, HL_GLOBAL real2* to, i64 spacing) {
  HL_UNROLL
  for (int m = 0; m < RADIX; ++m) to[m * spacing] = complex_of(re[m], im[m]);
}
