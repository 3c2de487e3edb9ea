// What small.h and cube.h share. A thread computes a patch of ROWS rows by one 16-byte pack of
// outputs in registers, under a filter that is padded to sides of 2 RADIUS + 1.
#include "backends/gpu/filter/kernels/work.h"
#include "formulas/filter/flat.h"
#include "backends/gpu/filter/kernels/flat_search.h"

enum { kSide = 2 * RADIUS + 1, kWindowColumns = LANES + 2 * RADIUS, kThreadsAcross = 32 };

typedef struct Patch {
  const HL_GLOBAL char* image;  // the plane or the volume
  HL_GLOBAL char* out;          // the plane or the layer
  bool is_in_volume;
  i64 z, y, x;  // of the first output
} Patch;

// Applies `snapped` to the patch. Returns a bit for each output that finish_patch must still
// handle, in column-major order.
HL_FUNCTION unsigned snap_patch(const Work* work, const Patch* patch, const FlatRule* rule,
                                Pack* sums) {
  const FilterShape* shape = &work->job->shape;
  const int weights_row = (int)rule->anchor / (int)shape->filter_columns;
  const int layer = patch->is_in_volume ? weights_row / (int)shape->filter_rows : 0;
  const HL_GLOBAL char* image =
      patch->is_in_volume ? layer_at(shape, patch->image, patch->z - shape->depth.before + layer)
                          : patch->image;
  const i64 row = patch->y - shape->top + (weights_row - layer * (int)shape->filter_rows);
  const i64 column = patch->x - shape->left + (int)rule->anchor % (int)shape->filter_columns;
  if ((patch->is_in_volume && !image) || row < 0 || row + ROWS > shape->image.rows || column < 0 ||
      column + LANES > shape->image.columns)
    return ~0U >> (32 - ROWS * LANES);
  unsigned unfinished = 0;
  HL_UNROLL
  for (int r = 0; r < ROWS; ++r) {
    const Pack pixels = load_pack(
        (const HL_GLOBAL real*)(image + (row + r) * shape->image.row_step) + column, LANES);
    HL_UNROLL
    for (int k = 0; k < LANES; ++k) {
      bool needs_search = false;
      sums[r].lane[k] = snapped(sums[r].lane[k], pixels.lane[k], rule, &needs_search);
      unfinished |= needs_search ? 1U << (k * ROWS + r) : 0;
    }
  }
  return unfinished;
}

// Searches the footprints of the unfinished outputs, which were stored without the `restore` scale.
HL_FUNCTION void finish_patch(const Work* work, const Patch* patch, const FlatRule* rule,
                              real restore, unsigned unfinished) {
  const FilterShape* shape = &work->job->shape;
  FlatRun flat = no_run(false);
  HL_NO_UNROLL
  for (; unfinished != 0; unfinished &= unfinished - 1) {
    const int cell = lowest_bit(unfinished);
    const i64 row = patch->y + cell % ROWS;
    const i64 column = patch->x + cell / ROWS;
    flat.position = patch->is_in_volume ? cell * kNewLine : cell / ROWS * kNewLine + cell % ROWS;
    if (row >= shape->out.rows || column >= shape->out.columns) continue;
    HL_GLOBAL real* out = (HL_GLOBAL real*)(patch->out + row * shape->out.row_step) + column;
    Footprint footprint = footprint_of(work, patch->image, row, column, shape->filter_columns);
    if (patch->is_in_volume) footprint = in_volume(work, footprint, patch->z);
    *out = kept_flat(work, &footprint, &flat, *out, rule) * restore;
  }
}

// Applies the flat rule and the scale to the sums, and stores them.
HL_FUNCTION void store_patch(const Work* work, const Patch* patch, const FlatRule* rule,
                             real restore, Pack* sums) {
  const Plane* out = &work->job->shape.out;
  const unsigned unfinished = rule->zone > 0 ? snap_patch(work, patch, rule, sums) : 0;
  if (unfinished == 0) {
    HL_UNROLL
    for (int cell = 0; cell < ROWS * LANES; ++cell)
      sums[cell / LANES].lane[cell % LANES] *= restore;
  } else {
    HL_UNROLL
    for (int cell = 0; cell < ROWS * LANES; ++cell)
      sums[cell % ROWS].lane[cell / ROWS] *= (unfinished >> cell & 1) != 0 ? 1 : restore;
  }
  HL_UNROLL
  for (int r = 0; r < ROWS; ++r) {
    HL_GLOBAL char* row = patch->out + (patch->y + r) * out->row_step;
    if (patch->y + r < out->rows)
      store_pack(sums[r], (HL_GLOBAL real*)row + patch->x, out->columns - patch->x);
  }
  if (unfinished != 0) finish_patch(work, patch, rule, restore, unfinished);
}
