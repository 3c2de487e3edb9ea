// What the gradient of a distance works out once for each pair of rows, on any back end: which
// rows they are, and the two factors that formulas/distance/gradients.h takes.
#pragma once

#include "backends/plans/gradient.hpp"
#include "formulas/distance/metric_list.hpp"

namespace hl {

struct Pair {
  i64 other;   // the partner's row
  i64 number;  // negative if there is no such pair
};

// One slice of one row's partners.
class Partners {
 public:
  Partners() = default;
  HL_HOST_DEVICE Partners(const SlopePlan& plan, i64 row, i64 slice) : row_(row) {
    const Pairing& pairing = plan.pairing;
    i64 all = pairing.partners;
    if (pairing.kind == Pairing::kBroadcast) {
      const Offsets at = offsets_at(&pairing.by_row, row);
      origin_ = {at.of[0], at.of[1]};
    } else if (pairing.kind == Pairing::kNeighbourOf) {
      first_ = count_below(pairing, row);
      all = count_below(pairing, row + 1) - first_;
    }
    count_ = all;
    if (plan.slices > 1) {
      const i64 start = slice_start(slice, plan.slices, all);
      first_ += start;
      count_ = slice_start(slice + 1, plan.slices, all) - start;
    }
  }

  [[nodiscard]] HL_HOST_DEVICE i64 count() const { return count_; }

  [[nodiscard]] HL_HOST_DEVICE Pair at(const Pairing& pairing, i64 index) const {
    index += first_;
    if (pairing.kind == Pairing::kBroadcast) {
      const Offsets at = offsets_at(&pairing.by_partner, index);
      return {origin_.other + at.of[0], origin_.number + at.of[1]};
    }
    if (pairing.kind == Pairing::kCondensed)
      return {index, condensed_number(row_, index, pairing.rows)};
    if (pairing.kind == Pairing::kNeighbourOf) {
      return {quotient(pairing.order[index], pairing.k), pairing.order[index]};
    }
    const i64 number = row_ * pairing.k + index;
    const i64 other = pairing.indices[number];
    return other >= 0 && other < pairing.other_rows ? Pair{other, number} : Pair{0, -1};
  }

  static HL_HOST_DEVICE i64 condensed_number(i64 i, i64 j, i64 rows) {
    return i == j ? -1 : i < j ? condensed_start(i, rows) + j : condensed_start(j, rows) + i;
  }

 private:
  static HL_HOST_DEVICE i64 count_below(const Pairing& pairing, i64 row) {
    i64 low = 0;
    for (i64 high = pairing.other_rows * pairing.k; low < high;) {
      const i64 middle = (low + high) / 2;
      if (pairing.indices[middle] < row) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  i64 row_ = 0;
  i64 first_ = 0;
  i64 count_ = 0;
  Pair origin_ = {};
};

// What is read for a pair. No load depends on another, so a GPU can have them all under way.
template <class T>
struct Reading {
  bool exists;
  T distance, upstream;
  T size;  // Bray-Curtis's gaps; for cosine the partner's length, or 0 if the row's own is
};

template <Slope kSlope, class T>
HL_HOST_DEVICE Reading<T> read_pair(const SlopePlan& plan, i64 row, Pair pair) {
  const i64 number = pair.number < 0 ? 0 : pair.number;
  Reading<T> reading = {pair.number >= 0, plan.distances.as<T>()[number],
                        plan.upstream.as<T>()[number], 0};
  if constexpr (kSlope == Slope::contrast) reading.size = plan.gaps.as<T>()[number];
  if constexpr (kSlope == Slope::products) {
    const T size = plan.other_sizes.as<T>()[pair.other];
    reading.size = plan.own_sizes.as<T>()[row] == 0 ? 0 : size;
  }
  return reading;
}

template <class T>
struct Factors {
  T a, b;
};

// At a kink, and where there is no pair, they give a slope of 0.
template <Slope kSlope, class T>
HL_HOST_DEVICE Factors<T> factors_of(const SlopePlan& plan, const Reading<T>& reading) {
  constexpr Factors<T> kFlat = {0, kSlope == Slope::powers ? 1 : 0};
  if (!reading.exists) return kFlat;
  const T distance = reading.distance;
  const T upstream = std::isnan(distance) ? distance : reading.upstream;
  if constexpr (kSlope == Slope::contrast) {
    // The distance is gaps / sum |x + y|.
    if (reading.size == 0 || std::isinf(distance)) return kFlat;
    const T a = upstream * (distance / reading.size);
    return {a, a * distance};
  } else if constexpr (kSlope == Slope::products) {
    return reading.size == 0 ? kFlat
                             : Factors<T>{upstream / reading.size, upstream * (1 - distance)};
  } else if constexpr (kSlope == Slope::squares) {
    if (plan.metric == metric_sqeuclidean) return {upstream, 2};
    // b brings the differences near 1, so that a neither overflows nor vanishes.
    constexpr T kFar = sizeof(T) == 4 ? 0x1p40 : 0x1p400;
    const T b = distance > kFar ? 1 / kFar / kFar : distance < 1 / kFar ? kFar * kFar : 1;
    return distance == 0 ? kFlat : Factors<T>{upstream / (distance * b), b};
  } else if constexpr (kSlope == Slope::quotients) {
    return {upstream / 2, 0};
  } else {
    return distance == 0 ? kFlat : Factors<T>{upstream, distance};
  }
}

// What a row is divided by on loading, and its slopes on storing.
template <Slope kSlope, class T>
HL_HOST_DEVICE T divisor_of(const SlopePlan& plan, i64 row) {
  if constexpr (kSlope != Slope::products) return 1;
  const T size = plan.own_sizes.as<T>()[row];
  return size == 0 ? 1 : size;
}

// Calls visitor(S{}, T{}), where S::value is the plan's slope and T its type.
template <class Visitor>
void visit_slope(const SlopePlan& plan, Visitor visitor) {
#define HL_CASE(name)                                                                \
  if (plan.slope == Slope::name) {                                                   \
    const std::integral_constant<Slope, Slope::name> slope;                          \
    return plan.real == HL_F32 ? visitor(slope, float{}) : visitor(slope, double{}); \
  }
  HL_SLOPES(HL_CASE)
#undef HL_CASE
}

}  // namespace hl
