// What every filter kernel starts from. The kernels in this folder are written once, in the common
// subset of CUDA C++ and OpenCL C. A back end defines `real`, THREADS, each kernel's own
// parameters, the formulas, and this vocabulary:
//   HL_GLOBAL  HL_LOCAL  HL_NO_UNROLL  HL_OUT_OF_LINE  HL_END_OF_GROUP
//   ITEM  LANES  REAL_DTYPE  Pack  leading_zeros(value)
//   HL_COMPACT                        1 where compiling quickly is worth more than unrolling
//   HL_IS_GPU                         0 under a CPU's OpenCL driver
//   sync_group()  sync_neighbours()   the second orders only each aligned 32 threads
//   load_aligned  load_pack  store_pack  is_pack_aligned  load_local  store_local
// and for the filters:
//   any_of_group(flag, vote)          also a barrier; `vote` is shared memory for its use
//   copy_in(dtype, from, step, count, own, pitch, loads_ahead)   finish_copies()   to shared memory
//   copy_out(dtype, to, step, count, own, pitch, scale)               and back
//   load_pixel(dtype, from)  store_pixel(value, dtype, to)
//   add_local(word, value)  add_global(word, value)   atomic, and they return the old value
//   prefetch_pixel(pointer)  real2  u64  HL_UNROLL_FOR_GPU
//   opaque(integer)                   so that no table is made from it ahead of a loop
//   from_byte(word, index)  to_bytes(values, scale)
//   half_turns(x, &cosine, &sine)     of pi * x
#include "backends/gpu/filter/kernels/borders.h"

// The kernel arguments of type `real`. A multiply-add reads these from constant memory at no cost.
typedef struct Constants {
  real cval;
  real restore;
  real level, snap, zone;  // see FlatRule
  real tolerance;
  real nodata, total;
  real offset, margin, low, span;  // see Epilogue
  real taps[kLargestSide * kLargestSide];
} Constants;

typedef struct Work {
  i64 group;
  HL_GLOBAL char* image;
  HL_GLOBAL char* out;
  HL_GLOBAL real* weights;
  HL_GLOBAL unsigned* flags;  // of the FFT (see job.h) or of exact_sums.h
  HL_GLOBAL unsigned* masks;  // see masks_at, in fft_tiles.h
  HL_GLOBAL real* records;    // see thresholds_at
  HL_GLOBAL real* sums;       // see sums_at
  HL_GLOBAL real2* spectrum;
  HL_GLOBAL real2* buffer;
  HL_LOCAL int* vote;
  HL_LOCAL real* shared;
  const FilterJob* job;
  const Constants* constants;
} Work;

// The work as a plane sees it, which has the weights and the spectrum of one of the call's filters.
HL_FUNCTION Work with_filter(const Work* work, i64 filter) {
  Work own = *work;
  own.weights += filter * work->job->weights_step;
  own.spectrum += filter << work->job->fft.log_points;
  return own;
}

// A fallback's kernels are launched whether or not a plane needs them.
HL_FUNCTION bool has_nothing_to_redo(const Work* work) {
  return work->job->is_fallback && work->flags[kAnyAbandoned] == 0;
}

// Whether to skip a plane. The FFT skips abandoned planes, and its fallback skips all the others.
HL_FUNCTION bool is_skipped(const Work* work, i64 plane) {
  const HL_GLOBAL unsigned* flags = work->flags + kFirstPlaneFlag + plane * kPlaneFlags;
  return (flags[kIsAbandoned] != 0) != (work->job->is_fallback != 0);
}

// The plane (or set of channels), and which of its `parts`, that a number in the grid stands for.
typedef struct Place {
  i64 plane;
  i64 part;
} Place;

HL_FUNCTION Place place_of(const FilterJob* job, i64 number, i64 parts) {
  Place place = {0, number};
  if (job->shape.loop.count > job->sum.channels) {
    const i64 rest = quotient(number, job->together);
    const i64 outer = quotient(rest, parts);
    place.plane = (outer - rest) * job->together + number;
    place.part = rest - outer * parts;
  }
  return place;
}
