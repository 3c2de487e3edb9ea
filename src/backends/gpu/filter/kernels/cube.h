// Filters of up to 7 x 7 x 7 on dense rows of `real`. A thread slides its patch down the depth of
// the volume, with one sum for each layer of the filter, so it reads each layer of its window only
// once. Each layer's terms are summed apart and then added, which is the order that tiled.h has
// too. With DENSE the filter fills the cube, and none of its weights is zero.
#include "backends/gpu/filter/kernels/patch.h"

enum { kWindowRows = ROWS + 2 * RADIUS, kTapPitch = (kSide + 3) / 4 * 4, kLayersAhead = 2 };

// Copies the weights to shared memory, padded with zeros to the cube.
HL_FUNCTION void stage_taps(const Work* work) {
  const FilterJob* job = work->job;
  const int rows = (int)job->shape.filter_rows;
  const int columns = (int)job->shape.filter_columns;
  for (int cell = ITEM; cell < kSide * kSide * kTapPitch; cell += THREADS) {
    const int layer = cell / (kSide * kTapPitch) - (int)job->sum.pad_front;
    const int i = cell / kTapPitch % kSide - (int)job->sum.pad_top;
    const int j = cell % kTapPitch - (int)job->sum.pad_left;
    const bool is_tap =
        layer >= 0 && layer < job->shape.depth.taps && i >= 0 && i < rows && j >= 0 && j < columns;
    work->shared[cell] =
        is_tap ? work->weights[kFirstTap + (layer * rows + i) * weights_pitch(columns) + j] : 0;
  }
}

// Where the window's pixels are in any layer, in bytes. Those of the constant border are read from
// the first row or column, and then replaced.
typedef struct Sources {
  int rows[kWindowRows];
  unsigned columns[kWindowColumns];
  unsigned outside;  // a bit for each such column, and then for each such row
  bool has_pack;     // the middle of each row is one aligned pack
} Sources;

HL_FUNCTION Sources sources_of(const Work* work, const Patch* patch) {
  const FilterJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const i64 top = patch->y - shape->top - job->sum.pad_top;
  const i64 left = patch->x - shape->left - job->sum.pad_left;
  Sources sources;
  sources.outside = 0;
  HL_UNROLL
  for (int i = 0; i < kWindowRows; ++i) {
    const int row = (int)source_index(shape->border, top + i, shape->image.rows);
    sources.rows[i] = max(row, 0) * (int)shape->image.row_step;
    sources.outside |= row < 0 ? 1U << (kWindowColumns + i) : 0;
  }
  HL_UNROLL
  for (int k = 0; k < kWindowColumns; ++k) {
    const int column = (int)source_index(shape->border, left + k, shape->image.columns);
    sources.columns[k] = (unsigned)max(column, 0) * (unsigned)sizeof(real);
    sources.outside |= column < 0 ? 1U << k : 0;
  }
  sources.has_pack = left + RADIUS >= 0 && left + RADIUS + LANES <= shape->image.columns &&
                     is_pack_aligned(patch->image + (left + RADIUS) * (i64)sizeof(real)) &&
                     (shape->image.row_step | shape->depth.image_step) % (i64)sizeof(Pack) == 0;
  return sources;
}

typedef struct Window {
  real pixels[kWindowRows][kWindowColumns];
} Window;

HL_FUNCTION void load_window(const Sources* sources, const HL_GLOBAL char* layer, bool has_pack,
                             Window* window) {
  HL_UNROLL
  for (int i = 0; i < kWindowRows; ++i) {
    const HL_GLOBAL char* row = layer + opaque(sources->rows[i]);
    Pack middle;
    if (has_pack) middle = load_aligned((const HL_GLOBAL real*)(row + sources->columns[RADIUS]));
    HL_UNROLL
    for (int k = 0; k < kWindowColumns; ++k) {
      window->pixels[i][k] = has_pack && k >= RADIUS && k < RADIUS + LANES
                                 ? middle.lane[(k + LANES * RADIUS - RADIUS) % LANES]
                                 : *(const HL_GLOBAL real*)(row + sources->columns[k]);
    }
  }
}

HL_FUNCTION void read_layer(const Work* work, const Sources* sources, const HL_GLOBAL char* volume,
                            i64 z, Window* window) {
  const FilterShape* shape = &work->job->shape;
  const HL_GLOBAL char* layer = layer_at(shape, volume, z);
  const unsigned outside = layer ? (unsigned)opaque((int)sources->outside) : ~0U;
  if (!HL_COMPACT && sources->has_pack) {
    load_window(sources, layer ? layer : volume, true, window);
  } else {
    load_window(sources, layer ? layer : volume, false, window);
  }
  // Few threads fit a multiprocessor, so each asks early for its own rows of a later layer.
  if (z >= 0 && z + kLayersAhead < shape->depth.length) {
    HL_UNROLL
    for (int r = RADIUS; r < RADIUS + ROWS; ++r) {
      prefetch_pixel(layer + kLayersAhead * shape->depth.image_step +
                     (sources->rows[r] + (int)sources->columns[RADIUS]));
    }
  }
  if (outside == 0) return;
  HL_UNROLL
  for (int cell = 0; cell < kWindowRows * kWindowColumns; ++cell) {
    const int i = cell / kWindowColumns, k = cell % kWindowColumns;
    if ((outside & (1U << k | 1U << (kWindowColumns + i))) != 0)
      window->pixels[i][k] = work->constants->cval;
  }
}

