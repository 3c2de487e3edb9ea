// Between stored elements and `real`, as core/dtype.hpp does on the host.

#define FOR_INTEGERS(X) \
  X(HL_U8, uchar)       \
  X(HL_I8, char)        \
  X(HL_U16, ushort)     \
  X(HL_I16, short)      \
  X(HL_U32, uint)       \
  X(HL_I32, int)        \
  X(HL_U64, ulong)      \
  X(HL_I64, long)

HL_FUNCTION real load_real(i64 dtype, const global char* from) {
  if (dtype == REAL_DTYPE) return *(const global real*)from;
  switch (dtype) {
#define LOAD(code, type) \
  case code:             \
    return (real) * (const global type*)from;
    FOR_INTEGERS(LOAD)
    case HL_BOOL:
      return *from != 0;
    case HL_F16:
      return vload_half(0, (const global half*)from);
    case HL_BF16:
      return as_float((uint) * (const global ushort*)from << 16);
    default:
      return *(const global float*)from;
  }
}

HL_FUNCTION ushort to_bfloat16(float value) {
  const uint bits = as_uint(value);
  return isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

HL_FUNCTION void store_real(real value, i64 dtype, global char* to) {
  if (dtype == REAL_DTYPE) {
    *(global real*)to = value;
    return;
  }
  const real whole = isnan(value) ? 0 : rint(value);
  switch (dtype) {
#define STORE(code, type)                            \
  case code:                                         \
    *(global type*)to = convert_##type##_sat(whole); \
    break;
    FOR_INTEGERS(STORE)
    case HL_BOOL:
      *to = value != 0;
      break;
    case HL_F16:
      vstore_half_rte((float)value, 0, (global half*)to);
      break;
    case HL_BF16:
      *(global ushort*)to = to_bfloat16((float)value);
      break;
    default:
      *(global float*)to = (float)value;
  }
}
