// Filters of up to 7 x 7 on dense rows of `real`, padded to a square of side 2 RADIUS + 1. A thread
// reads each row of its patch's pixels once, with wide loads, and its neighbours' loads of the same
// halo hit in L1, so it needs no shared memory or barrier. With DENSE the weights are kernel
// arguments, and none of them is zero. With PACKED the planes are tiny, and a group's threads take
// the patches of one after another.
#include "backends/gpu/filter/kernels/patch.h"

enum { kHalo = (RADIUS + LANES - 1) / LANES };  // in packs

// Loads the square's weights. Returns whether any of them may be zero.
HL_FUNCTION bool read_taps(const Work* work, real* taps) {
  const FilterJob* job = work->job;
  const int rows = (int)job->shape.filter_rows;
  const int columns = (int)job->shape.filter_columns;
  const int pitch = (int)weights_pitch(columns);
  const HL_GLOBAL real* weights = work->weights + kFirstTap;
  bool has_zeros = !DENSE;
  if (DENSE || !work->weights) {
    HL_UNROLL
    for (int tap = 0; tap < kSide * kSide; ++tap) taps[tap] = work->constants->taps[tap];
  } else if (rows * columns == kSide * kSide) {
    has_zeros = work->weights[kHasZeros] != 0;
    HL_UNROLL
    for (int tap = 0; tap < kSide * kSide; ++tap) {
      const int j = tap % kSide;
      taps[tap] = load_aligned(weights + tap / kSide * padded_taps(kSide) + j / LANES * LANES)
                      .lane[j % LANES];
    }
  } else {
    HL_UNROLL
    for (int tap = 0; tap < kSide * kSide; ++tap) {
      const int i = tap / kSide - (int)job->sum.pad_top;
      const int j = tap % kSide - (int)job->sum.pad_left;
      // Taps outside the filter read the zero that follows its last row.
      taps[tap] =
          weights[(unsigned)i < (unsigned)rows && (unsigned)j < (unsigned)columns ? i * pitch + j
                                                                                  : rows * pitch];
    }
  }
  return has_zeros;
}

// Adds row i of the window to the rows of the patch that it reaches.
HL_FUNCTION void add_row(Pack* sums, const real* taps, int i, const real* pixels,
                         bool skips_zeros) {
  HL_UNROLL
  for (int r = 0; r < ROWS; ++r) {
    if (i < r || i - r >= kSide) continue;
    HL_UNROLL
    for (int j = 0; j < kSide; ++j) {
      const real weight = taps[(i - r) * kSide + j];
      HL_UNROLL
      for (int k = 0; k < LANES; ++k) {
        const real sum = multiply_add(weight, pixels[k + j], sums[r].lane[k]);
        sums[r].lane[k] = !skips_zeros || weight != 0 ? sum : sums[r].lane[k];
      }
    }
  }
}

// For a window that is inside the image. `centre` is the aligned pack in the middle of its top row.
HL_FUNCTION void sum_inside(Pack* sums, const real* taps, const HL_GLOBAL char* centre,
                            i64 row_step, bool skips_zeros) {
  HL_UNROLL
  for (int i = 0; i < ROWS + 2 * RADIUS; ++i) {
    const HL_GLOBAL real* row = (const HL_GLOBAL real*)(centre + i * row_step);
    Pack packs[2 * kHalo + 1];
    HL_UNROLL
    for (int p = 0; p <= 2 * kHalo; ++p) packs[p] = load_aligned(row + (p - kHalo) * LANES);
    real pixels[kWindowColumns];
    HL_UNROLL
    for (int k = 0; k < kWindowColumns; ++k) {
      const int index = kHalo * LANES - RADIUS + k;
      pixels[k] = packs[index / LANES].lane[index % LANES];
    }
    add_row(sums, taps, i, pixels, skips_zeros);
  }
}

