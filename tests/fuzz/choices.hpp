// Reads the fuzzer's bytes as a series of choices. Zeros, which also follow the last byte, give a
// call that is right, so a few changed bytes give one that is nearly right.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <span>
#include <string>

namespace fuzz {

using i64 = std::int64_t;

class Choices {
 public:
  explicit Choices(std::span<const std::uint8_t> bytes) : rest_(bytes) {}

  // From 0 to `count` - 1, which is at most 255.
  int below(int count) {
    if (rest_.empty()) return 0;
    const int byte = rest_.front();
    rest_ = rest_.subspan(1);
    return byte % count;
  }

  bool sometimes() { return below(4) == 3; }
  bool seldom() { return below(64) == 63; }

  template <class T, std::size_t kCount>
  T among(const T (&values)[kCount]) {
    return values[below(kCount)];
  }

  // Near a power of two, of either sign, or else any at all.
  i64 wild_integer() {
    if (sometimes()) return static_cast<i64>(word());
    const std::uint64_t power = std::uint64_t{1} << below(64);
    const std::uint64_t near = power + below(3) - 1;
    return static_cast<i64>(sometimes() ? -near : near);
  }

  template <class Integer>
  Integer usually(Integer value) {
    return seldom() ? static_cast<Integer>(wild_integer()) : value;
  }

  // One of an enumeration's first `count` values, as a rule.
  int code(int count) { return usually(below(count)); }

  double real() {
    using Limits = std::numeric_limits<double>;
    constexpr double kOrdinary[] = {0, 1, 2, 3, 0.25, 7.5};
    constexpr double kOdd[] = {-1,     -0.0,  1e-40, Limits::denorm_min(), Limits::infinity(),
                               -1e300, 1e300, 1e25,  Limits::max(),        Limits::quiet_NaN()};
    if (seldom()) return std::bit_cast<double>(word());
    return sometimes() ? among(kOdd) : among(kOrdinary);
  }

  std::string text() {
    std::string letters(below(24), ' ');
    for (char& letter : letters) letter = static_cast<char>(below(256));
    return letters;
  }

 private:
  std::uint64_t word() {
    std::uint64_t bits = 0;
    for (int byte = 0; byte < 8; ++byte) bits = bits << 8 | below(256);
    return bits;
  }

  std::span<const std::uint8_t> rest_;
};

}  // namespace fuzz