// Sets `sums` to `earlier` plus the window's terms under one layer of the filter.
HL_FUNCTION void add_layer(Pack* sums, const Pack* earlier, const Window* window,
                           const HL_LOCAL real* taps, bool skips_zeros) {
  real own[ROWS * LANES];
  HL_UNROLL
  for (int cell = 0; cell < ROWS * LANES; ++cell) own[cell] = 0;
  HL_UNROLL
  for (int tap = 0; tap < kSide * kSide; ++tap) {
    const int i = tap / kSide;
    const int j = tap % kSide;
    const real weight = load_local(taps + i * kTapPitch + j / LANES * LANES).lane[j % LANES];
    if (skips_zeros && weight == 0) continue;
    HL_UNROLL
    for (int cell = 0; cell < ROWS * LANES; ++cell)
      own[cell] =
          multiply_add(weight, window->pixels[cell / LANES + i][cell % LANES + j], own[cell]);
  }
  HL_UNROLL
  for (int cell = 0; cell < ROWS * LANES; ++cell)
    sums[cell / LANES].lane[cell % LANES] = earlier[cell / LANES].lane[cell % LANES] + own[cell];
}

// The same for all layers of the filter, whose sums take turns in shared memory. That leaves the
// registers to a taller patch, which shares more loads. Gives the sums that have met the last
// layer.
HL_FUNCTION void add_layers_in_turn(const Work* work, const Window* window, int step, int count,
                                    Pack* sums) {
  HL_LOCAL real* own = work->shared + kSide * kSide * kTapPitch + ITEM * LANES;
  int d = max(step - count + 1, 0);
  int slot = (step - d) % kSide;
  HL_NO_UNROLL
  for (; d <= min(step, kSide - 1); ++d, slot = slot == 0 ? kSide - 1 : slot - 1) {
    HL_LOCAL real* held = own + slot * ROWS * THREADS * LANES;
    Pack earlier[ROWS];
    HL_UNROLL
    for (int r = 0; r < ROWS; ++r) {
      HL_UNROLL
      for (int k = 0; k < LANES; ++k) earlier[r].lane[k] = 0;
      if (d > 0) earlier[r] = load_local(held + r * THREADS * LANES);
    }
    add_layer(sums, earlier, window, work->shared + d * kSide * kTapPitch, !DENSE);
    HL_UNROLL
    for (int r = 0; r < ROWS; ++r) store_local(sums[r], held + r * THREADS * LANES);
  }
}

// A quick test of whether the flat rule may change any of a patch's sums.
typedef struct FlatTest {
  real level, zone;
  int layer;   // of the anchors, from the outputs'
  int offset;  // of the first anchor in that layer, or INT_MIN if they are not all inside it
} FlatTest;

HL_FUNCTION FlatTest flat_test_of(const Work* work, const Patch* patch) {
  const FilterShape* shape = &work->job->shape;
  const FlatRule rule = read_rule(work->weights + kFlatRule);
  const int weights_row = (int)rule.anchor / (int)shape->filter_columns;
  const i64 row = patch->y - shape->top + weights_row % (int)shape->filter_rows;
  const i64 column = patch->x - shape->left + (int)rule.anchor % (int)shape->filter_columns;
  const bool is_inside = row >= 0 && row + ROWS <= shape->image.rows && column >= 0 &&
                         column + LANES <= shape->image.columns;
  const FlatTest test = {
      rule.level, rule.zone, weights_row / (int)shape->filter_rows - (int)shape->depth.before,
      is_inside ? (int)(row * shape->image.row_step + column * (i64)sizeof(real)) : INT_MIN};
  return test;
}

// Returns false if they are not all in the volume.
HL_FUNCTION bool read_anchors(const FilterShape* shape, const FlatTest* test,
                              const HL_GLOBAL char* volume, i64 z, Pack* anchors) {
  const HL_GLOBAL char* layer = layer_at(shape, volume, z + test->layer);
  if (!layer || test->offset == INT_MIN) return false;
  HL_UNROLL
  for (int r = 0; r < ROWS; ++r) {
    anchors[r] =
        load_pack((const HL_GLOBAL real*)(layer + test->offset + r * shape->image.row_step), LANES);
  }
  return true;
}

HL_FUNCTION bool may_be_flat(const FlatTest* test, const Pack* sums, const Pack* anchors) {
  const FlatRule rule = {test->level, 0, 0, test->zone, 0};
  bool is_near = false;
  HL_UNROLL
  for (int r = 0; r < ROWS; ++r) {
    HL_UNROLL
    for (int k = 0; k < LANES; ++k)
      is_near |= is_near_flat(sums[r].lane[k], anchors[r].lane[k], &rule);
  }
  return is_near;
}

