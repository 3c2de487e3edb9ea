// Filters of up to 7 x 7 x 7 on dense rows of `real`. A thread slides its patch down the depth of
// the volume, with one sum for each layer of the filter, so it reads each layer of its window only
// once. Each layer's terms are summed apart and then added, which is the order that tiled.h has
// too. With DENSE the filter fills the cube, and none of its weights is zero.
#include "backends/gpu/filter/kernels/patch.h"

enum { kWindowRows = ROWS + 2 * RADIUS, kTapPitch = (kSide + 3) / 4 * 4 };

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

// Where the window's pixels are in any layer. The constant border has -1.
typedef struct Sources {
  int rows[kWindowRows];
  int columns[kWindowColumns];
  bool has_pack;  // the middle of each row is one aligned pack
} Sources;

HL_FUNCTION Sources sources_of(const Work* work, const Patch* patch) {
  const FilterJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const i64 top = patch->y - shape->top - job->sum.pad_top;
  const i64 left = patch->x - shape->left - job->sum.pad_left;
  Sources sources;
  HL_UNROLL
  for (int i = 0; i < kWindowRows; ++i)
    sources.rows[i] = (int)source_index(shape->border, top + i, shape->image.rows);
  HL_UNROLL
  for (int k = 0; k < kWindowColumns; ++k)
    sources.columns[k] = (int)source_index(shape->border, left + k, shape->image.columns);
  sources.has_pack = left + RADIUS >= 0 && left + RADIUS + LANES <= shape->image.columns &&
                     is_pack_aligned(patch->image + (left + RADIUS) * (i64)sizeof(real)) &&
                     (shape->image.row_step | shape->depth.image_step) % (i64)sizeof(Pack) == 0;
  return sources;
}

typedef struct Window {
  real pixels[kWindowRows][kWindowColumns];
} Window;

HL_FUNCTION void load_window(const Work* work, const Sources* sources, const HL_GLOBAL char* layer,
                             bool has_pack, Window* window) {
  const real cval = work->constants->cval;
  HL_UNROLL
  for (int i = 0; i < kWindowRows; ++i) {
    const bool has_row = layer && sources->rows[i] >= 0;
    const HL_GLOBAL real* row =
        (const HL_GLOBAL real*)(layer + sources->rows[i] * work->job->shape.image.row_step);
    Pack middle;
    HL_UNROLL
    for (int k = 0; k < LANES; ++k) middle.lane[k] = cval;
    if (has_pack && has_row) middle = load_aligned(row + sources->columns[RADIUS]);
    HL_UNROLL
    for (int k = 0; k < kWindowColumns; ++k) {
      window->pixels[i][k] = has_pack && k >= RADIUS && k < RADIUS + LANES
                                 ? middle.lane[(k + LANES * RADIUS - RADIUS) % LANES]
                             : has_row && sources->columns[k] >= 0 ? row[sources->columns[k]]
                                                                   : cval;
    }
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

// Makes `count` layers of outputs, from patch.z on.
HL_FUNCTION void slide_down(const Work* work, Patch patch, int count) {
  const FilterShape* shape = &work->job->shape;
  const Sources sources = sources_of(work, &patch);
  const i64 front = patch.z - shape->depth.before - work->job->sum.pad_front;
  const FlatRule rule = read_rule(work->weights + kFlatRule);
  const real restore = work->weights[kRestore];
  // sums[d + 1] is of the output that has just met the filter's layer d.
  Pack sums[kSide + 1][ROWS];
  HL_UNROLL
  for (int cell = 0; cell < (kSide + 1) * ROWS * LANES; ++cell)
    sums[cell / (ROWS * LANES)][cell / LANES % ROWS].lane[cell % LANES] = 0;
  HL_NO_UNROLL
  for (int step = 0; step < count + kSide - 1; ++step) {
    const HL_GLOBAL char* layer = layer_at(shape, patch.image, front + step);
    Window window;
    if (!HL_COMPACT && sources.has_pack) {
      load_window(work, &sources, layer, true, &window);
    } else {
      load_window(work, &sources, layer, false, &window);
    }
    HL_UNROLL
    for (int d = kSide - 1; d >= 0; --d) {
      if (RADIUS == 1 || (step >= d && step - d < count))
        add_layer(sums[d + 1], sums[d], &window, work->shared + d * kSide * kTapPitch, !DENSE);
    }
    if (step < kSide - 1) continue;
    store_patch(work, &patch, &rule, restore, sums[kSide]);
    patch.out += shape->depth.out_step;
    ++patch.z;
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
  if (patch.y < shape->out.rows && patch.x < shape->out.columns)
    slide_down(&work, patch, (int)min(job->sum.iterations, shape->depth.outputs - z));
  HL_END_OF_GROUP
}
