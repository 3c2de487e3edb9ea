// Vectors with operators, and the formulas on them. Highway includes each -inl.hpp file once for
// each instruction set. Only those that a source file can reach twice need this toggled guard.
#if defined(HL_SIMD_INL_) == defined(HWY_TARGET_TOGGLE)
#ifdef HL_SIMD_INL_
#undef HL_SIMD_INL_
#else
#define HL_SIMD_INL_
#endif

#include <hwy/highway.h>

#include <cstring>

#include "backends/cpu/backend.hpp"
#include "backends/cpu/tuning.hpp"
#include "core/error.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Register tiles stay in registers only if every loop over them is unrolled.
#define HL_UNROLLED _Pragma("GCC unroll 16")

template <class T>
struct Vec {
  using Lane = T;
  using Tag = hn::ScalableTag<T>;
  static constexpr i64 kLanes = hn::MaxLanes(Tag());

  Vec() = default;
  HWY_INLINE explicit Vec(T value) : raw(hn::Set(Tag(), value)) {}
  HWY_INLINE Vec(hn::Vec<Tag> vector) : raw(vector) {}

  static HWY_INLINE Vec load(const T* from) { return hn::LoadU(Tag(), from); }
  HWY_INLINE void store(T* to) const { hn::StoreU(raw, Tag(), to); }

  // These touch only the first `count` elements. The other lanes are zero.
  static HWY_INLINE Vec load(const T* from, i64 count) {
    if (count >= kLanes) return load(from);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    // AMD allows a masked-off lane to fault, so the whole vector must lie within one mapped page.
    constexpr std::uintptr_t kPage = 4096;
    if (sizeof(T) >= 4 && count > 0 &&
        reinterpret_cast<std::uintptr_t>(from) % kPage <= kPage - sizeof(raw)) {
      return hn::MaskedLoad(hn::FirstN(Tag(), count), Tag(), from);
    }
#endif
    T lanes[kLanes] = {};
    std::memcpy(lanes, from, count * sizeof(T));
    return load(lanes);
  }
  HWY_INLINE void store(T* to, i64 count) const {
    if (count >= kLanes) return store(to);
    T lanes[kLanes];
    store(lanes);
    std::memcpy(to, lanes, count * sizeof(T));
  }

  hn::Vec<Tag> raw;
};

template <class T>
using Mask = hn::Mask<typename Vec<T>::Tag>;

#define HL_OPERATOR(Result, symbol, function)                \
  template <class T>                                         \
  HWY_INLINE Result<T> operator symbol(Vec<T> a, Vec<T> b) { \
    return hn::function(a.raw, b.raw);                       \
  }
HL_OPERATOR(Vec, +, Add)
HL_OPERATOR(Vec, -, Sub)
HL_OPERATOR(Vec, *, Mul)
HL_OPERATOR(Vec, /, Div)
HL_OPERATOR(Mask, ==, Eq)
HL_OPERATOR(Mask, <, Lt)
HL_OPERATOR(Mask, >, Gt)
HL_OPERATOR(Mask, <=, Le)
#undef HL_OPERATOR

template <class T>
HWY_INLINE Vec<T> magnitude(Vec<T> a) {
  return hn::Abs(a.raw);
}
template <class T>
HWY_INLINE Vec<T> square_root(Vec<T> a) {
  return hn::Sqrt(a.raw);
}
template <class T>
HWY_INLINE Vec<T> multiply_add(Vec<T> a, Vec<T> b, Vec<T> c) {
  return hn::MulAdd(a.raw, b.raw, c.raw);
}
template <class T>
HWY_INLINE Vec<T> multiply_subtract(Vec<T> a, Vec<T> b, Vec<T> c) {
  return hn::MulSub(a.raw, b.raw, c.raw);
}
template <class T>
HWY_INLINE Vec<T> choose(Mask<T> condition, Vec<T> a, Vec<T> b) {
  return hn::IfThenElse(condition, a.raw, b.raw);
}
template <class V>
HWY_INLINE V by_precision(double single, double wide) {
  using T = typename V::Lane;
  return V(static_cast<T>(sizeof(T) == 4 ? single : wide));
}

// Holds a vector in a register here. GCC would otherwise load it again for each use, or reorder the
// work until registers run out.
template <class T>
HWY_INLINE void pin([[maybe_unused]] Vec<T>& a) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  asm volatile("" : "+v"(a.raw.raw));
#endif
}

// Hides where a pointer came from. In unrolled code GCC would otherwise precompute, and spill,
// every address and every value that is read twice.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

// Calls body(0) ... body(count - 1), unrolled if kCount is positive and so gives the count.
template <int kCount, class Body>
HWY_INLINE void repeat(i64 count, const Body& body) {
  if constexpr (kCount > 0) {
    HL_UNROLLED
    for (int index = 0; index < kCount; ++index) body(index);
  } else {
    for (i64 index = 0; index < count; ++index) body(index);
  }
}

// For kernels that stream: the hardware's prefetcher stops at the end of each page.
HWY_INLINE void prefetch_ahead(const void* now) {
  __builtin_prefetch(static_cast<const char*>(now) + tuning::kPrefetchBytes);
}

template <class T>
HWY_INLINE T sum_of_lanes(Vec<T> a) {
  return hn::GetLane(hn::SumOfLanes(typename Vec<T>::Tag(), a.raw));
}
template <class T>
HWY_INLINE T greatest_lane(Vec<T> values) {
  return hn::GetLane(hn::MaxOfLanes(typename Vec<T>::Tag(), values.raw));
}

template <class T>
HWY_INLINE T least_lane(Vec<T> values) {
  return hn::GetLane(hn::MinOfLanes(typename Vec<T>::Tag(), values.raw));
}

#define HL_INLINE HWY_INLINE
#include "formulas/instantiate.inc"
#undef HL_INLINE

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
