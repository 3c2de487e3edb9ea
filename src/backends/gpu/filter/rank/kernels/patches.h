// The median or the minimum of a small square or cube, of LAYERS x SIDE x SIDE. A thread makes a
// patch of ROWS rows by one 16-byte pack of outputs, by one network in its registers. Its
// neighbours' loads of the same halo hit in L1, so it needs no shared memory or barrier.
#include "backends/gpu/filter/rank/kernels/work.h"

enum {
  kRadius = SIDE / 2,
  kHalo = (kRadius + LANES - 1) / LANES,  // in packs
  kWindowRows = ROWS + SIDE - 1,
  kWindowColumns = LANES + SIDE - 1,
  kWindow = LAYERS * kWindowRows * kWindowColumns
};

// For a window that is inside dense rows. `centre` is the aligned pack in the middle of its first.
// A halo of one pixel may be anywhere in the row, at `before` and `after` from that pack.
HL_FUNCTION void load_packs(const FilterShape* shape, const HL_GLOBAL char* centre, i64 before,
                            i64 after, real* bits) {
  HL_UNROLL
  for (int i = 0; i < LAYERS * kWindowRows; ++i) {
    const HL_GLOBAL real* row =
        (const HL_GLOBAL real*)(centre + i / kWindowRows * shape->depth.image_step +
                                i % kWindowRows * shape->image.row_step);
    Pack packs[2 * kHalo + 1];
    HL_UNROLL
    for (int p = 0; p <= 2 * kHalo; ++p) {
      if (kRadius > 1 || p == kHalo) packs[p] = load_aligned(row + (p - kHalo) * LANES);
    }
    if (kRadius == 1) {
      packs[0].lane[LANES - 1] = row[before];
      packs[2].lane[0] = row[after];
    }
    HL_UNROLL
    for (int k = 0; k < kWindowColumns; ++k) {
      const int index = kHalo * LANES - kRadius + k;
      bits[i * kWindowColumns + k] = packs[index / LANES].lane[index % LANES];
    }
  }
}

// Where the window's pixels are, in bytes. Those of the constant border are read from the first
// layer, row or column, and then replaced.
typedef struct Sources {
  i64 layers[LAYERS], rows[kWindowRows], columns[kWindowColumns];
  unsigned outside;  // a bit for each such column, then for each such row, and then each layer
} Sources;

HL_FUNCTION unsigned find_sources(i64 border, i64 first, i64 length, i64 step, int count,
                                  i64* offsets) {
  unsigned outside = 0;
  HL_UNROLL
  for (int k = 0; k < count; ++k) {
    const i64 index = source_index(border, first + k, length);
    offsets[k] = max(index, (i64)0) * step;
    outside |= index < 0 ? 1U << k : 0;
  }
  return outside;
}

HL_FUNCTION void load_pixels(const Sources* sources, const HL_GLOBAL char* image, int bytes,
                             real* bits) {
  HL_UNROLL_FOR_GPU
  for (int i = 0; i < LAYERS * kWindowRows; ++i) {
    const HL_GLOBAL char* row =
        image + sources->layers[i / kWindowRows] + sources->rows[i % kWindowRows];
    HL_UNROLL_FOR_GPU
    for (int k = 0; k < kWindowColumns; ++k)
      bits[i * kWindowColumns + k] = load_bits(bytes, row + sources->columns[k]);
  }
}

// For any window, dtype and strides. Its first pixel is at (front, top, left).
HL_FUNCTION void load_anywhere(const RankJob* job, const HL_GLOBAL char* image, i64 front, i64 top,
                               i64 left, real* bits) {
  const FilterShape* shape = &job->shape;
  const Plane* in = &shape->image;
  Sources sources;
  sources.outside =
      find_sources(shape->border, left, in->columns, in->column_step, kWindowColumns,
                   sources.columns) |
      find_sources(shape->border, top, in->rows, in->row_step, kWindowRows, sources.rows)
          << kWindowColumns |
      find_sources(shape->border, front, shape->depth.length, shape->depth.image_step, LAYERS,
                   sources.layers)
          << (kWindowColumns + kWindowRows);
  if (HL_COMPACT) {
    load_pixels(&sources, image, (int)job->bytes, bits);
  } else if (is_wide(job)) {
    load_pixels(&sources, image, 4, bits);
  } else if (job->bytes == 2) {
    load_pixels(&sources, image, 2, bits);
  } else {
    load_pixels(&sources, image, 1, bits);
  }
  if (sources.outside == 0) return;
  HL_UNROLL_FOR_GPU
  for (int cell = 0; cell < kWindow; ++cell) {
    const int i = cell / kWindowColumns;
    const unsigned own = 1U << cell % kWindowColumns | 1U << (kWindowColumns + i % kWindowRows) |
                         1U << (kWindowColumns + kWindowRows + i / kWindowRows);
    if ((sources.outside & own) != 0) bits[cell] = (real)job->keying.cval;
  }
}

