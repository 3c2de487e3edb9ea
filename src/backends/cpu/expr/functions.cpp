// The interpreter's rarer operations, which work on blocks in memory, and its loads and stores.
// Most are plain loops that the compiler vectorises.
#include <numbers>

#include "backends/cpu/expr/interpreter.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/expr/functions.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.hpp"
// After highway.h.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class T>
using Signed = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
template <class T>
using Real = std::conditional_t<sizeof(T) == 4, float, double>;
template <class T>
constexpr i64 kBlockLanes = kVectorsInBlock* Vec<Real<T>>::kLanes;

// A block is read as whatever type its node has, so all goes through copies.
template <class T, class Function>
void for_lanes(const std::byte* a, const std::byte* b, std::byte* out) {
  T first[kBlockLanes<T>], second[kBlockLanes<T>];
  decltype(Function()(T(), T())) results[kBlockLanes<T>];
  static_assert(sizeof results == sizeof first);
  std::memcpy(first, a, sizeof first);
  std::memcpy(second, b, sizeof second);
  for (i64 k = 0; k < kBlockLanes<T>; ++k) results[k] = Function()(first[k], second[k]);
  std::memcpy(out, results, sizeof results);
}

#define HL_LANES(value) \
  for_lanes<T, decltype([]([[maybe_unused]] T a, [[maybe_unused]] T b) { return value; })>

template <class Whole, class T>
Whole saturated(T value) {
  constexpr Whole kLowest = std::numeric_limits<Whole>::lowest();
  constexpr Whole kHighest = std::numeric_limits<Whole>::max();
  const bool is_within = (value > static_cast<T>(kLowest)) & (value < static_cast<T>(kHighest));
  const auto within = static_cast<Whole>(is_within ? value : 0);
  return is_within ? within : value > 0 ? kHighest : kLowest;
}

template <class T>
struct Estimate {
  Vec<T> values;
  Mask<T> is_accurate;
};

// Squares that neither overflow nor lose digits. Two zeros are common, in a flat region's gradient.
template <class T>
HWY_INLINE Estimate<T> vector_hypot(Vec<T> a, Vec<T> b) {
  using V = Vec<T>;
  // The larger comes first, so that the order of the arguments does not change the rounding.
  const Mask<T> swaps = magnitude(b) > magnitude(a);
  const V larger = choose(swaps, b, a), smaller = choose(swaps, a, b);
  const V square = multiply_add(larger, larger, smaller * smaller);
  const Mask<T> is_in_range = hn::And(square > by_precision<V>(0x1p-100, 0x1p-960),
                                      square <= V(std::numeric_limits<T>::max()));
  return {square_root(square), hn::Or(is_in_range, hn::And(a == V(0), b == V(0)))};
}

// The angle within the first octant, and then its reflections.
template <class T>
HWY_INLINE Estimate<T> vector_arctan2(Vec<T> y, Vec<T> x) {
  using V = Vec<T>;
  const V across = magnitude(x), up = magnitude(y), half_turn(std::numbers::pi_v<T>);
  const Mask<T> is_steep = up > across;
  const V longer = choose(is_steep, up, across);
  const V slope = choose(is_steep, across, up) / choose(longer == V(0), V(1), longer);
  V angle = hn::Atan(typename V::Tag(), slope.raw);
  angle = choose(is_steep, half_turn * V(0.5) - angle, angle);
  angle = choose(V(hn::CopySign(V(1).raw, x.raw)) < V(0), half_turn - angle, angle);
  return {hn::CopySign(angle.raw, y.raw), across + up <= V(std::numeric_limits<T>::max())};
}

