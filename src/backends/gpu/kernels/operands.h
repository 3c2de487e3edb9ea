// What every distance kernel starts from. They use the common vocabulary of work.h, and
//   widen_half(dtype, held)                    a 16-bit float, from the low bits of a `real`
//   stored_value(dtype, from)                  of any dtype
//   Whole  whole_of(bits)  bits_of(value)  raise_flag(pointer)
//   HL_UNROLL_FOR_GPU                          unless HL_COMPACT
//   sync_with_global()                         a barrier that orders global memory too
//   take_slot(counter)                         an atomic increment in shared memory
//   exchange(theirs, own, count, distance, shared)   with the thread whose number differs by that
//                                                    bit; the whole group calls it
// The two engines are compiled for a formula, whose parts are FORMULA_LOAD, FORMULA_STEP,
// FORMULA_MERGE, FORMULA_FINISH, SUMS, WIDTH, IS_WEIGHTED, IS_SQUARED, NEVER_ROUNDS and IS_LONG.

// Those that a kernel does not use are null.
typedef struct Operands {
  i64 group;
  HL_GLOBAL char* x;
  HL_GLOBAL char* y;
  HL_GLOBAL real* weights;
  HL_GLOBAL char* out;
  HL_GLOBAL i64* indices;
  HL_GLOBAL real* spare;
  HL_GLOBAL char* spare_indices;
  HL_GLOBAL int* extreme;
  HL_LOCAL real* shared;
  const DistanceJob* job;
  real parameter;
} Operands;

typedef struct Four {
  Pack packs[kFour / LANES];
} Four;
#define LANE(four, k) (four).packs[(k) / LANES].lane[(k) % LANES]

HL_FUNCTION i64 smaller(i64 a, i64 b) { return a < b ? a : b; }

HL_FUNCTION bool is_half(i64 dtype) { return REAL_DTYPE == HL_F32 && dtype != HL_F32; }

HL_FUNCTION Four aligned_four(const HL_GLOBAL real* from) {
  Four four;
  HL_UNROLL
  for (int k = 0; k < kFour; k += LANES) four.packs[k / LANES] = load_aligned(from + k);
  return four;
}

// The values from `first` on of a row that has `count` more; the other lanes are zero. Halves are
// left as they are, so that nothing here waits for a load.
HL_FUNCTION Four gather_four(i64 dtype, const HL_GLOBAL char* row, i64 first, int count) {
  Four four;
  if (is_half(dtype)) {
    const HL_GLOBAL unsigned short* halves = (const HL_GLOBAL unsigned short*)row + first;
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) LANE(four, k) = whole_of(k < count ? halves[k] : 0);
  } else {
    const HL_GLOBAL real* from = (const HL_GLOBAL real*)row + first;
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) LANE(four, k) = k < count ? from[k] : 0;
  }
  return four;
}

// The same, in packs where it can.
HL_FUNCTION Four fetch_four(i64 dtype, const HL_GLOBAL char* row, i64 first, int count) {
  const HL_GLOBAL real* from = (const HL_GLOBAL real*)row + first;
  if (!HL_COMPACT && !is_half(dtype) && count >= kFour && is_pack_aligned(from))
    return aligned_four(from);
  return gather_four(dtype, row, first, count);
}

HL_FUNCTION Four widened(i64 dtype, Four four) {
  if (is_half(dtype)) {
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) LANE(four, k) = widen_half((int)dtype, LANE(four, k));
  }
  return four;
}

HL_FUNCTION Four fetch_weights(const Operands* at, i64 first, int count) {
  if (at->job->has_weights) {
    return fetch_four(REAL_DTYPE, (const HL_GLOBAL char*)at->weights, first, count);
  }
  Four four;
  HL_UNROLL
  for (int k = 0; k < kFour; ++k) LANE(four, k) = k < count ? 1 : 0;
  return four;
}

// The order of neighbours, in which NaN comes last.
HL_FUNCTION bool is_nearer(real a, real b) { return (a == a) & !(a >= b); }
HL_FUNCTION bool precedes(real a, int a_index, real b, int b_index) {
  return a_index < b_index ? !is_nearer(b, a) : is_nearer(a, b);
}

// Rows that the list numbered `list` holds.
HL_FUNCTION i64 list_length(const DistanceJob* job, i64 list) {
  return smaller(job->lists.pitch, job->shape.y_rows - list * job->lists.span);
}
