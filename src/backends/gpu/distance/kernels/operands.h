// The operands and loaders of the distance kernels. Back ends define the common vocabulary that is
// listed in backends/gpu/filter/kernels/work.h, and also:
//   widen_half(dtype, bits)  float_of(bits)    floats of 16 and 32 bits, from an unsigned
//   bits_of_float(value)                       and back
//   stored_value(dtype, from)                  loads a value of any dtype
//   Whole  whole_of(bits)  bits_of(value)  raise_flag(pointer)
//   HL_UNROLL_FOR_GPU  HL_INLINE_FOR_GPU       unroll or inline, unless HL_COMPACT
//   sync_with_global()                         a barrier that orders global memory too
//   take_slot(counter)                         an atomic increment in shared memory
//   take_global_slot(counter)  raise_to(pointer, value)   an increment and a maximum in global
//   memory narrow_half(value)                         the bits of the nearest float16
//   exchange(theirs, own, count, distance, shared)   swaps values with thread ITEM ^ distance;
//                                                    the whole group must call it
// paired.h, cdist.h, pairs.h and tree_search.h are compiled for one formula, given as FORMULA_LOAD,
// FORMULA_STEP, FORMULA_MERGE, FORMULA_FINISH, SUMS, WIDTH, IS_WEIGHTED, IS_SQUARED, NEVER_ROUNDS,
// IS_LONG, IS_CHECKED, CANCELS, HAS_LIMITS and READS_BITS. All but paired.h also get the first
// seven for the formula's exact form, as EXACT_LOAD etc.

// The pointers that a kernel does not use are null.
typedef struct Operands {
  i64 group;
  HL_GLOBAL char* x;
  HL_GLOBAL char* y;
  HL_GLOBAL real* weights;
  HL_GLOBAL char* out;
  HL_GLOBAL i64* indices;
  HL_GLOBAL real* spare;  // scratch memory, which each kernel uses in its own way
  HL_GLOBAL char* spare_indices;
  HL_GLOBAL int* extreme;  // the flag that scan.h sets
  HL_GLOBAL char* table;   // a shortcut's
  HL_GLOBAL ScreenQuery* queries;
  HL_GLOBAL int* failed;  // how many queries have defeated a shortcut, and then which
  HL_LOCAL real* shared;
  const DistanceJob* job;
  real parameter;
} Operands;

typedef struct Four {
  Pack packs[kFour / LANES];
} Four;
#define LANE(four, k) (four).packs[(k) / LANES].lane[(k) % LANES]

HL_FUNCTION i64 smaller(i64 a, i64 b) { return a < b ? a : b; }

// Returns 0, but no compiler can prove that.
HL_FUNCTION int opaque_zero(int tile) { return tile >> 30; }

// The host never waits to learn how many queries have defeated a shortcut. It launches a search of
// them all, from number `live_from` of their list on, and the groups that have none return at once.
HL_FUNCTION bool is_idle(const Operands* at, i64 query) {
  return at->failed != 0 && at->job->live_from + query >= *at->failed;
}

HL_FUNCTION i64 number_of(const Operands* at, i64 query) {
  return at->failed != 0 ? at->failed[1 + at->job->live_from + query] : query;
}

HL_FUNCTION void list_as_failed(const Operands* at, i64 query) {
  at->failed[1 + take_global_slot(at->failed)] = (int)query;
}

// For kernels that give each of their rows or queries a subgroup of threads.
HL_FUNCTION i64 own_subgroup(const Operands* at) {
  return (at->group * THREADS + ITEM) >> (31 - leading_zeros((int)at->job->subgroup));
}
HL_FUNCTION int own_member(const Operands* at) { return ITEM & ((int)at->job->subgroup - 1); }

HL_FUNCTION bool is_converted(i64 dtype) { return dtype != REAL_DTYPE; }
HL_FUNCTION bool is_half(i64 dtype) { return dtype == HL_F16 || dtype == HL_BF16; }
HL_FUNCTION bool is_wide_integer(i64 dtype) { return dtype == HL_I64 || dtype == HL_U64; }

HL_FUNCTION Four aligned_four(const HL_GLOBAL real* from) {
  Four four;
  HL_UNROLL
  for (int k = 0; k < kFour; k += LANES) four.packs[k / LANES] = load_aligned(from + k);
  return four;
}

// gather_four for dtypes narrower than `real`. If that is float32, they can only be 16-bit floats.
HL_INLINE_FOR_GPU void gather_narrower(i64 dtype, const HL_GLOBAL char* row, i64 first, int count,
                                       Four* four) {
#define GATHER_BITS(type)                                          \
  const HL_GLOBAL type* from = (const HL_GLOBAL type*)row + first; \
  HL_UNROLL                                                        \
  for (int k = 0; k < kFour; ++k) LANE(*four, k) = whole_of(k < count ? from[k] : 0)
  if (REAL_DTYPE == HL_F32 || is_half(dtype) || dtype == HL_I16 || dtype == HL_U16) {
    GATHER_BITS(unsigned short);
  } else if (dtype == HL_F32 || dtype == HL_I32 || dtype == HL_U32) {
    GATHER_BITS(unsigned);
  } else {
    GATHER_BITS(unsigned char);
  }
#undef GATHER_BITS
}