// Highway's function where it is accurate, and the C library's elsewhere. Logarithms of 0 are
// common.
template <int kOp, class T>
HWY_INLINE Estimate<T> vector_function(Vec<T> a, [[maybe_unused]] Vec<T> b) {
  const typename Vec<T>::Tag d;
  const Vec<T> largest(std::numeric_limits<T>::max());
  const Vec<T> zero(0);
  const Vec<T> one(1);
  const Mask<T> is_finite = magnitude(a) <= largest;
  if constexpr (kOp == HL_OP_HYPOT) return vector_hypot(a, b);
  if constexpr (kOp == HL_OP_ARCTAN2) return vector_arctan2(a, b);
  if constexpr (kOp == HL_OP_EXP) return {hn::Exp(d, a.raw), hn::And(is_finite, a < Vec<T>(88))};
  if constexpr (kOp == HL_OP_EXPM1) return {hn::Expm1(d, a.raw), magnitude(a) < Vec<T>(80)};
  if constexpr (kOp == HL_OP_LOG1P)
    return {hn::Log1p(d, a.raw), hn::And(a > Vec<T>(-1), a < Vec<T>(T{0x1p60}))};
  if constexpr (kOp == HL_OP_SIN) return {hn::Sin(d, a.raw), magnitude(a) < Vec<T>(1024)};
  if constexpr (kOp == HL_OP_COS) return {hn::Cos(d, a.raw), magnitude(a) < Vec<T>(1024)};
  if constexpr (kOp == HL_OP_TAN)
    return {hn::Div(hn::Sin(d, a.raw), hn::Cos(d, a.raw)), magnitude(a) < Vec<T>(1024)};
  if constexpr (kOp == HL_OP_ARCSIN) return {hn::Asin(d, a.raw), magnitude(a) <= one};
  if constexpr (kOp == HL_OP_ARCCOS) return {hn::Acos(d, a.raw), magnitude(a) <= one};
  if constexpr (kOp == HL_OP_SINH) return {hn::Sinh(d, a.raw), magnitude(a) < Vec<T>(80)};
  if constexpr (kOp == HL_OP_COSH) {
    const Vec<T> power = hn::Exp(d, magnitude(a).raw);
    return {(power + one / power) * Vec<T>(0.5), magnitude(a) < Vec<T>(80)};
  }
  if constexpr (kOp == HL_OP_ARCSINH) return {hn::Asinh(d, a.raw), is_finite};
  if constexpr (kOp == HL_OP_ARCCOSH) return {hn::Acosh(d, a.raw), hn::And(is_finite, one <= a)};
  if constexpr (kOp == HL_OP_ARCTANH) return {hn::Atanh(d, a.raw), magnitude(a) < one};
  if constexpr (kOp == HL_OP_TANH) return {hn::Tanh(d, a.raw), is_finite};
  if constexpr (kOp == HL_OP_ARCTAN) return {hn::Atan(d, a.raw), is_finite};
  if constexpr (kOp >= HL_OP_LOG && kOp <= HL_OP_LOG10) {
    const Vec<T> found = kOp == HL_OP_LOG    ? hn::Log(d, a.raw)
                         : kOp == HL_OP_LOG2 ? hn::Log2(d, a.raw)
                                             : hn::Log10(d, a.raw);
    return {choose(a == zero, Vec<T>(-INFINITY), found), hn::And(is_finite, zero <= a)};
  }
}

constexpr bool has_vector_form(int op) {
  return op != HL_OP_FMOD && op != HL_OP_POWER && op != HL_OP_CBRT && op != HL_OP_EXP2 &&
         op != HL_OP_ERF && op != HL_OP_ERFC;
}

template <int kOp, class T, class Function>
void for_vectors(const std::byte* a, const std::byte* b, std::byte* out) {
  using V = Vec<T>;
  for (i64 k = 0; k < kBlockLanes<T>; k += V::kLanes) {
    const V given = V::load(reinterpret_cast<const T*>(a) + k);
    const V second = V::load(reinterpret_cast<const T*>(b) + k);
    T* to = reinterpret_cast<T*>(out) + k;
    const auto [found, is_accurate] = vector_function<kOp>(given, second);
    // Highway's functions may lose the sign of a zero.
    const Mask<T> keeps_zero = hn::And(given == V(0), found == V(0));
    (kOp == HL_OP_HYPOT ? found : choose(keeps_zero, given, found)).store(to);
    if (hn::AllTrue(typename V::Tag(), is_accurate)) continue;
    T lanes[V::kLanes], seconds[V::kLanes], marks[V::kLanes];
    given.store(lanes);
    second.store(seconds);
    choose(is_accurate, V(1), V(0)).store(marks);
    for (i64 lane = 0; lane < V::kLanes; ++lane) {
      if (marks[lane] == 0) to[lane] = Function()(lanes[lane], seconds[lane]);
    }
  }
}

