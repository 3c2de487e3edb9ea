// Transposes a square of vectors in registers.
#include "backends/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// Of the 16-byte blocks of a and then b, a gets the even ones and b the odd ones.
template <class T>
HWY_INLINE void deinterleave_blocks([[maybe_unused]] Vec<T>& a, [[maybe_unused]] Vec<T>& b) {
  [[maybe_unused]] const typename Vec<T>::Tag tag;
#if HWY_TARGET == HWY_AVX3
  const hn::ScalableTag<float> floats;
  const __m512 first = hn::BitCast(floats, a.raw).raw;
  const __m512 second = hn::BitCast(floats, b.raw).raw;
  a = hn::BitCast(tag, hn::Vec512<float>{_mm512_maskz_shuffle_f32x4(0xffff, first, second, 0x88)});
  b = hn::BitCast(tag, hn::Vec512<float>{_mm512_maskz_shuffle_f32x4(0xffff, first, second, 0xdd)});
#elif HWY_TARGET == HWY_AVX2
  const Vec<T> even = hn::ConcatLowerLower(tag, b.raw, a.raw);
  b = hn::ConcatUpperUpper(tag, b.raw, a.raw);
  a = even;
#else
  static_assert(sizeof a <= 16, "a vector of one block needs no shuffle");
#endif
}

template <class T>
HWY_INLINE void transpose(Vec<T> (&rows)[Vec<T>::kLanes]) {
  constexpr int kLanes = Vec<T>::kLanes;
#if HWY_TARGET != HWY_SCALAR
  const typename Vec<T>::Tag tag;
  // Transposes within each 16-byte block and then between blocks. A shuffle that does both is slow
  // on AVX2, and overwrites an input on AVX-512.
  constexpr int kBlock = 16 / sizeof(T);
  HL_UNROLLED
  for (int round = 0; round < kBlock / 2; ++round) {
    Vec<T> mixed[kLanes];
    HL_UNROLLED
    for (int k = 0; k < kLanes; k += 2) {
      const int a = k / kBlock * kBlock + k % kBlock / 2;
      mixed[k] = hn::InterleaveLower(tag, rows[a].raw, rows[a + kBlock / 2].raw);
      mixed[k + 1] = hn::InterleaveUpper(tag, rows[a].raw, rows[a + kBlock / 2].raw);
    }
    HL_UNROLLED
    for (int k = 0; k < kLanes; ++k) rows[k] = mixed[k];
  }
  HL_UNROLLED
  for (int round = 1; round <= kLanes / kBlock / 2; ++round) {
    const int apart = round * kBlock;
    HL_UNROLLED
    for (int pair = 0; pair < kLanes / 2; ++pair) {
      const int k = pair / apart * 2 * apart + pair % apart;
      deinterleave_blocks(rows[k], rows[k + apart]);
    }
  }
#else
  static_assert(sizeof rows == kLanes * sizeof(T), "one lane is its own transpose");
#endif
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
