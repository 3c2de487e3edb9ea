#include "backends/cpu/expr/interpreter.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/expr/interpreter.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// Sets each vector `r` of the accumulator, from its own value and the same vector `v()` of `b`.
#define HL_EACH(value)                                                                       \
  HL_UNROLLED                                                                                \
  for (int k = 0; k < kVectorsInBlock; ++k) {                                                \
    [[maybe_unused]] const auto r = held[k];                                                 \
    [[maybe_unused]] const auto v = [&]() HWY_ATTR { return hn::LoadU(d, b + k * kLanes); }; \
    held[k] = value;                                                                         \
  }                                                                                          \
  break
#define HL_MASK(condition) hn::VecFromMask(d, condition)
#define HL_WHOLE(function, first, second) \
  hn::BitCast(d, hn::function(hn::BitCast(whole, first), hn::BitCast(whole, second)))

template <class T>
void interpret_as(std::span<const Instruction> code, const Place* places, i64 iterations) {
  constexpr i64 kLanes = Vec<T>::kLanes;
  static_assert(kVectorsInBlock * kLanes <= kMostBlockLanes);
  const typename Vec<T>::Tag d;
  const hn::RebindToUnsigned<decltype(d)> whole;
  hn::Vec<decltype(d)> held[kVectorsInBlock];
  HL_UNROLLED
  for (auto& vector : held) vector = hn::Zero(d);
  for (i64 iteration = 0; iteration < iterations; ++iteration) {
    const auto at = [&](int place) HWY_ATTR {
      return reinterpret_cast<T*>(places[place].first + iteration * places[place].step);
    };
    for (const Instruction& next : code) {
      if (next.load == Instruction::block) {
        const T* a = at(next.a);
        HL_UNROLLED
        for (int k = 0; k < kVectorsInBlock; ++k) held[k] = hn::LoadU(d, a + k * kLanes);
      } else if (next.load == Instruction::scalar) {
        T value;
        std::memcpy(&value, at(next.a), sizeof value);
        HL_UNROLLED
        for (auto& vector : held) vector = hn::Set(d, value);
      }
      const T* b = at(next.b);
      switch (next.code) {
        case Code::none:
          break;
        // clang-format off
        case Code::add: HL_EACH(hn::Add(r, v()));
        case Code::subtract: HL_EACH(hn::Sub(r, v()));
        case Code::subtract_reversed: HL_EACH(hn::Sub(v(), r));
        case Code::multiply: HL_EACH(hn::Mul(r, v()));
        case Code::divide: HL_EACH(hn::Div(r, v()));
        case Code::divide_reversed: HL_EACH(hn::Div(v(), r));
        case Code::minimum: HL_EACH(hn::IfThenElse(hn::Or(hn::Lt(r, v()), hn::IsNaN(r)), r, v()));
        case Code::maximum: HL_EACH(hn::IfThenElse(hn::Or(hn::Gt(r, v()), hn::IsNaN(r)), r, v()));
        case Code::less: HL_EACH(HL_MASK(hn::Lt(r, v())));
        case Code::less_reversed: HL_EACH(HL_MASK(hn::Lt(v(), r)));
        case Code::less_equal: HL_EACH(HL_MASK(hn::Le(r, v())));
        case Code::less_equal_reversed: HL_EACH(HL_MASK(hn::Le(v(), r)));
        case Code::equal: HL_EACH(HL_MASK(hn::Eq(r, v())));
        case Code::not_equal: HL_EACH(HL_MASK(hn::Not(hn::Eq(r, v()))));
        case Code::add_whole: HL_EACH(HL_WHOLE(Add, r, v()));
        case Code::subtract_whole: HL_EACH(HL_WHOLE(Sub, r, v()));
        case Code::subtract_whole_reversed: HL_EACH(HL_WHOLE(Sub, v(), r));
        case Code::both: HL_EACH(hn::And(r, v()));
        case Code::either: HL_EACH(hn::Or(r, v()));
        case Code::differ: HL_EACH(hn::Xor(r, v()));
        case Code::square: HL_EACH(hn::Mul(r, r));
        case Code::absolute: HL_EACH(hn::Abs(r));
        case Code::negative: HL_EACH(hn::Neg(r));
        case Code::root: HL_EACH(hn::Sqrt(r));
        case Code::invert: HL_EACH(hn::Not(r));
        // clang-format on
        case Code::choose: {
          const T* c = at(next.c);
          HL_EACH(hn::IfThenElse(hn::MaskFromVec(r), v(), hn::LoadU(d, c + k * kLanes)));
        }
        case Code::call: {
          T* out = at(next.kept);
          next.function(reinterpret_cast<const std::byte*>(b),
                        reinterpret_cast<const std::byte*>(at(next.c)),
                        reinterpret_cast<std::byte*>(out));
          // No register outlives the call, so none is saved.
          HL_UNROLLED
          for (int k = 0; k < kVectorsInBlock; ++k) held[k] = hn::LoadU(d, out + k * kLanes);
          continue;
        }
      }
      if (next.kept < 0) continue;
      T* kept = at(next.kept);
      HL_UNROLLED
      for (int k = 0; k < kVectorsInBlock; ++k) hn::StoreU(held[k], d, kept + k * kLanes);
    }
  }
}

#undef HL_WHOLE
#undef HL_MASK
#undef HL_EACH

void interpret_blocks(std::span<const Instruction> code, bool is_wide, const Place* places,
                      i64 iterations) {
  (is_wide ? interpret_as<double> : interpret_as<float>)(code, places, iterations);
}

i64 bytes_in_block(bool is_wide) {
  return kVectorsInBlock * (is_wide ? Vec<double>::kLanes * 8 : Vec<float>::kLanes * 4);
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(interpret_blocks);
HWY_EXPORT(bytes_in_block);

i64 block_bytes(bool is_wide) { return HWY_DYNAMIC_DISPATCH(bytes_in_block)(is_wide); }

void interpret(std::span<const Instruction> code, bool is_wide, const Place* places,
               i64 iterations) {
  HWY_DYNAMIC_DISPATCH(interpret_blocks)(code, is_wide, places, iterations);
}

}  // namespace hl::cpu
#endif