// Makes `count` layers of outputs, from patch.z on. Returns a bit for each whose sums it has stored
// unscaled, for the flat rule: that would take registers from this loop.
HL_FUNCTION u64 slide_down(const Work* work, Patch patch, int count) {
  const FilterShape* shape = &work->job->shape;
  const Sources sources = sources_of(work, &patch);
  const i64 front = patch.z - shape->depth.before - work->job->sum.pad_front;
  const FlatTest test = flat_test_of(work, &patch);
  const real restore = work->weights[kRestore];
  const int rows = (int)min(shape->out.rows - patch.y, (i64)ROWS);
  const int columns = (int)min(shape->out.columns - patch.x, (i64)LANES);
  HL_GLOBAL char* out = patch.out + patch.y * shape->out.row_step + patch.x * (i64)sizeof(real);
  u64 unfinished = 0;
  // sums[d + 1] is of the output that has just met the filter's layer d.
  Pack sums[kSide + 1][ROWS];
  HL_UNROLL
  for (int cell = 0; cell < (kSide + 1) * ROWS * LANES; ++cell)
    sums[cell / (ROWS * LANES)][cell / LANES % ROWS].lane[cell % LANES] = 0;
  HL_NO_UNROLL
  for (int step = 0; step < count + kSide - 1; ++step) {
    Window window;
    read_layer(work, &sources, patch.image, front + step, &window);
    const int made = step - (kSide - 1);
    Pack anchors[ROWS];
    const bool has_anchors =
        test.zone > 0 && read_anchors(shape, &test, patch.image, patch.z + made, anchors);
    if (RADIUS > 1) {
      add_layers_in_turn(work, &window, step, count, sums[kSide]);
    } else {
      HL_UNROLL
      for (int d = kSide - 1; d >= 0; --d)
        add_layer(sums[d + 1], sums[d], &window, work->shared + d * kSide * kTapPitch, !DENSE);
    }
    if (made < 0) continue;
    const bool is_left =
        test.zone > 0 && (!has_anchors || may_be_flat(&test, sums[kSide], anchors));
    if (is_left) unfinished |= (u64)1 << made;
    HL_UNROLL
    for (int r = 0; r < ROWS; ++r) {
      HL_UNROLL
      for (int k = 0; k < LANES; ++k) sums[kSide][r].lane[k] *= is_left ? 1 : restore;
      if (r < rows)
        store_pack(sums[kSide][r], (HL_GLOBAL real*)(out + r * shape->out.row_step), columns);
    }
    out += shape->depth.out_step;
  }
  return unfinished;
}

HL_FUNCTION void finish_layers(const Work* work, Patch patch, u64 unfinished) {
  const FilterShape* shape = &work->job->shape;
  const FlatRule rule = read_rule(work->weights + kFlatRule);
  HL_NO_UNROLL
  for (; unfinished != 0; unfinished >>= 1, ++patch.z, patch.out += shape->depth.out_step) {
    if ((unfinished & 1) == 0) continue;
    Pack sums[ROWS];
    HL_UNROLL
    for (int r = 0; r < ROWS; ++r) {
      const HL_GLOBAL char* row = patch.out + (patch.y + r) * shape->out.row_step;
      sums[r] = load_pack((const HL_GLOBAL real*)row + patch.x,
                          patch.y + r < shape->out.rows ? shape->out.columns - patch.x : 0);
    }
    store_patch(work, &patch, &rule, work->weights[kRestore], sums);
  }
}

HL_FUNCTION void run(const Work* call) {
  const FilterJob* job = call->job;
  const FilterShape* shape = &job->shape;
  const i64 in_layer = job->sum.across * job->sum.down;
  const Place place = place_of(job, call->group, in_layer * job->slices);
  const Offsets at = offsets_at(&shape->loop, place.plane);
  const Work work = with_filter(call, at.of[2]);
  stage_taps(&work);
  sync_group();

  const i64 slice = quotient(place.part, in_layer);
  const i64 i = quotient(place.part - slice * in_layer, job->sum.across);
  const i64 j = place.part - slice * in_layer - i * job->sum.across;
  const i64 z = slice * job->sum.iterations;
  const Patch patch = {work.image + at.of[0],
                       work.out + at.of[1] + z * shape->depth.out_step,
                       true,
                       z,
                       (i * (THREADS / kThreadsAcross) + ITEM / kThreadsAcross) * ROWS,
                       (j * kThreadsAcross + ITEM % kThreadsAcross) * LANES};
  if (patch.y < shape->out.rows && patch.x < shape->out.columns) {
    const int count = (int)min(job->sum.iterations, shape->depth.outputs - z);
    finish_layers(&work, patch, slide_down(&work, patch, count));
  }
  HL_END_OF_GROUP
}
