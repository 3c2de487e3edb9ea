// What every filter kernel starts from. The kernels in this folder are written once, in the common
// subset of CUDA C++ and OpenCL C. A back end defines `real`, THREADS, each kernel's own
// parameters, the formulas, and this vocabulary:
//   HL_GLOBAL  HL_LOCAL  HL_NO_UNROLL  HL_OUT_OF_LINE  HL_END_OF_GROUP
//   ITEM  LANES  REAL_DTYPE  Pack  leading_zeros(value)
//   HL_COMPACT                        1 where compiling quickly is worth more than unrolling
//   sync_group()  sync_neighbours()   the second orders only each aligned 32 threads
//   load_aligned  load_pack  store_pack  is_pack_aligned  load_local  store_local
// and for the filters:
//   any_of_group(flag, vote)          also a barrier; `vote` is shared memory for its use
//   copy_in(dtype, from, step, count, own, pitch)   finish_copies()   from global to shared memory
//   copy_out(dtype, to, step, count, own, pitch, scale)               and back
//   prefetch_pixel(pointer)  real2
//   from_byte(word, index)  to_bytes(values, scale)
//   half_turns(x, &cosine, &sine)     of pi * x

// The arguments whose size depends on `real`. Multiply-adds read these at no cost.
typedef struct Constants {
  real cval;
  real restore;
  real taps[kLargestSide * kLargestSide];
} Constants;

typedef struct Work {
  i64 group;
  HL_GLOBAL char* image;
  HL_GLOBAL char* out;
  HL_GLOBAL real* weights;
  HL_GLOBAL char* marks;
  HL_GLOBAL real2* spectrum;
  HL_GLOBAL real2* buffer;
  HL_LOCAL int* vote;
  HL_LOCAL real* shared;
  const FilterJob* job;
  const Constants* constants;
} Work;

HL_OUT_OF_LINE i64 fold_index(i64 border, i64 index, i64 length) {
  return border_index(border, index, length);
}

HL_FUNCTION i64 source_index(i64 border, i64 index, i64 length) {
  return index >= 0 && index < length ? index : fold_index(border, index, length);
}

// Which plane, or set of channels, and which of its `parts` a number in the grid stands for.
typedef struct Place {
  i64 plane;
  i64 part;
} Place;

HL_FUNCTION Place place_of(const FilterJob* job, i64 number, i64 parts) {
  Place place = {0, number};
  if (job->shape.walk.count > job->sum.channels) {
    const i64 rest = quotient(number, job->together);
    const i64 outer = quotient(rest, parts);
    place.plane = (outer - rest) * job->together + number;
    place.part = rest - outer * parts;
  }
  return place;
}
