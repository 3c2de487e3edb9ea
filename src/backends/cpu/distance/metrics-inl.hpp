// The distance formulas on vectors. See simd-inl.hpp.
#include <numbers>

#include "backends/cpu/distance/tuning.hpp"
#include "backends/cpu/simd-inl.hpp"
#include "formulas/distance/metric_list.hpp"
// After Highway itself.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class V>
constexpr bool kIsSingle = sizeof(typename V::Lane) == 4;

template <class T>
HWY_INLINE auto bits_of(Vec<T> a) {
  return hn::BitCast(hn::RebindToUnsigned<typename Vec<T>::Tag>(), a.raw);
}
template <class T>
HWY_INLINE auto signed_bits_of(Vec<T> a) {
  return hn::BitCast(hn::RebindToSigned<typename Vec<T>::Tag>(), a.raw);
}
template <class T, class Whole>
HWY_INLINE Vec<T> whole_of(Whole bits) {
  return hn::BitCast(typename Vec<T>::Tag(), bits);
}

template <class T>
HWY_INLINE Vec<T> common_bits(Vec<T> a, Vec<T> b) {
  return hn::And(a.raw, b.raw);
}
template <class T>
HWY_INLINE Vec<T> unlike_bits(Vec<T> a, Vec<T> b) {
  return hn::Xor(a.raw, b.raw);
}
template <class T>
HWY_INLINE Vec<T> count_bits(Vec<T> a) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_SSE4
  // These count in bytes, and one instruction then adds eight of the counts.
  if constexpr (sizeof(T) == 8) {
    const hn::Repartition<std::uint8_t, typename Vec<T>::Tag> bytes;
    return whole_of<T>(hn::SumsOf8(hn::PopulationCount(hn::BitCast(bytes, a.raw))));
  }
#endif
  return whole_of<T>(hn::PopulationCount(bits_of(a)));
}
template <class T>
HWY_INLINE Vec<T> add_whole(Vec<T> a, Vec<T> b) {
  return whole_of<T>(hn::Add(bits_of(a), bits_of(b)));
}
template <class T>
HWY_INLINE Vec<T> subtract_whole(Vec<T> a, Vec<T> b) {
  return whole_of<T>(hn::Sub(bits_of(a), bits_of(b)));
}
template <class T>
HWY_INLINE Mask<T> is_same_whole(Vec<T> a, Vec<T> b) {
  return hn::RebindMask(typename Vec<T>::Tag(), hn::Eq(bits_of(a), bits_of(b)));
}
template <class T>
HWY_INLINE Vec<T> value_of_whole(Vec<T> a) {
  if constexpr (sizeof(T) == 4) {
    return hn::ConvertTo(typename Vec<T>::Tag(), signed_bits_of(a));
  } else {
    // Before AVX-512 there is no such conversion, but a count fits the mantissa of 2^52.
    return add_whole(a, Vec<T>(0x1p52)) - Vec<T>(0x1p52);
  }
}

// The bits of non-negative floats are ordered like integers, with NaN last.
template <class T>
HWY_INLINE Vec<T> larger_size(Vec<T> a, Vec<T> b) {
  return whole_of<T>(hn::Max(signed_bits_of(a), signed_bits_of(b)));
}

template <class T>
HWY_INLINE Vec<T> fused(Vec<T> a, Vec<T> b, Vec<T> c) {
#if HWY_NATIVE_FMA
  return multiply_add(a, b, c);
#else
  T lanes[3][Vec<T>::kLanes];
  a.store(lanes[0]);
  b.store(lanes[1]);
  c.store(lanes[2]);
  for (i64 k = 0; k < Vec<T>::kLanes; ++k)
    lanes[0][k] = std::fma(lanes[0][k], lanes[1][k], lanes[2][k]);
  return Vec<T>::load(lanes[0]);
#endif
}