// For any window and alignment. Its first pixel is at (top, left).
HL_FUNCTION void sum_anywhere(Pack* sums, const real* taps, const Work* work,
                              const HL_GLOBAL char* image, i64 top, i64 left) {
  const FilterShape* shape = &work->job->shape;
  int columns[kWindowColumns];
  HL_UNROLL
  for (int k = 0; k < kWindowColumns; ++k) {
    columns[k] = (int)source_index(shape->border, left + k, shape->image.columns);
  }
  HL_UNROLL
  for (int i = 0; i < ROWS + 2 * RADIUS; ++i) {
    const i64 y = source_index(shape->border, top + i, shape->image.rows);
    const HL_GLOBAL real* row = (const HL_GLOBAL real*)(image + y * shape->image.row_step);
    real pixels[kWindowColumns];
    HL_UNROLL
    for (int k = 0; k < kWindowColumns; ++k) {
      pixels[k] = y >= 0 && columns[k] >= 0 ? row[columns[k]] : work->constants->cval;
    }
    add_row(sums, taps, i, pixels, !DENSE);
  }
}

HL_FUNCTION FlatRule rule_of(const Work* work) {
  const Constants* constants = work->constants;
  const FlatRule given = {constants->level, 0, constants->snap, constants->zone,
                          work->job->sum.anchor};
  return DENSE || !work->weights ? given : read_rule(work->weights + kFlatRule);
}

HL_FUNCTION void run(const Work* call) {
  const FilterJob* job = call->job;
  const FilterShape* shape = &job->shape;
  const i64 parts = job->sum.across * job->sum.down;
  const i64 number = PACKED ? call->group * THREADS + ITEM : call->group;
  if (PACKED && number >= shape->loop.count * parts) return;
  const Place place = place_of(job, number, parts);
  const Offsets plane = offsets_at(&shape->loop, place.plane);
  const Work own = with_filter(call, DENSE ? 0 : plane.of[2]);
  const Work* work = &own;
  const i64 group_row = quotient(place.part, job->sum.across);
  const i64 y =
      (PACKED ? group_row : group_row * (THREADS / kThreadsAcross) + ITEM / kThreadsAcross) * ROWS;
  const i64 first_x =
      (place.part - group_row * job->sum.across) * (PACKED ? 1 : kThreadsAcross) * LANES;
  const i64 x = first_x + (PACKED ? 0 : ITEM % kThreadsAcross * LANES);
  if (y >= shape->out.rows || x >= shape->out.columns) return;

  const i64 top = y - shape->top - job->sum.pad_top;
  const i64 shift = RADIUS - shape->left - job->sum.pad_left;
  const HL_GLOBAL char* image = work->image + plane.of[0];
  const HL_GLOBAL char* centre =
      image + top * shape->image.row_step + (x + shift) * (i64)sizeof(real);
  // A row of 32 threads takes one path together, since a divergent warp would pay for both.
  const bool is_inside =
      !PACKED && top >= 0 && top + ROWS + 2 * RADIUS <= shape->image.rows &&
      first_x + shift >= kHalo * LANES &&
      first_x + shift + (kThreadsAcross + kHalo) * LANES <= shape->image.columns &&
      is_pack_aligned(centre) && shape->image.row_step % sizeof(Pack) == 0;
  real taps[kSide * kSide];
  const bool has_zeros = read_taps(work, taps);
  Pack sums[ROWS];
  HL_UNROLL
  for (int cell = 0; cell < ROWS * LANES; ++cell) sums[cell / LANES].lane[cell % LANES] = 0;
  if (is_inside && !has_zeros) {
    sum_inside(sums, taps, centre, shape->image.row_step, false);
  } else if (is_inside) {
    sum_inside(sums, taps, centre, shape->image.row_step, true);
  } else {
    sum_anywhere(sums, taps, work, image, top, x + shift - RADIUS);
  }

  const real restore = DENSE || !work->weights ? work->constants->restore : work->weights[kRestore];
  const FlatRule rule = rule_of(work);
  const Patch patch = {image, work->out + plane.of[1], false, 0, y, x};
  store_patch(work, &patch, &rule, restore, sums);
}
