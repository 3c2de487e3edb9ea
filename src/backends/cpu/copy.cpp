// Strided copies and dtype conversions. Most are plain loops that the compiler vectorises. They are
// compiled for each instruction set, since baseline x86-64 has no rounding instruction.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/copy.cpp"
#include <hwy/foreach_target.h>

#include <hwy/cache_control.h>

#include "backends/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class Stored, class Real>
constexpr bool kIsShort = std::is_integral_v<Stored> && sizeof(Stored) <= 2 && sizeof(Real) == 4;

// These two convert between float and 8-bit or 16-bit types, which the compiler vectorises badly or
// not at all. They return how many elements they have converted.
template <class Stored, class Real>
i64 load_vectors(const Stored* from, i64 count, Real* HWY_RESTRICT to) {
  i64 done = 0;
  if constexpr (kIsShort<Stored, Real>) {
    using V = Vec<float>;
    const hn::Rebind<Stored, V::Tag> narrow;
    const hn::RebindToSigned<V::Tag> wide;
#pragma GCC unroll 4
    for (; done < count / V::kLanes * V::kLanes; done += V::kLanes) {
      V(hn::ConvertTo(V::Tag(), hn::PromoteTo(wide, hn::LoadU(narrow, from + done))))
          .store(to + done);
    }
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // Where the hardware does not widen float16, Highway loses its infinities and NaN.
  if constexpr (std::is_same_v<Stored, Float16> && sizeof(Real) == 4) {
    using V = Vec<float>;
    const hn::Rebind<hwy::float16_t, V::Tag> narrow;
    const auto* halves = reinterpret_cast<const hwy::float16_t*>(from);
    for (; done + V::kLanes <= count; done += V::kLanes) {
      V(hn::PromoteTo(V::Tag(), hn::LoadU(narrow, halves + done))).store(to + done);
    }
  }
#endif
  return done;
}

template <class Stored, class Real>
i64 store_vectors(const Real* HWY_RESTRICT from, i64 count, Stored* to) {
  i64 done = 0;
  if constexpr (kIsShort<Stored, Real>) {
    using V = Vec<float>;
#if HWY_TARGET == HWY_AVX2
    // Highway narrows a vector at a time, and AVX2's shuffles between halves then take longer than
    // a 3 x 3 filter. NaN passes the minimum, and converts to an integer that saturates to 0.
    for (; std::is_same_v<Stored, std::uint8_t> && done + 4 * V::kLanes <= count;
         done += 4 * V::kLanes) {
      const auto whole = [&](int k) HWY_ATTR {
        return _mm256_cvtps_epi32(
            _mm256_min_ps(_mm256_set1_ps(255), V::load(from + done + k * V::kLanes).raw.raw));
      };
      const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(whole(0), whole(1)),
                                                _mm256_packs_epi32(whole(2), whole(3)));
      _mm256_storeu_si256(
          reinterpret_cast<__m256i*>(to + done),
          _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
    }
#endif
    // Adding 1.5 * 2^23 rounds half to even, and leaves the whole number in the low bits.
    const hn::Rebind<std::make_unsigned_t<Stored>, V::Tag> narrow;
    const hn::RebindToUnsigned<V::Tag> bits;
    const V lowest(std::numeric_limits<Stored>::lowest());
    const V highest(std::numeric_limits<Stored>::max());
    for (; done + V::kLanes <= count; done += V::kLanes) {
      const V value = V::load(from + done);
      const V number =
          std::is_signed_v<Stored>
              ? hn::Max(hn::IfThenZeroElse(hn::IsNaN(value.raw), value.raw), lowest.raw)
              : hn::IfThenElseZero(value > lowest, value.raw);
      const V whole = V(hn::Min(number.raw, highest.raw)) + V(0x1.8p23F);
      hn::StoreU(hn::TruncateTo(narrow, hn::BitCast(bits, whole.raw)), narrow,
                 reinterpret_cast<std::make_unsigned_t<Stored>*>(to + done));
    }
  }
  if constexpr (kIsShort<Stored, float> && sizeof(Real) == 8) {
    using V = Vec<double>;
    const hn::Rebind<std::int32_t, V::Tag> words;
    const hn::Rebind<Stored, V::Tag> narrow;
    const V lowest(std::numeric_limits<Stored>::lowest());
    const V highest(std::numeric_limits<Stored>::max());
    for (; done + V::kLanes <= count; done += V::kLanes) {
      const V value = V::load(from + done);
      const auto number = hn::Max(hn::IfThenElseZero(value == value, value.raw), lowest.raw);
      const auto whole = hn::DemoteTo(words, hn::Round(hn::Min(number, highest.raw)));
      hn::StoreU(hn::DemoteTo(narrow, whole), narrow, to + done);
    }
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  if constexpr (std::is_same_v<Stored, Float16> && sizeof(Real) == 4) {
    using V = Vec<float>;
    const hn::Rebind<hwy::float16_t, V::Tag> narrow;
    auto* halves = reinterpret_cast<hwy::float16_t*>(to);
    for (; done + V::kLanes <= count; done += V::kLanes) {
      // As in to_float16, a NaN keeps only its sign.
      const auto value = V::load(from + done).raw;
      const auto nan = hn::CopySignToAbs(V(std::numeric_limits<float>::quiet_NaN()).raw, value);
      hn::StoreU(hn::DemoteTo(narrow, hn::IfThenElse(hn::IsNaN(value), nan, value)), narrow,
                 halves + done);
    }
  }
#endif
  return done;
}

template <class Real>
void load_any(hl_dtype dtype, const std::byte* from, i64 step, i64 count, Real* HWY_RESTRICT to) {
  visit_dtype(dtype, [&]<class Stored>(Stored) HWY_ATTR {
    const auto* stored = reinterpret_cast<const Stored*>(from);
    const i64 stride = step / i64{sizeof(Stored)};
    if (stride == 1) {
      for (i64 i = load_vectors(stored, count, to); i < count; ++i)
        to[i] = to_real<Real>(stored[i]);
    } else {
      for (i64 i = 0; i < count; ++i) to[i] = to_real<Real>(stored[i * stride]);
    }
  });
}

template <class Real>
void store_any(const Real* HWY_RESTRICT from, i64 count, hl_dtype dtype, std::byte* to, i64 step) {
  visit_dtype(dtype, [&]<class Stored>(Stored) HWY_ATTR {
    auto* stored = reinterpret_cast<Stored*>(to);
    const i64 stride = step / i64{sizeof(Stored)};
    if (stride == 1) {
      for (i64 i = store_vectors(from, count, stored); i < count; ++i)
        stored[i] = from_real<Stored>(from[i]);
    } else {
      for (i64 i = 0; i < count; ++i) stored[i * stride] = from_real<Stored>(from[i]);
    }
  });
}

// HWY_EXPORT takes a plain name, not a template.
constexpr auto& load_floats = load_any<float>;
constexpr auto& load_doubles = load_any<double>;
constexpr auto& store_floats = store_any<float>;
constexpr auto& store_doubles = store_any<double>;

void stream_bytes(const std::byte* from, std::byte* to, i64 count) {
  const hn::CappedTag<std::uint32_t, tuning::kLineBytes / 4> words;
  const auto step = static_cast<i64>(hn::Lanes(words)) * 4;
  i64 done =
      std::min(static_cast<i64>(-reinterpret_cast<std::uintptr_t>(to) % tuning::kLineBytes), count);
  std::memcpy(to, from, done);
  for (; done + tuning::kLineBytes <= count; done += tuning::kLineBytes) {
    hwy::Prefetch(from + done + tuning::kPrefetchBytes);
    for (i64 at = done; at < done + tuning::kLineBytes; at += step) {
      auto values = hn::Zero(words);
      std::memcpy(static_cast<void*>(&values), from + at, step);
      hn::Stream(values, words, reinterpret_cast<std::uint32_t*>(to + at));
    }
  }
  std::memcpy(to + done, from + done, count - done);
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(load_floats);
HWY_EXPORT(load_doubles);
HWY_EXPORT(store_floats);
HWY_EXPORT(store_doubles);
HWY_EXPORT(stream_bytes);

void load_run(hl_dtype dtype, const std::byte* from, i64 step, i64 count, float* to) {
  HWY_DYNAMIC_DISPATCH(load_floats)(dtype, from, step, count, to);
}
void load_run(hl_dtype dtype, const std::byte* from, i64 step, i64 count, double* to) {
  HWY_DYNAMIC_DISPATCH(load_doubles)(dtype, from, step, count, to);
}
void store_run(const float* from, i64 count, hl_dtype dtype, std::byte* to, i64 step) {
  HWY_DYNAMIC_DISPATCH(store_floats)(from, count, dtype, to, step);
}
void store_run(const double* from, i64 count, hl_dtype dtype, std::byte* to, i64 step) {
  HWY_DYNAMIC_DISPATCH(store_doubles)(from, count, dtype, to, step);
}
void stream_run(const std::byte* from, std::byte* to, i64 bytes) {
  HWY_DYNAMIC_DISPATCH(stream_bytes)(from, to, bytes);
}

namespace {

void move_piece(const CopyPlan& plan, const std::byte* from, std::byte* to, i64 count) {
  visit_bits(plan.to_dtype, [&]<class Bits>(Bits) {
    constexpr i64 kSize = sizeof(Bits);
    const i64 from_step = plan.runs.step[0];
    const i64 to_step = plan.runs.step[1];
    if (from_step != kSize || to_step != kSize) {
      for (i64 i = 0; i < count; ++i) std::memcpy(to + i * to_step, from + i * from_step, kSize);
    } else if (count * kSize >= tuning::kStreamedRunBytes &&
               plan.runs.loop.count * plan.runs.length * kSize >= tuning::kStreamedCopyBytes) {
      stream_run(from, to, count * kSize);
      hwy::FlushStream();
    } else {
      std::memcpy(to, from, count * kSize);
    }
  });
}

void convert_piece(const CopyPlan& plan, const std::byte* from, std::byte* to, i64 count) {
  constexpr i64 kBatch = 512;  // stays in the first-level cache
  double values[kBatch];
  const i64* step = plan.runs.step;
  for (i64 done = 0; done < count; done += kBatch) {
    const i64 batch = std::min(kBatch, count - done);
    load_run(plan.from_dtype, from + done * step[0], step[0], batch, values);
    if (plan.scale != 1) {
      for (i64 i = 0; i < batch; ++i) values[i] *= plan.scale;
    }
    store_run(values, batch, plan.to_dtype, to + done * step[1], step[1]);
  }
}

// Masks are mostly large regions, so a block that is all inside or all outside is taken whole.
template <class Bits>
void copy_pixels(const MaskedCopyPlan& plan, const std::byte* from, std::byte* to,
                 const std::uint8_t* mask, i64 count) {
  constexpr i64 kBlock = 64;
  const i64 channels = plan.channels;
  const i64 from_step = plan.runs.step[0], to_step = plan.runs.step[1], step = plan.runs.step[2];
  const i64 bytes = channels * i64{sizeof(Bits)};
  const bool is_dense = from_step == bytes && to_step == bytes && step == 1;
  for (i64 first = 0; first < count; first += kBlock) {
    if (is_dense && first + kBlock <= count) {
      std::uint8_t inside = 0;
      for (i64 k = 0; k < kBlock; ++k) inside += mask[first + k] != 0 ? 1 : 0;
      if (inside == kBlock) std::memcpy(to + first * bytes, from + first * bytes, kBlock * bytes);
      if (inside % kBlock == 0) continue;
    }
    for (i64 k = first; k < std::min(first + kBlock, count); ++k) {
      const Bits taken = mask[k * step] != 0 ? ~Bits{0} : 0;  // a branch would be mispredicted
      const auto* pixel = reinterpret_cast<const Bits*>(from + k * from_step);
      auto* target = reinterpret_cast<Bits*>(to + k * to_step);
      for (i64 c = 0; c < channels; ++c) target[c] ^= (target[c] ^ pixel[c]) & taken;
    }
  }
}

}  // namespace

void CpuBackend::copy_where(const MaskedCopyPlan& plan, Context& context) {
  const i64 bytes = std::min(plan.channels * size_of(plan.dtype), tuning::kBatchBytes);
  visit_bits(plan.dtype, [&]<class Bits>(Bits) {
    for_each_piece(plan.runs, bytes, context, [&](const Offsets& at, i64 count) {
      copy_pixels<Bits>(plan, plan.from.as() + at.of[0], plan.to.as() + at.of[1],
                        plan.mask.as<std::uint8_t>() + at.of[2], count);
    });
  });
}

void CpuBackend::copy(const CopyPlan& plan, Context& context) {
  const auto copy_piece = plan.keeps_bits() ? move_piece : convert_piece;
  for_each_piece(plan.runs, size_of(plan.to_dtype), context, [&](const Offsets& at, i64 count) {
    copy_piece(plan, plan.from.as() + at.of[0], plan.to.as() + at.of[1], count);
  });
}

}  // namespace hl::cpu
#endif
