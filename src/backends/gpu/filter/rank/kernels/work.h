// What every kernel of the rank filters starts from. They have the vocabulary of
// gpu/filter/kernels/work.h, with `real` as the type of a key, run_network(in, out) and
// popcount(word).
#include "backends/gpu/filter/kernels/borders.h"
#include "formulas/filter/keys.h"

typedef struct Work {
  i64 group;
  const HL_GLOBAL char* image;
  HL_GLOBAL char* out;
  const HL_GLOBAL int* table;
  // For each tile of a batch: its sorted keys, the place of each, and the rank of each place.
  HL_GLOBAL real* keys;
  HL_GLOBAL int* places;
  HL_GLOBAL int* ranks;
  HL_LOCAL real* shared;
  const RankJob* job;
} Work;

typedef struct Tile {
  const HL_GLOBAL char* image;  // the plane or the volume
  HL_GLOBAL char* out;
  i64 z, y, x;  // of the first output
} Tile;

HL_FUNCTION Tile tile_at(const Work* work, i64 number) {
  const RankJob* job = work->job;
  const i64 part = job->together > 1 ? quotient(number, job->together) : number;
  const i64 line = quotient(part, job->across);
  const i64 sheet = job->shape.loop.count * job->deep > 1 ? quotient(line, job->down) : 0;
  const i64 volume = job->deep > 1 ? quotient(sheet, job->deep) : sheet;
  const Offsets at = offsets_at(&job->shape.loop, (volume - part) * job->together + number);
  const Tile tile = {
      work->image + at.of[0], work->out + at.of[1], (sheet - volume * job->deep) * job->layers,
      (line - sheet * job->down) * job->rows, (part - line * job->across) * job->columns};
  return tile;
}

HL_FUNCTION HL_GLOBAL char* output_at(const FilterShape* shape, const Tile* tile, i64 z, i64 y,
                                      i64 x) {
  return tile->out + z * shape->depth.out_step + y * shape->out.row_step +
         x * shape->out.column_step;
}

HL_FUNCTION real highest_key() { return ~(real)0; }

// Whether a pixel is as wide as a key. Otherwise it has one or two bytes.
HL_FUNCTION bool is_wide(const RankJob* job) { return sizeof(real) == 8 || job->bytes == 4; }

HL_FUNCTION real load_bits(int bytes, const HL_GLOBAL char* from) {
  if (sizeof(real) == 8 || bytes == 4) return *(const HL_GLOBAL real*)from;
  return bytes == 2 ? (real) * (const HL_GLOBAL unsigned short*)from << 16
                    : (real) * (const HL_GLOBAL unsigned char*)from << 24;
}

HL_FUNCTION void store_bits(real bits, int bytes, HL_GLOBAL char* to) {
  if (sizeof(real) == 8 || bytes == 4) {
    *(HL_GLOBAL real*)to = bits;
  } else if (bytes == 2) {
    *(HL_GLOBAL unsigned short*)to = (unsigned short)(bits >> 16);
  } else {
    *(HL_GLOBAL unsigned char*)to = (unsigned char)(bits >> 24);
  }
}

// These two convert `count` values in place, which must be a constant.
HL_FUNCTION void to_keys(const Keying* keying, real* values, int count) {
  HL_UNROLL
  for (int k = 0; k < count; ++k) values[k] = plain_key(values[k], keying);
  if (keying->hole_width == 0) return;
  HL_UNROLL
  for (int k = 0; k < count; ++k) values[k] = with_nodata(values[k], keying);
}

HL_FUNCTION void to_bits(const Keying* keying, real* values, int count) {
  if (keying->hole_width == 0) {
    HL_UNROLL
    for (int k = 0; k < count; ++k) values[k] = plain_bits(values[k], keying);
  } else {
    HL_UNROLL
    for (int k = 0; k < count; ++k) values[k] = bits_with_nodata(values[k], keying);
  }
}

// Of any pixel of the padded volume.
HL_FUNCTION real bits_at(const RankJob* job, const HL_GLOBAL char* volume, i64 z, i64 y, i64 x) {
  const FilterShape* shape = &job->shape;
  const HL_GLOBAL char* layer = layer_at(shape, volume, z);
  const i64 row = source_index(shape->border, y, shape->image.rows);
  const i64 column = source_index(shape->border, x, shape->image.columns);
  if (!layer || row < 0 || column < 0) return (real)job->keying.cval;
  return load_bits((int)job->bytes,
                   layer + row * shape->image.row_step + column * shape->image.column_step);
}

HL_FUNCTION void store_key(const RankJob* job, real key, HL_GLOBAL char* to) {
  to_bits(&job->keying, &key, 1);
  store_bits(key, (int)job->bytes, to);
}