template <class T>
HWY_INLINE Vec<T> divide(Vec<T> a, Vec<T> b) {
  return a / b;
}
template <class T>
HWY_INLINE Vec<T> add_quotient(Vec<T> sum, Vec<T> a, Vec<T> b) {
#if HWY_TARGET == HWY_AVX3
  // Intel's dividers are at most 256 bits wide, so these vectors do better with a 14-bit
  // reciprocal. Each Newton step doubles its bits.
  if constexpr (sizeof(T) == 4) {
    const Vec<T> rough = hn::ApproximateReciprocal(b.raw);
    const Vec<T> correction = hn::NegMulAdd(b.raw, rough.raw, Vec<T>(2).raw);
    return multiply_add(a, rough * correction, sum);
  } else {
    const Vec<T> rough = decltype(b.raw){_mm512_rcp14_pd(b.raw.raw)};  // Highway 1.0 lacks it
    const Vec<T> error = hn::NegMulAdd(b.raw, rough.raw, Vec<T>(1).raw);
    const Vec<T> inverse = multiply_add(rough, error, rough);
    // The second step corrects the quotient itself, so that a representable quotient is exact.
    const Vec<T> quotient = a * inverse;
    const Vec<T> rest = hn::NegMulAdd(b.raw, quotient.raw, a.raw);
    return sum + multiply_add(rest, inverse, quotient);
  }
#else
  return sum + a / b;
#endif
}

// Highway's functions take only finite values.
template <class T>
HWY_INLINE Vec<T> natural_log(Vec<T> a) {
  return hn::Log(typename Vec<T>::Tag(), a.raw);
}
template <class T>
HWY_INLINE Vec<T> log_two(Vec<T> a) {
  const Vec<T> infinity(std::numeric_limits<T>::infinity());
  return choose(a == Vec<T>(0), Vec<T>(0) - infinity,
                choose(a < infinity, natural_log(a) * Vec<T>(std::numbers::log2e_v<T>), a));
}
template <class T>
HWY_INLINE Vec<T> exp_two(Vec<T> a) {
  const Vec<T> power = hn::Exp(typename Vec<T>::Tag(), (a * Vec<T>(std::numbers::ln2_v<T>)).raw);
  return choose(a < Vec<T>(std::numeric_limits<T>::max_exponent), power,
                a + Vec<T>(std::numeric_limits<T>::infinity()));
}

// For the formulas that take scalars.
using std::fabs, std::ilogb, std::isfinite, std::isinf, std::ldexp, std::sqrt;

#define HL_INLINE HWY_INLINE
#define HL_FUNCTION HWY_INLINE
#define HL_GLOBAL
#include "formulas/distance/metrics.inc"
#undef HL_GLOBAL
#undef HL_FUNCTION
#undef HL_INLINE

// The weights of the features from `first` on, of which there are `count`. The others are 0.
template <class T>
HWY_INLINE Vec<T> weights_at(const T* weights, i64 first, i64 count) {
  if (weights != nullptr) return Vec<T>::load(weights + first, count);
  if (count >= Vec<T>::kLanes) return Vec<T>(1);
  return choose(Mask<T>(hn::FirstN(typename Vec<T>::Tag(), count)), Vec<T>(1), Vec<T>(0));
}

// Returns `count` values from `first` on: in place if they are T, or else converted in `buffer`.
template <class T>
HWY_INLINE const T* values_of(Address row, hl_dtype dtype, i64 first, i64 count, T* buffer) {
  if (dtype == (sizeof(T) == 4 ? HL_F32 : HL_F64)) return row.as<T>() + first;
  load_run(dtype, row.as() + first * size_of(dtype), size_of(dtype), count, buffer);
  return buffer;
}

// The same for values that an engine compares. A 64-bit integer that T cannot hold differs from
// every value of a narrower dtype, so Hamming reads it as NaN.
template <class T>
HWY_INLINE const T* compared_values(Metric metric, Address row, hl_dtype dtype, i64 first,
                                    i64 count, T* buffer) {
  const T* values = values_of(row, dtype, first, count, buffer);
  if (metric != metric_hamming || (dtype != HL_I64 && dtype != HL_U64)) return values;
  for (i64 k = 0; k < count; ++k) {
    if (!fits_float64(row.as<std::uint64_t>()[first + k], dtype == HL_I64)) buffer[k] = NAN;
  }
  return values;
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