// Loads up to four values from `first` on, with zeros after the first `count`. Other dtypes keep
// their raw bits until `widened` converts them, so that nothing here waits for a load.
HL_FUNCTION Four gather_four(i64 dtype, const HL_GLOBAL char* row, i64 first, int count) {
  // With one `four` and no early return, every branch loads into the same registers. Moving a value
  // between them would wait for its load.
  Four four;
  if (is_converted(dtype) && !(REAL_DTYPE == HL_F64 && is_wide_integer(dtype))) {
    gather_narrower(dtype, row, first, count, &four);
  } else {
    const HL_GLOBAL real* from = (const HL_GLOBAL real*)row + first;
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) LANE(four, k) = k < count ? from[k] : 0;
  }
  return four;
}

// The same, with vector loads if the values are aligned and need no conversion.
HL_FUNCTION Four fetch_four(i64 dtype, const HL_GLOBAL char* row, i64 first, int count) {
  const HL_GLOBAL real* from = (const HL_GLOBAL real*)row + first;
  if (!HL_COMPACT && !is_converted(dtype) && count >= kFour && is_pack_aligned(from))
    return aligned_four(from);
  return gather_four(dtype, row, first, count);
}

HL_FUNCTION real wide_integer(bool rounds, i64 dtype, unsigned long bits) {
  if (!rounds && !fits_float64(bits, dtype == HL_I64)) return (real)NAN;
  return dtype == HL_I64 ? (real)(i64)bits : (real)bits;
}

// Converts the raw bits from gather_four to `real`.
HL_INLINE_FOR_GPU void convert(bool rounds_integers, i64 dtype, Four* four) {
#define WIDEN(value)                            \
  HL_UNROLL                                     \
  for (int k = 0; k < kFour; ++k) {             \
    const Whole bits = bits_of(LANE(*four, k)); \
    LANE(*four, k) = (real)(value);             \
  }
  if (REAL_DTYPE == HL_F32 || is_half(dtype)) {
    WIDEN(widen_half((int)dtype, (unsigned)bits))
  } else if (dtype == HL_F32) {
    WIDEN(float_of((unsigned)bits))
  } else if (is_wide_integer(dtype)) {
    WIDEN(wide_integer(rounds_integers, dtype, bits))
  } else if (dtype == HL_I8 || dtype == HL_I16 || dtype == HL_I32) {
    const int spare = dtype == HL_I8 ? 24 : dtype == HL_I16 ? 16 : 0;
    WIDEN((int)((unsigned)bits << spare) >> spare)
  } else {
    WIDEN(min((unsigned)bits, dtype == HL_BOOL ? 1U : ~0U))
  }
#undef WIDEN
}

HL_FUNCTION Four widened(const DistanceJob* job, i64 dtype, Four four) {
  if (is_converted(dtype)) convert(job->rounds_integers != 0, dtype, &four);
  return four;
}

HL_FUNCTION Four read_four(const DistanceJob* job, i64 dtype, const HL_GLOBAL char* row, i64 first,
                           int count) {
  return widened(job, dtype, fetch_four(dtype, row, first, count));
}

// float64 distances may be rounded to float32.
HL_FUNCTION bool stores_float32(const DistanceJob* job) {
  return REAL_DTYPE == HL_F32 || job->out_dtype == HL_F32;
}

// Writes element `index` of a run of the output.
HL_FUNCTION void store_distance(bool is_float32, HL_GLOBAL char* run, int index, real distance) {
  if (is_float32) {
    ((HL_GLOBAL float*)run)[index] = (float)distance;
  } else {
    ((HL_GLOBAL real*)run)[index] = distance;
  }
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

HL_FUNCTION real limit_of(const HL_GLOBAL char* row, i64 features) {
  return ((const HL_GLOBAL real*)row)[limit_place(features)];
}

// The order of neighbours, in which NaN comes last.
HL_FUNCTION bool is_nearer(real a, real b) { return (a == a) & !(a >= b); }
HL_FUNCTION bool precedes(real a, int a_index, real b, int b_index) {
  return a_index < b_index ? !is_nearer(b, a) : is_nearer(a, b);
}

// Bits that sort in that order.
#define HL_SIGN ((Whole)1 << (8 * sizeof(real) - 1))
HL_FUNCTION Whole ordered_bits(real distance) {
  const Whole bits = bits_of(distance == distance ? distance + 0 : magnitude((real)NAN));
  return bits >= HL_SIGN ? ~bits : bits | HL_SIGN;
}
HL_FUNCTION real from_ordered(Whole bits) {
  return whole_of(bits >= HL_SIGN ? bits ^ HL_SIGN : ~bits);
}

// The next of `count` places in a scrambled order.
HL_FUNCTION int step_round(int place, int stride, int count) {
  return place + stride - (place + stride >= count ? count : 0);
}

// The number of neighbours in list number `list`.
HL_FUNCTION i64 list_length(const DistanceJob* job, i64 list) {
  return smaller(job->lists.pitch, job->shape.y_rows - list * job->lists.span);
}
