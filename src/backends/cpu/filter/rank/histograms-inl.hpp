// Any rank of a large box of bytes, at a cost that does not grow with it (Perreault and Hébert
// 2007). Each column has a histogram, and a box's is the last one's plus one column and less
// another. They are cumulative, so the answer is the number of counts that are no more than its
// rank.
#include <numeric>

#include "backends/cpu/filter/rank/tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

class ByteHistograms {
  using K = std::int8_t;
  using Count = std::int16_t;
  using V = Vec<Count>;
  static constexpr int kLevels = 256;
  struct alignas(tuning::kLineBytes) Histogram {
    Count counts[kLevels];
  };

 public:
  static bool suits(const RankPlan& plan) {
    return plan.is_box() && plan.shape.depth.taps == 1 && plan.count <= UINT16_MAX;
  }

  explicit ByteHistograms(const RankTiles<K>& tiles) : tiles_(tiles), shape_(tiles.shape) {
    std::fill_n(steps_ + kLevels, kLevels, 1);
  }

  void run() const {
    const Triple size = {1, 4 * shape_.filter_rows + tuning::kRankTileRows,
                         3 * shape_.filter_columns + tuning::kHistogramColumns};
    tiles_.for_each(size, 200, [&](const RankTile& tile) HWY_ATTR {
      const Keys<K> window = tiles_.window_of(tile);
      const Keys<K> results = tiles_.room_for(tile.size, 1);
      for (i64 channel = 0; channel < tiles_.channels; ++channel)
        make_channel(tile, {window.first + channel, window.pitch},
                     {results.first + channel, results.pitch});
      tiles_.write(tile, results);
    });
  }

 private:
  // The cumulative histogram of one key.
  [[nodiscard]] const Count* step_at(K key) const { return steps_ + kLevels / 2 - key; }

  void make_channel(const RankTile& tile, Grid<const K> pixels, Grid<K> results) const {
    const i64 channels = tiles_.channels, rows = shape_.filter_rows, taps = shape_.filter_columns;
    const i64 width = tile.size[2] / channels + taps - 1;
    // Column -1 is empty.
    std::vector<Histogram> all(width + 1);
    Histogram* const columns = all.data() + 1;
    for (i64 x = 0; x < width; ++x) {
      Count* counts = columns[x].counts;
      for (i64 row = 0; row < rows - 1; ++row)
        ++counts[*pixels.at(row, x * channels) + kLevels / 2];
      std::partial_sum(counts, counts + kLevels, counts);
    }
    for (i64 row = 0; row < tile.size[1]; ++row) {
      // These counts start from the least 16-bit integer, so that they compare as signed.
      Histogram box;
      std::ranges::fill(box.counts, INT16_MIN);
      for (i64 x = 0; x < width; ++x) {
        const Count* gained = step_at(*pixels.at(row + rows - 1, x * channels));
        const Count* lost = row > 0 ? step_at(*pixels.at(row - 1, x * channels)) : steps_;
        const i64 level = slide(box, columns[x], columns[std::max<i64>(x - taps, -1)], gained, lost,
                                tiles_.plan.rank());
        if (x >= taps - 1) *results.at(row, (x - taps + 1) * channels) = key_for(box, level);
      }
    }
  }

  // Moves a column down and the box along. Returns the level of the box's pixel number `rank`.
  static HWY_INLINE i64 slide(Histogram& box, Histogram& entering, const Histogram& leaving,
                              const Count* gained, const Count* lost, i64 rank) {
    const V limit(static_cast<Count>(rank + INT16_MIN));
    V above(0);
    HL_UNROLLED
    for (i64 level = 0; level < kLevels; level += V::kLanes) {
      const V column =
          V::load(entering.counts + level) + V::load(gained + level) - V::load(lost + level);
      column.store(entering.counts + level);
      const V counts = V::load(box.counts + level) + column - V::load(leaving.counts + level);
      counts.store(box.counts + level);
      above = above - V(hn::VecFromMask(V::Tag(), counts > limit));
    }
    return kLevels - sum_of_lanes(above);
  }

  // Missing pixels are those of the lowest level, if there can be any.
  [[nodiscard]] K key_for(const Histogram& box, i64 level) const {
    if (const i64 missing = box.counts[0] - INT16_MIN; missing > 0 && tiles_.plan.may_miss()) {
      const i64 rank = tiles_.plan.rank_with(missing);
      level = std::ranges::upper_bound(box.counts, rank + INT16_MIN) - box.counts;
    }
    return static_cast<K>(level - kLevels / 2);
  }

  const RankTiles<K>& tiles_;
  const FilterShape& shape_;
  Count steps_[2 * kLevels] = {};
};

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
