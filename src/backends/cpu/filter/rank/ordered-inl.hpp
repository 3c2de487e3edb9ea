// Any rank of a large footprint, from the order of its tile's pixels (Weiss 2025). The footprint
// snakes through the tile, and keeps a bit for each rank that is under it. The answer is found by
// counting bits from the last one. So the cost goes by the footprint's edge.
#include <bit>
#include <numeric>

#include "backends/cpu/filter/rank/tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// The set of ranks under a footprint.
class RankSet {
 public:
  RankSet(i64 ranks, i64 first_valid) : words_(ceil_div(ranks, 64)), first_valid_(first_valid) {}

  // Adds the ranks at some offsets if `change` is 1, and takes them away if it is -1.
  HWY_INLINE void update(const unsigned* ranks, std::span<const int> offsets, int change) {
    std::uint64_t* const words = words_.data();
    const i64 word = word_, first_valid = first_valid_;
    i64 below = 0, missing = 0;
    for (const int offset : offsets) {
      const unsigned rank = ranks[offset];
      words[rank / 64] ^= std::uint64_t{1} << rank % 64;
      below += rank / 64 < word ? 1 : 0;
    }
    if (first_valid > 0) {
      for (const int offset : offsets) missing += ranks[offset] < first_valid ? 1 : 0;
    }
    below_ += change * below;
    missing_ += change * missing;
  }

  [[nodiscard]] i64 missing() const { return missing_; }

  // Its member number `wanted`.
  HWY_INLINE i64 select(i64 wanted) {
    while (below_ > wanted) below_ -= std::popcount(words_[--word_]);
    while (below_ + std::popcount(words_[word_]) <= wanted)
      below_ += std::popcount(words_[word_++]);
    std::uint64_t bits = words_[word_];
    i64 left = wanted - below_, rank = 64 * word_;
    for (int half = 32; half > 0; half /= 2) {
      const int low = std::popcount(bits & ((std::uint64_t{1} << half) - 1));
      const int is_beyond = left >= low ? -1 : 0;
      left -= low & is_beyond;
      rank += half & is_beyond;
      bits >>= half & is_beyond;
    }
    return rank;
  }

 private:
  std::vector<std::uint64_t> words_;
  i64 first_valid_;
  i64 word_ = 0;   // of the last answer
  i64 below_ = 0;  // the members in earlier words
  i64 missing_ = 0;
};

template <class K>
class OrderedSelection {
 public:
  // A window of this many pixels stays in the cache, with its ranks.
  static Triple tile_for(const FilterShape& shape) {
    return tile_within(shape, std::max(roomy_window(shape), tuning::kLeastOrderedPixels));
  }

  // For tiles of up to `size` pixels.
  OrderedSelection(const RankTiles<K>& tiles, const Triple& size) : tiles_(tiles) {
    const Triple window = window_of(tiles.shape, size);
    strides_ = {window[1] * window[2], window[2], 1};
    taps_ = offsets_of(tiles.plan, strides_);
    for (int axis = 0; axis < 3; ++axis) edges_[axis] = edges_of(tiles.plan, axis, strides_);
    std::ranges::stable_sort(axes_, {}, [&](int axis) {
      return size[axis] > 1 ? std::ssize(edges_[axis].first) : INT64_MAX;
    });
  }

  [[nodiscard]] i64 edge() const { return std::ssize(edges_[axes_[0]].first); }

  void make_tile(const RankTile& tile) const {
    const Keys<K> window = tiles_.window_of(tile);
    const Keys<K> results = tiles_.room_for(tile.size, 1);
    Triple pixels = tiles_.window_size(tile), outputs = tile.size;
    pixels[2] /= tiles_.channels;
    outputs[2] /= tiles_.channels;
    for (i64 channel = 0; channel < tiles_.channels; ++channel) {
      snake(sorted({window.first + channel, window.layer_pitch, window.pitch}, pixels), outputs,
            {results.first + channel, results.layer_pitch, results.pitch});
    }
    tiles_.write(tile, results);
  }

 private:
  struct Entry {
    K key;
    unsigned place;
  };

  // A radix sort, from the lowest byte up, which skips the bytes that all keys share.
  [[nodiscard]] std::vector<Entry> sorted(const Keys<K>& window, const Triple& size) const {
    std::vector<Entry> entries(product(size)), spare(entries.size());
    const auto digit = [](K key, std::size_t byte) {
      return static_cast<std::uint8_t>((key ^ std::numeric_limits<K>::min()) >> 8 * byte);
    };
    unsigned counts[sizeof(K)][256] = {};
    Entry* next = entries.data();
    for (i64 line = 0; line < size[0] * size[1]; ++line) {
      const i64 layer = line / size[1], row = line % size[1];
      const i64 first = layer * strides_[0] + row * strides_[1];
      for (i64 x = 0; x < size[2]; ++x) {
        const K key = *window.at(layer, row, x * tiles_.channels);
        *next++ = {key, static_cast<unsigned>(first + x)};
        for (std::size_t byte = 0; byte < sizeof(K); ++byte) ++counts[byte][digit(key, byte)];
      }
    }
    for (std::size_t byte = 0; byte < sizeof(K); ++byte) {
      unsigned* const places = counts[byte];
      if (places[digit(entries[0].key, byte)] == entries.size()) continue;
      std::exclusive_scan(places, places + 256, places, 0U);
      for (const Entry entry : entries) spare[places[digit(entry.key, byte)]++] = entry;
      entries.swap(spare);
      tiles_.context.poll();
    }
    return entries;
  }

  void snake(const std::vector<Entry>& entries, const Triple& outputs,
             const Keys<K>& results) const {
    std::vector<unsigned> ranks((outputs[0] + tiles_.shape.depth.taps - 1) * strides_[0]);
    for (unsigned rank = 0; rank < entries.size(); ++rank) ranks[entries[rank].place] = rank;
    const K valid = tiles_.valid();
    const auto first_valid =
        std::ranges::partition_point(entries, [&](const Entry& it) { return it.key < valid; });
    RankSet set(std::ssize(entries), first_valid - entries.begin());
    const unsigned* corner = ranks.data();
    set.update(corner, taps_, 1);
    const Triple out_strides = {results.layer_pitch, results.pitch, tiles_.channels};
    K* to = results.first;
    const i64 usual = tiles_.plan.rank();
    for (Triple moved = {}, steps = {1, 1, 1};;) {
      const i64 wanted = set.missing() == 0 ? usual : tiles_.plan.rank_with(set.missing());
      *to = wanted < 0 ? tiles_.missing() : entries[set.select(wanted)].key;
      const int* axis = axes_.begin();
      for (; axis != axes_.end() && ++moved[*axis] == outputs[*axis]; ++axis) {
        moved[*axis] = 0;
        steps[*axis] = -steps[*axis];
        tiles_.context.poll();
      }
      if (axis == axes_.end()) return;
      const Edges& edges = edges_[*axis];
      const i64 step = steps[*axis];
      set.update(corner, step > 0 ? edges.first : edges.last, -1);
      corner += step * strides_[*axis];
      set.update(corner, step > 0 ? edges.last : edges.first, 1);
      to += step * out_strides[*axis];
    }
  }

  const RankTiles<K>& tiles_;
  Triple strides_;  // of the places of one channel
  std::vector<int> taps_;
  std::array<Edges, 3> edges_;
  std::array<int, 3> axes_ = {2, 1, 0};  // the cheapest to move along first
};

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
