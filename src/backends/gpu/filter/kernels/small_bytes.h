// Small filters from bytes to bytes, with CHANNELS interleaved, as a square of side 2 RADIUS + 1. A
// thread goes down a strip 16 bytes wide and converts each row once, keeping the sums of unfinished
// outputs in registers. Rows must be whole aligned packs, the square centred and in the kernel's
// arguments, and cval a byte. Bytes are finite, so zero weights need no test.
#include "backends/gpu/filter/kernels/work.h"

enum {
  kSide = 2 * RADIUS + 1,
  kBytes = 16,
  kReach = RADIUS * CHANNELS,
  kHaloWords = (kReach + 3) / 4,
  kWords = kBytes / 4 + 2 * kHaloWords,
  kThreadsAcross = 32
};

// Where a thread's halo is, on a side that lies outside the image.
typedef struct Edge {
  bool is_outside;
  int columns[RADIUS];
} Edge;

HL_FUNCTION Edge edge_at(const FilterShape* shape, bool is_outside, i64 first_column) {
  Edge edge = {is_outside, {0}};
  HL_UNROLL
  for (int p = 0; p < RADIUS; ++p) {
    if (is_outside)
      edge.columns[p] =
          (int)border_index_out_of_line(shape->border, first_column + p, shape->image.columns);
  }
  return edge;
}

// Reads a halo whose first byte is `skipped` bytes into `words`. Inside the image it is at `from`.
HL_FUNCTION void read_halo(const Edge* edge, const HL_GLOBAL unsigned char* row, int from,
                           unsigned cval, int skipped, unsigned* words) {
  HL_UNROLL
  for (int w = 0; w < kHaloWords; ++w) {
    words[w] = edge->is_outside ? 0 : ((const HL_GLOBAL unsigned*)(row + from))[w];
  }
  if (edge->is_outside) {
    HL_UNROLL
    for (int k = 0; k < kReach; ++k) {
      const int column = edge->columns[k / CHANNELS];
      const unsigned value = column < 0 ? cval : row[column * CHANNELS + k % CHANNELS];
      words[(skipped + k) / 4] |= value << (skipped + k) % 4 * 8;
    }
  }
}

HL_FUNCTION void read_row(const Work* work, const HL_GLOBAL char* image, i64 y, int x,
                          const Edge* edges, unsigned* words) {
  const FilterShape* shape = &work->job->shape;
  const unsigned cval = (unsigned)work->constants->cval;
  y = source_index(shape->border, y, shape->image.rows);
  HL_UNROLL
  for (int w = 0; w < kWords; ++w) words[w] = cval * 0x01010101U;
  if (y < 0) return;
  const HL_GLOBAL unsigned char* row =
      (const HL_GLOBAL unsigned char*)image + y * shape->image.row_step;
  const uint4 centre = *(const HL_GLOBAL uint4*)(row + x);
  words[kHaloWords] = centre.x;
  words[kHaloWords + 1] = centre.y;
  words[kHaloWords + 2] = centre.z;
  words[kHaloWords + 3] = centre.w;
  read_halo(&edges[0], row, x - 4 * kHaloWords, cval, 4 * kHaloWords - kReach, words);
  read_halo(&edges[1], row, x + kBytes, cval, 0, words + kWords - kHaloWords);
}

// Adds a row of pixels to the output rows that it reaches. Row i of `sums` has been through the
// filter's rows up to i, so each row moves up one place, and the last one is complete.
HL_FUNCTION void add_row(real* sums, const real* taps, const unsigned* words) {
  real pixels[kBytes + 2 * kReach];
  HL_UNROLL
  for (int k = 0; k < kBytes + 2 * kReach; ++k) {
    const int index = 4 * kHaloWords - kReach + k;
    pixels[k] = from_byte(words[index / 4], index % 4);
  }
  HL_UNROLL
  for (int i = kSide - 1; i >= 0; --i) {
    HL_UNROLL
    for (int cell = 0; cell < kSide * kBytes; ++cell) {
      const int j = cell / kBytes;
      const int k = cell % kBytes;
      const real sum = j > 0 ? sums[i * kBytes + k] : i > 0 ? sums[(i - 1) * kBytes + k] : 0;
      sums[i * kBytes + k] = multiply_add(taps[i * kSide + j], pixels[k + j * CHANNELS], sum);
    }
  }
}

HL_FUNCTION void write_row(const real* sums, real restore, HL_GLOBAL char* to) {
  uint4 pack;
  pack.x = to_bytes(sums, restore);
  pack.y = to_bytes(sums + 4, restore);
  pack.z = to_bytes(sums + 8, restore);
  pack.w = to_bytes(sums + 12, restore);
  *(HL_GLOBAL uint4*)to = pack;
}

HL_FUNCTION void run(const Work* work) {
  const FilterJob* job = work->job;
  const FilterShape* shape = &job->shape;
  const Place place = place_of(job, work->group, job->sum.across * job->sum.down);
  const Offsets plane = offsets_at(&shape->loop, place.plane * CHANNELS);
  const i64 group_row = quotient(place.part, job->sum.across);
  const i64 y =
      (group_row * (THREADS / kThreadsAcross) + ITEM / kThreadsAcross) * job->sum.iterations;
  const int x =
      ((int)(place.part - group_row * job->sum.across) * kThreadsAcross + ITEM % kThreadsAcross) *
      kBytes;
  const int width = (int)shape->out.columns * CHANNELS;
  if (y >= shape->out.rows || x >= width) return;

  const Edge edges[2] = {edge_at(shape, x == 0, -RADIUS),
                         edge_at(shape, x + kBytes == width, shape->image.columns)};
  const int rows = (int)min(job->sum.iterations, shape->out.rows - y);
  HL_GLOBAL char* to = work->out + plane.of[1] + y * shape->out.row_step + x;
  real sums[kSide * kBytes];
  HL_UNROLL
  for (int cell = 0; cell < kSide * kBytes; ++cell) sums[cell] = 0;
  unsigned next[kWords];
  read_row(work, work->image + plane.of[0], y - RADIUS, x, edges, next);
  HL_NO_UNROLL
  for (int row = -2 * RADIUS; row < rows; ++row) {
    unsigned words[kWords];
    HL_UNROLL
    for (int w = 0; w < kWords; ++w) words[w] = next[w];
    // Load one row ahead, so that the arithmetic hides the latency.
    read_row(work, work->image + plane.of[0], y + row + RADIUS + 1, x, edges, next);
    add_row(sums, work->constants->taps, words);
    if (row >= 0) {
      write_row(sums + (kSide - 1) * kBytes, work->constants->restore, to);
      to += shape->out.row_step;
    }
  }
}
