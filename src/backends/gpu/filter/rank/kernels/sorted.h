// Any rank of any footprint of up to SIDE pixels. A thread sorts one output's pixels in its
// registers. The table has the rank for each count of missing pixels, and then the taps.
#include "backends/gpu/filter/rank/kernels/work.h"

HL_FUNCTION void load_inside(const HL_GLOBAL int* taps, int count, const HL_GLOBAL char* corner,
                             int bytes, real* bits) {
  HL_UNROLL
  for (int k = 0; k < SIDE; ++k)
    bits[k] = k < count ? load_bits(bytes, corner + taps[k * kTapFields + kTapOffset]) : 0;
}

// The first tap of the footprint's box is at (front, top, left).
HL_FUNCTION void load_footprint(const Work* work, const HL_GLOBAL char* image, i64 front, i64 top,
                                i64 left, real* bits) {
  const RankJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const int count = (int)job->count;
  const HL_GLOBAL int* taps = work->table + count + 1;
  const HL_GLOBAL char* corner = image + front * shape->depth.image_step +
                                 top * shape->image.row_step + left * shape->image.column_step;
  if (HL_COMPACT || front < 0 || front + shape->depth.taps > shape->depth.length || top < 0 ||
      top + shape->filter_rows > shape->image.rows || left < 0 ||
      left + shape->filter_columns > shape->image.columns) {
    HL_UNROLL
    for (int k = 0; k < SIDE; ++k) bits[k] = 0;
    // Registers cannot be indexed, so the pixels are shifted in.
    HL_NO_UNROLL
    for (int tap = count - 1; tap >= 0; --tap) {
      const HL_GLOBAL int* at = taps + tap * kTapFields;
      HL_UNROLL
      for (int k = SIDE - 1; k > 0; --k) bits[k] = bits[k - 1];
      bits[0] =
          bits_at(job, image, front + at[kTapLayer], top + at[kTapRow], left + at[kTapColumn]);
    }
  } else if (is_wide(job)) {
    load_inside(taps, count, corner, 4, bits);
  } else if (job->bytes == 2) {
    load_inside(taps, count, corner, 2, bits);
  } else {
    load_inside(taps, count, corner, 1, bits);
  }
}

HL_FUNCTION void make_output(const Work* work, const Tile* tile, i64 y, i64 x) {
  const RankJob* job = work->job;
  const FilterShape* shape = &job->shape;
  real keys[SIDE], sorted[SIDE];
  load_footprint(work, tile->image, tile->z - shape->depth.before, y - shape->top, x - shape->left,
                 keys);
  to_keys(&job->keying, keys, SIDE);
  HL_UNROLL
  for (int k = 0; k < SIDE; ++k) keys[k] = k < (int)job->count ? keys[k] : highest_key();
  run_network(keys, sorted);
  int missing = 0;
  if (sorted[0] < (real)job->keying.valid) {
    HL_UNROLL
    for (int k = 0; k < SIDE; ++k) missing += sorted[k] < (real)job->keying.valid ? 1 : 0;
  }
  const int rank = work->table[missing];
  real key = (real)job->keying.missing;
  HL_UNROLL
  for (int k = 0; k < SIDE; ++k) key = k <= rank ? sorted[k] : key;
  store_key(job, key, output_at(shape, tile, tile->z, y, x));
}

// A tile is one row, or else kPatchesAcross wide.
HL_FUNCTION void run(const Work* work) {
  const RankJob* job = work->job;
  const Tile tile = tile_at(work, work->group);
  HL_NO_UNROLL
  for (int cell = ITEM; cell < kSortedOutputs * THREADS; cell += THREADS) {
    const int row = job->rows == 1 ? 0 : cell / kPatchesAcross;
    const i64 y = tile.y + row, x = tile.x + cell - row * kPatchesAcross;
    if (y >= job->shape.out.rows || x >= job->shape.out.columns) break;
    make_output(work, &tile, y, x);
  }
}
