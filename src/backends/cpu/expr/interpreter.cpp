#include "backends/cpu/expr/interpreter.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/expr/interpreter.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// Each instruction jumps to the next by itself, which is predicted better than one shared switch.
// NOLINTBEGIN(bugprone-macro-parentheses): neither is an expression
#define HL_NEXT(count) goto* kLabels[static_cast<int>((next += (count))->code)]
#define HL_LABEL(name) &&name,
// NOLINTEND(bugprone-macro-parentheses)
// Sets each vector `r` of the accumulator, from its own value and the same vector `v()` of the
// place.
#define HL_APPLY(value)                                                                        \
  {                                                                                            \
    [[maybe_unused]] const T* b = at(0);                                                       \
    HL_UNROLLED                                                                                \
    for (int k = 0; k < kVectorsInBlock; ++k) {                                                \
      [[maybe_unused]] const auto r = held[k];                                                 \
      [[maybe_unused]] const auto v = [&]() HWY_ATTR { return hn::LoadU(d, b + k * kLanes); }; \
      held[k] = value;                                                                         \
    }                                                                                          \
  }
#define HL_SET(value) HL_APPLY(value) HL_NEXT(1)
#define HL_KEEP                                                                         \
  block = at(0);                                                                        \
  HL_UNROLLED                                                                           \
  for (int k = 0; k < kVectorsInBlock; ++k) hn::StoreU(held[k], d, block + k * kLanes); \
  HL_NEXT(1)
#define HL_WITH_SCALAR(skipped, rest)         \
  {                                           \
    T value;                                  \
    std::memcpy(&value, at(0), sizeof value); \
    const auto scalar = hn::Set(d, value);    \
    next += (skipped);                        \
    rest;                                     \
  }
#define HL_MASK(condition) HL_SET(hn::VecFromMask(d, condition))
#define HL_WHOLE(function, first, second) \
  HL_SET(hn::BitCast(d, hn::function(hn::BitCast(whole, first), hn::BitCast(whole, second))))

template <class T>
void interpret_as(const Instruction* code, i64 iterations) {
  constexpr i64 kLanes = Vec<T>::kLanes;
  static_assert(kVectorsInBlock * kLanes <= kMostBlockLanes);
  static const void* const kLabels[] = {HL_CODES(HL_LABEL)};
  const typename Vec<T>::Tag d;
  const hn::RebindToUnsigned<decltype(d)> whole;
  hn::Vec<decltype(d)> held[kVectorsInBlock];
  HL_UNROLLED
  for (auto& vector : held) vector = hn::Zero(d);
  const Instruction* next = code;
  i64 iteration = -1;
  const auto at = [&](int later) HWY_ATTR {
    return reinterpret_cast<T*>(next[later].place.first + iteration * next[later].place.step);
  };
  T* block = nullptr;
  // clang-format off
end:
  if (++iteration >= iterations) return;
  next = code;
  HL_NEXT(0);
spread: HL_WITH_SCALAR(0, HL_SET(scalar));
scalar_plus: HL_WITH_SCALAR(1, HL_SET(hn::Add(scalar, v())));
scalar_minus: HL_WITH_SCALAR(1, HL_SET(hn::Sub(scalar, v())));
scalar_times: HL_WITH_SCALAR(1, HL_SET(hn::Mul(scalar, v())));
squared_difference:
  HL_WITH_SCALAR(1, HL_APPLY(hn::Sub(scalar, v())); ++next; HL_SET(hn::Mul(r, r)));
add_ratio_to: HL_APPLY(hn::Div(v(), r)); ++next; HL_APPLY(hn::Add(r, v())); ++next; HL_KEEP;
add_to: HL_APPLY(hn::Add(r, v())); ++next; HL_KEEP;
keep: HL_KEEP;
choose:
  block = at(1);
  HL_APPLY(hn::IfThenElse(hn::MaskFromVec(r), v(), hn::LoadU(d, block + k * kLanes)));
  HL_NEXT(2);
call:
  next->function(reinterpret_cast<std::byte*>(at(0)), reinterpret_cast<std::byte*>(at(1)),
                 reinterpret_cast<std::byte*>(at(2)));
  next += 2;
  // No register outlives the call, so none is saved.
load: HL_SET(v());
add: HL_SET(hn::Add(r, v()));
subtract: HL_SET(hn::Sub(r, v()));
subtract_reversed: HL_SET(hn::Sub(v(), r));
multiply: HL_SET(hn::Mul(r, v()));
divide: HL_SET(hn::Div(r, v()));
divide_reversed: HL_SET(hn::Div(v(), r));
minimum: HL_SET(hn::IfThenElse(hn::Or(hn::Lt(r, v()), hn::IsNaN(r)), r, v()));
maximum: HL_SET(hn::IfThenElse(hn::Or(hn::Gt(r, v()), hn::IsNaN(r)), r, v()));
less: HL_MASK(hn::Lt(r, v()));
less_reversed: HL_MASK(hn::Lt(v(), r));
less_equal: HL_MASK(hn::Le(r, v()));
less_equal_reversed: HL_MASK(hn::Le(v(), r));
equal: HL_MASK(hn::Eq(r, v()));
not_equal: HL_MASK(hn::Not(hn::Eq(r, v())));
add_whole: HL_WHOLE(Add, r, v());
subtract_whole: HL_WHOLE(Sub, r, v());
subtract_whole_reversed: HL_WHOLE(Sub, v(), r);
both: HL_SET(hn::And(r, v()));
either: HL_SET(hn::Or(r, v()));
differ: HL_SET(hn::Xor(r, v()));
square: HL_SET(hn::Mul(r, r));
absolute: HL_SET(hn::Abs(r));
negative: HL_SET(hn::Neg(r));
root: HL_SET(hn::Sqrt(r));
invert: HL_SET(hn::Not(r));
  // clang-format on
}

#undef HL_WHOLE
#undef HL_MASK
#undef HL_WITH_SCALAR
#undef HL_KEEP
#undef HL_SET
#undef HL_APPLY
#undef HL_LABEL
#undef HL_NEXT

void interpret_blocks(const Instruction* code, bool is_wide, i64 iterations) {
  (is_wide ? interpret_as<double> : interpret_as<float>)(code, iterations);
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

void interpret(const Instruction* code, bool is_wide, i64 iterations) {
  HWY_DYNAMIC_DISPATCH(interpret_blocks)(code, is_wide, iterations);
}

}  // namespace hl::cpu
#endif