template <int kOp, class T, class Function>
BlockFunction library_function() {
  if constexpr (has_vector_form(kOp)) {
    return for_vectors<kOp, T, Function>;
  } else {
    return for_lanes<T, Function>;
  }
}

#define HL_ARGUMENTS_1 a
#define HL_ARGUMENTS_2 a, b

template <class T>
BlockFunction float_function(const expr::Node& node) {
  using Unsigned = std::make_unsigned_t<Signed<T>>;
  switch (node.op) {
#define HL_CASE(op, name, arity)                                            \
  case op:                                                                  \
    return library_function<op, T, decltype([](T a, [[maybe_unused]] T b) { \
                              return std::name(HL_ARGUMENTS_##arity);       \
                            })>();
    HL_LIBRARY_FUNCTIONS(HL_CASE)
#undef HL_CASE
    case HL_OP_COPYSIGN:
      return HL_LANES(std::copysign(a, b));
    case HL_OP_FLOOR:
      return HL_LANES(std::floor(a));
    case HL_OP_CEIL:
      return HL_LANES(std::ceil(a));
    case HL_OP_TRUNC:
      return HL_LANES(std::trunc(a));
    case HL_OP_RINT:
      return HL_LANES(std::rint(a));
    case HL_OP_CAST:
      return kind_of(node.dtype) == 'i' ? HL_LANES(saturated<Signed<T>>(a))
                                        : HL_LANES(saturated<Unsigned>(a));
    default:
      return node.index == HL_F32   ? HL_LANES(T{static_cast<float>(a)})
             : node.index == HL_F16 ? HL_LANES(to_real<T>(from_real<Float16>(a)))
                                    : HL_LANES(to_real<T>(from_real<BFloat16>(a)));
  }
}

#undef HL_ARGUMENTS_2
#undef HL_ARGUMENTS_1

// The lanes past the end of an array hold old values, but lowering has made those safe too.
template <class T>
BlockFunction whole_function(int op) {
  using Bits = std::make_unsigned_t<T>;
  switch (op) {
    case HL_OP_LESS:
      return HL_LANES(a < b ? ~T{0} : 0);
    case HL_OP_LESS_EQUAL:
      return HL_LANES(a <= b ? ~T{0} : 0);
    case HL_OP_EQUAL:
      return HL_LANES(a == b ? ~T{0} : 0);
    case HL_OP_NOT_EQUAL:
      return HL_LANES(a != b ? ~T{0} : 0);
    case HL_OP_MULTIPLY:
      return HL_LANES(static_cast<Bits>(a) * static_cast<Bits>(b));
    case HL_OP_DIVIDE:
      return HL_LANES(a / b);
    case HL_OP_FMOD:
      return HL_LANES(a % b);
    case HL_OP_MINIMUM:
      return HL_LANES(a < b ? a : b);
    case HL_OP_MAXIMUM:
      return HL_LANES(a > b ? a : b);
    case HL_OP_NEGATIVE:
      return HL_LANES(0 - static_cast<Bits>(a));
    case HL_OP_ABSOLUTE:
      return HL_LANES(a > 0 ? static_cast<Bits>(a) : 0 - static_cast<Bits>(a));
    case HL_OP_LEFT_SHIFT:
      return HL_LANES(static_cast<Bits>(a) << b);
    case HL_OP_RIGHT_SHIFT:
      return HL_LANES(a >> b);
    default:
      return HL_LANES(static_cast<Real<T>>(a));
  }
}

#undef HL_LANES

BlockFunction find_function(const expr::Node& node, hl_dtype argument) {
  switch (argument) {
    case HL_F32:
      return float_function<float>(node);
    case HL_F64:
      return float_function<double>(node);
    case HL_I32:
      return whole_function<std::int32_t>(node.op);
    case HL_U32:
      return whole_function<std::uint32_t>(node.op);
    case HL_I64:
      return whole_function<std::int64_t>(node.op);
    default:
      return whole_function<std::uint64_t>(node.op);
  }
}

template <class From, class To, class Convert>
void convert_run(const std::byte* from, i64 from_step, i64 count, std::byte* to, i64 to_step,
                 const Convert& convert) {
  const auto run = [&](auto step, auto next) {
    for (i64 k = 0; k < count; ++k) {
      From value;
      std::memcpy(&value, from + k * step, sizeof value);
      const To converted = convert(value);
      std::memcpy(to + k * next, &converted, sizeof converted);
    }
  };
  const bool is_dense = from_step == sizeof(From) && to_step == sizeof(To);
  is_dense
      ? run(std::integral_constant<i64, sizeof(From)>(), std::integral_constant<i64, sizeof(To)>())
      : run(from_step, to_step);
}

template <class Lane>
void load_whole(hl_dtype dtype, const std::byte* from, i64 step, i64 count, std::byte* to) {
  visit_dtype(dtype, [&]<class Stored>(Stored) {
    if constexpr (std::is_same_v<Stored, Bool>) {
      convert_run<Bool, Lane>(from, step, count, to, sizeof(Lane),
                              [](Bool it) { return it.bits != 0 ? Lane{-1} : 0; });
    } else if constexpr (std::is_integral_v<Stored> && sizeof(Stored) <= sizeof(Lane)) {
      convert_run<Stored, Lane>(from, step, count, to, sizeof(Lane),
                                [](Stored it) { return static_cast<Lane>(it); });
    }
  });
}

template <class Lane>
void store_whole(const std::byte* from, i64 count, hl_dtype dtype, std::byte* to, i64 step) {
  const Lane mask = dtype == HL_BOOL ? 1 : -1;
  visit_bits(dtype, [&]<class Bits>(Bits) {
    convert_run<Lane, Bits>(from, sizeof(Lane), count, to, step,
                            [mask](Lane it) { return static_cast<Bits>(it & mask); });
  });
}

void load_whole_lanes(hl_dtype dtype, const std::byte* from, i64 step, i64 count, bool is_wide,
                      std::byte* to) {
  (is_wide ? load_whole<std::int64_t> : load_whole<std::int32_t>)(dtype, from, step, count, to);
}

void store_whole_lanes(const std::byte* from, bool is_wide, i64 count, hl_dtype dtype,
                       std::byte* to, i64 step) {
  (is_wide ? store_whole<std::int64_t> : store_whole<std::int32_t>)(from, count, dtype, to, step);
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(find_function);
HWY_EXPORT(load_whole_lanes);
HWY_EXPORT(store_whole_lanes);

BlockFunction function_for(const expr::Node& node, hl_dtype argument) {
  return HWY_DYNAMIC_DISPATCH(find_function)(node, argument);
}

void load_lanes(hl_dtype dtype, const std::byte* from, i64 step, i64 count, hl_dtype type,
                bool is_wide, std::byte* to) {
  if (!is_float(type))
    return HWY_DYNAMIC_DISPATCH(load_whole_lanes)(dtype, from, step, count, is_wide, to);
  visit_real(type,
             [&]<class T>(T) { load_run(dtype, from, step, count, reinterpret_cast<T*>(to)); });
}

void store_lanes(const std::byte* from, bool is_wide, i64 count, hl_dtype dtype, std::byte* to,
                 i64 step) {
  if (!is_float(dtype))
    return HWY_DYNAMIC_DISPATCH(store_whole_lanes)(from, is_wide, count, dtype, to, step);
  visit_real(is_wide ? HL_F64 : HL_F32, [&]<class T>(T) {
    store_run(reinterpret_cast<const T*>(from), count, dtype, to, step);
  });
}

}  // namespace hl::cpu
#endif
