// The footprint search of formulas/filter/flat.h. Few outputs need it, so it favours compact code.

HL_FUNCTION real pixel_at(const Work* work, const HL_GLOBAL char* image, i64 row, i64 column) {
  const FilterShape* shape = &work->job->shape;
  const i64 y = source_index(shape->border, row, shape->image.rows);
  const i64 x = source_index(shape->border, column, shape->image.columns);
  if (y < 0 || x < 0) return work->constants->cval;
  return load_pixel((int)shape->image.dtype,
                    image + y * shape->image.row_step + x * shape->image.column_step);
}

// An output's pixels and weights.
typedef struct Footprint {
  const HL_GLOBAL char* image;
  i64 top, left;
  const HL_LOCAL real* window;  // holds the pixels instead of `image`, if `window_pitch` is not 0
  int window_pitch;
  i64 rows, columns;
  const HL_GLOBAL real* weights;  // if null, SumTiling::nonzeros says which are not zero
  i64 layer_rows;                 // in a volume, whose layers `rows` counts through; otherwise 0
  i64 front;
} Footprint;

// The footprint of output (y, x), under the first `columns` of the filter.
HL_FUNCTION Footprint footprint_of(const Work* work, const HL_GLOBAL char* image, i64 y, i64 x,
                                   i64 columns) {
  const FilterShape* shape = &work->job->shape;
  const Footprint footprint = {image,
                               y - shape->top,
                               x - shape->left,
                               0,
                               0,
                               shape->filter_rows,
                               columns,
                               work->weights ? work->weights + kFirstTap : 0,
                               0,
                               0};
  return footprint;
}

// The same output's footprint in layer z of a volume.
HL_FUNCTION Footprint in_volume(const Work* work, Footprint footprint, i64 z) {
  const Depth* depth = &work->job->shape.depth;
  footprint.layer_rows = footprint.rows;
  footprint.rows *= depth->taps;
  footprint.front = z - depth->before;
  return footprint;
}

HL_FUNCTION real pixel_of(const Work* work, const Footprint* footprint, i64 i, i64 j) {
  if (footprint->window_pitch != 0)
    return footprint->window[(int)i * footprint->window_pitch + (int)j];
  const HL_GLOBAL char* image = footprint->image;
  if (footprint->layer_rows != 0) {
    const i64 layer = quotient(i, footprint->layer_rows);
    i -= layer * footprint->layer_rows;
    image = layer_at(&work->job->shape, image, footprint->front + layer);
    if (!image) return work->constants->cval;
  }
  return pixel_at(work, image, footprint->top + i, footprint->left + j);
}

// What a thread has learnt along a line of outputs: up to `end`, every pixel across the line equals
// `value`. On a flat region each footprint then costs only the pixels that the previous one lacked.
typedef struct FlatRun {
  bool is_along_row;
  i64 position;  // of the output. It only grows, and jumps by kNewLine from one line to the next
  i64 end;
  real value;
} FlatRun;
enum { kNewLine = 1 << 20 };

HL_FUNCTION FlatRun no_run(bool is_along_row) {
  const FlatRun run = {is_along_row, 0, -1, 0};
  return run;
}

HL_FUNCTION bool covers(const Work* work, const Footprint* footprint, FlatRun* run) {
  const i64 length = run->is_along_row ? footprint->columns : footprint->rows;
  const i64 width = run->is_along_row ? footprint->rows : footprint->columns;
  bool is_new = run->position >= run->end;
  i64 along = is_new ? 0 : run->end - run->position, across = 0;
  HL_NO_UNROLL
  while (along < length) {
    const real pixel = pixel_of(work, footprint, run->is_along_row ? across : along,
                                run->is_along_row ? along : across);
    if (is_new) run->value = pixel;
    is_new = false;
    if (pixel != run->value) break;
    if (++across == width) {
      across = 0;
      ++along;
    }
  }
  run->end = run->position + along;
  return along >= length;
}

// Searches from both ends at once, since on a ramp those pixels lie on either side of the sum.
HL_FUNCTION real searched(const Work* work, const Footprint* footprint, FlatRun* run, real sum,
                          real level) {
  const i64 rows = footprint->rows;
  const i64 columns = footprint->columns;
  Range range = {(real)INFINITY, -(real)INFINITY};
  real value = sum;
  i64 i = 0, j = 0;
  int seen = 0;
  HL_NO_UNROLL
  for (i64 left = rows * columns; left > 0; --left) {
    if (footprint->weights ? footprint->weights[i * weights_pitch(columns) + j] != 0
                           : (work->job->sum.nonzeros >> (int)(i * columns + j) & 1) != 0) {
      range = widened(range, pixel_of(work, footprint, i, j));
      value = bounded(sum, range, level);
      if (value == sum) break;
      if (seen < 2 && ++seen == 2 && range.low == range.high && covers(work, footprint, run)) break;
    }
    // Move to the opposite tap, and advance by one tap every second time.
    i = rows - 1 - i;
    j = columns - 1 - j;
    if ((rows * columns - left) % 2 == 1 && ++j == columns) {
      j = 0;
      ++i;
    }
  }
  return value;
}

// All of formulas/filter/flat.h for one output, whose pixels are in the image.
HL_FUNCTION real kept_flat(const Work* work, const Footprint* footprint, FlatRun* run, real sum,
                           const FlatRule* rule) {
  const i64 i = quotient(rule->anchor, footprint->columns);
  const real pixel = pixel_of(work, footprint, i, rule->anchor - i * footprint->columns);
  bool needs_search = false;
  sum = snapped(sum, pixel, rule, &needs_search);
  return needs_search ? searched(work, footprint, run, sum, rule->level) : sum;
}

HL_FUNCTION int lowest_bit(unsigned bits) { return 31 - leading_zeros((int)(bits & (0 - bits))); }
