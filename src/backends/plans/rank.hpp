// What a back end is given for a rank filter.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "backends/plans/filter.hpp"

namespace hl {

// Whether a back end takes the minimum of such a box in one pass. On a GPU a wide box's halo would
// fill shared memory, and a long one's loads would cost more than further passes.
inline bool is_one_pass(i64 rows, i64 columns, hl_dtype dtype, bool is_cpu, i64 shared_bytes) {
  if (is_cpu) return std::max(rows, columns) <= 1024;
  const i64 widest = rows > 1 ? 0 : shared_bytes / std::max<i64>(size_of(dtype), 4) / 32;
  return rows <= 384 && columns <= std::clamp<i64>(widest, 128, size_of(dtype) == 8 ? 256 : 384);
}

// As scipy.ndimage.percentile_filter has it.
inline i64 rank_among(i64 count, double percentile) {
  return std::min(static_cast<i64>(static_cast<double>(count) * percentile / 100), count - 1);
}

// The bits of the element that is nearest to `value`.
inline std::uint64_t bits_of(double value, hl_dtype dtype) {
  std::uint64_t bits = 0;
  visit_dtype(dtype, [&]<class Stored>(Stored) {
    const auto element = from_real<Stored>(value);
    std::memcpy(&bits, &element, sizeof element);
  });
  return bits;
}

// The image and the output have one dtype.
struct RankPlan {
  Address image, out;
  FilterShape shape;
  // On the host, with a byte for each tap. It is empty for the minimum or maximum of a 2-D box.
  std::span<const std::uint8_t> footprint;
  i64 count;  // of its pixels
  double percentile;
  bool omits;
  std::uint64_t cval;  // these two are an element's bits
  std::optional<std::uint64_t> nodata;

  [[nodiscard]] hl_dtype dtype() const { return static_cast<hl_dtype>(shape.image.dtype); }
  [[nodiscard]] i64 rank() const { return rank_among(count, percentile); }
  [[nodiscard]] bool may_miss() const { return is_float(dtype()) || nodata.has_value(); }
  [[nodiscard]] bool is_extreme() const { return percentile == 0 || percentile == 100; }
  [[nodiscard]] bool is_box() const {
    return count == shape.depth.taps * shape.filter_rows * shape.filter_columns;
  }

  // Which of all the pixels is wanted, if `missing` of them come first. -1 for a missing output.
  [[nodiscard]] i64 rank_with(i64 missing) const {
    if (missing == count || (missing > 0 && !omits)) return -1;
    return missing + rank_among(count - missing, percentile);
  }
};

}  // namespace hl
