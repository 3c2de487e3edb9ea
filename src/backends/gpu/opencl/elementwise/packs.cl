// Between packs of `real` and operands of a dtype that is no wider. An operand's `step` is the size
// of its dtype, or 0 for one repeated element.

// These two take the first `count` elements, at any alignment.
HL_FUNCTION Pack load_operand(const global char* from, int dtype, i64 step, i64 count) {
  if (dtype == REAL_DTYPE && step != 0) return load_pack(REALS(from), count);
  Pack pack;
  if (step == 0) {
    const real value = load_real(dtype, from);
    HL_UNROLL
    for (int k = 0; k < LANES; ++k) pack.lane[k] = value;
  } else {
    HL_UNROLL
    for (int k = 0; k < LANES; ++k)
      pack.lane[k] = k < count ? load_real(dtype, from + k * step) : 0;
  }
  return pack;
}

HL_FUNCTION void store_result(Pack pack, global char* to, int dtype, i64 step, i64 count) {
#if IS_FLOAT
  if (dtype != REAL_DTYPE) {
    HL_UNROLL
    for (int k = 0; k < LANES; ++k) {
      if (k < count) store_real(pack.lane[k], dtype, to + k * step);
    }
    return;
  }
#endif
  store_pack(pack, REALS(to), count);
}

#define PASTE_NOW(a, b) a##b
#define PASTE(a, b) PASTE_NOW(a, b)
#define VECTOR(name) PASTE(name, WIDTH)  // WIDTH is LANES as a literal

typedef union Vector {
  VECTOR(REAL) all;
  Pack pack;
} Vector;

HL_FUNCTION bool is_vector_aligned(const global char* first, i64 step) {
  return ((uint)(size_t)first & ((uint)step * LANES - 1)) == 0;
}

// And these take a whole pack in one access, so it has to be aligned as a vector.
HL_FUNCTION Pack load_vector(const global char* from, int dtype, i64 step) {
  if (dtype == REAL_DTYPE) return load_aligned(REALS(from));
  Vector vector;
#define WIDENED VECTOR(PASTE(convert_, REAL))
#define STORED(type) (*(const global VECTOR(type)*)from)
  if (dtype == HL_BOOL) {
    vector.all = WIDENED(min(STORED(uchar), (uchar)1));
  } else if (dtype == HL_U8) {
    vector.all = WIDENED(STORED(uchar));
  } else if (dtype == HL_I8) {
    vector.all = WIDENED(STORED(char));
  } else if (REAL_BYTES > 2 && dtype == HL_U16) {
    vector.all = WIDENED(STORED(ushort));
  } else if (REAL_BYTES > 2 && dtype == HL_I16) {
    vector.all = WIDENED(STORED(short));
  } else if (IS_FLOAT && dtype == HL_F16) {
    const VECTOR(ushort) bits = STORED(ushort);
    vector.all = WIDENED(VECTOR(vload_half)(0, (const half*)&bits));
  } else if (IS_FLOAT && dtype == HL_BF16) {
    vector.all = WIDENED(VECTOR(as_float)(VECTOR(convert_uint)(STORED(ushort)) << 16));
  } else {
    HL_UNROLL
    for (int k = 0; k < LANES; ++k) vector.pack.lane[k] = load_real(dtype, from + k * step);
  }
  return vector.pack;
}

HL_FUNCTION void store_vector(Pack pack, global char* to, int dtype, i64 step) {
  if (!IS_FLOAT || dtype == REAL_DTYPE) {
    *(global uint4*)to = pack.bits;
#if REAL_DTYPE == HL_F32
  } else if (dtype == HL_F16) {
    ushort4 bits;
    vstore_half4_rte(as_float4(pack.bits), 0, (half*)&bits);
    *(global ushort4*)to = bits;
#endif
  } else {
    store_result(pack, to, dtype, step, LANES);
  }
}
