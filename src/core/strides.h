// How kernels step through strided arrays, in the common subset of C++ and OpenCL C. Every field is
// 64 bits wide, so the structs have one layout everywhere. Strides and steps are in bytes.

enum { kLoopAxes = 6, kOperands = 3 };

// GPUs have no divider, and 32 bits take a fifth of the instructions that 64 do.
HL_FUNCTION i64 quotient(i64 value, i64 unit) {
  return (value | unit) >> 32 == 0 ? (i64)((unsigned)value / (unsigned)unit) : value / unit;
}

// The outer axes of up to three operands, innermost first.
typedef struct StridedLoop {
  i64 count;  // the product of the shape
  i64 ndim;
  i64 shape[kLoopAxes];
  i64 strides[kLoopAxes][kOperands];
} StridedLoop;

typedef struct Offsets {
  i64 of[kOperands];
} Offsets;

// Where each operand's part number `index` starts. The loop's bound is constant so that GPUs read
// the struct from their argument space; with a variable index they would copy it to local memory.
HL_FUNCTION Offsets offsets_at(const StridedLoop* loop, i64 index) {
  Offsets offsets = {{0, 0, 0}};
  HL_UNROLL
  for (int axis = 0; axis < kLoopAxes; ++axis) {
    if (axis >= loop->ndim) break;
    const i64 rest = axis + 1 < loop->ndim ? index / loop->shape[axis] : 0;
    const i64 position = index - rest * loop->shape[axis];
    offsets.of[0] += position * loop->strides[axis][0];
    offsets.of[1] += position * loop->strides[axis][1];
    offsets.of[2] += position * loop->strides[axis][2];
    index = rest;
  }
  return offsets;
}

// A run of `length` elements for each index of a strided loop.
typedef struct Runs {
  StridedLoop loop;
  i64 length;
  i64 step[kOperands];
} Runs;