// A bit for each of the `count` outputs along an axis, `apart` bits apart, that read this position.
HL_FUNCTION unsigned readers_of(int position, int count, int apart) {
  unsigned readers = 0;
  HL_UNROLL
  for (int k = 0; k < count; ++k)
    readers |= k <= position && position < k + SIDE ? 1U << k * apart : 0;
  return readers;
}

// A bit for each output that reads a missing pixel.
HL_FUNCTION unsigned find_missing(const real* keys, real valid) {
  real least = keys[0];
  HL_UNROLL
  for (int cell = 1; cell < kWindow; ++cell) least = min(least, keys[cell]);
  if (least >= valid) return 0;
  unsigned missing = 0;
  HL_UNROLL_FOR_GPU
  for (int i = 0; i < LAYERS * kWindowRows; ++i) {
    unsigned columns = 0;
    HL_UNROLL
    for (int k = 0; k < kWindowColumns; ++k)
      columns |= keys[i * kWindowColumns + k] < valid ? readers_of(k, LANES, 1) : 0;
    missing |= columns * readers_of(i % kWindowRows, ROWS, LANES);
  }
  return missing;
}

HL_FUNCTION void store_patch(const RankJob* job, real* keys, HL_GLOBAL char* to, i64 rows,
                             i64 columns) {
  const Plane* out = &job->shape.out;
  to_bits(&job->keying, keys, ROWS * LANES);
  HL_UNROLL
  for (int r = 0; r < ROWS; ++r, to += out->row_step) {
    Pack pack;
    HL_UNROLL
    for (int k = 0; k < LANES; ++k) pack.lane[k] = keys[r * LANES + k];
    if (r >= rows) continue;
    if (is_wide(job) && out->column_step == sizeof(real)) {
      store_pack(pack, (HL_GLOBAL real*)to, columns);
      continue;
    }
    HL_UNROLL
    for (int k = 0; k < LANES; ++k) {
      if (k < columns) store_bits(pack.lane[k], (int)job->bytes, to + k * out->column_step);
    }
  }
}

HL_FUNCTION void run(const Work* work) {
  const RankJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const Plane* in = &shape->image;
  const Tile tile = tile_at(work, work->group);
  const i64 y = tile.y + ITEM / kPatchesAcross * ROWS;
  const i64 x = tile.x + ITEM % kPatchesAcross * LANES;
  if (y >= shape->out.rows || x >= shape->out.columns) return;

  const i64 front = tile.z - shape->depth.before, top = y - shape->top;
  const i64 shift = kRadius - shape->left;
  const HL_GLOBAL char* centre = tile.image + (LAYERS > 1 ? front * shape->depth.image_step : 0) +
                                 top * in->row_step + (x + shift) * (i64)sizeof(real);
  // A row of threads takes one path together, since a divergent warp would pay for both.
  const int margin = kRadius == 1 && shape->border != HL_BORDER_CONSTANT ? 0 : kHalo * LANES;
  const bool has_packs = !HL_COMPACT && is_wide(job) && in->column_step == sizeof(real) &&
                         top >= 0 && top + kWindowRows <= in->rows && tile.x + shift >= margin &&
                         tile.x + shift + kPatchesAcross * LANES + margin <= in->columns &&
                         (LAYERS == 1 || (front >= 0 && front + LAYERS <= shape->depth.length)) &&
                         is_pack_aligned(centre) &&
                         (in->row_step | shape->depth.image_step) % sizeof(Pack) == 0;
  real keys[kWindow], outputs[ROWS * LANES];
  if (has_packs) {
    const i64 middle = x + shift;
    load_packs(shape, centre,
               kRadius == 1 ? source_index(shape->border, middle - 1, in->columns) - middle : 0,
               kRadius == 1 ? source_index(shape->border, middle + LANES, in->columns) - middle : 0,
               keys);
  } else {
    load_anywhere(job, tile.image, front, top, x - shape->left, keys);
  }
  to_keys(&job->keying, keys, kWindow);
  // A minimum needs no help to find missing pixels, whose keys are the lowest.
  const unsigned missing = IS_MEDIAN ? find_missing(keys, (real)job->keying.valid) : 0;
  run_network(keys, outputs);
  if (missing != 0) {
    HL_UNROLL
    for (int k = 0; k < ROWS * LANES; ++k)
      outputs[k] = (missing >> k & 1) != 0 ? (real)job->keying.missing : outputs[k];
  }
  store_patch(job, outputs, output_at(shape, &tile, tile.z, y, x), shape->out.rows - y,
              shape->out.columns - x);
}
