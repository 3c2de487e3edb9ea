// What the CPU's rank filters share: tiles, and their pixels as rows of keys. The keys are signed,
// since x86 compares those soonest. Dense interleaved channels are taken together, so columns count
// the elements of all channels.
#if defined(HL_RANK_TILES_INL_) == defined(HWY_TARGET_TOGGLE)
#ifdef HL_RANK_TILES_INL_
#undef HL_RANK_TILES_INL_
#else
#define HL_RANK_TILES_INL_
#endif

#include "backends/cpu/filter/padded_rows.hpp"
#include "backends/cpu/filter/rank/tuning.hpp"
#include "backends/cpu/simd-inl.hpp"
#include "backends/rank_planning.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class real>
struct KeyFormulas {
#define HL_FUNCTION static HWY_INLINE
#include "formulas/filter/keys.h"
#undef HL_FUNCTION
};

template <class K>
HWY_INLINE Vec<K> min(Vec<K> a, Vec<K> b) {
  return hn::Min(a.raw, b.raw);
}
template <class K>
HWY_INLINE Vec<K> max(Vec<K> a, Vec<K> b) {
  return hn::Max(a.raw, b.raw);
}

// Kernels take this many vectors at a time, and may read and write that far past the end of a row.
constexpr int kKeyVectors = 4;

struct RankTile {
  const std::byte* image;
  std::byte* out;
  Triple first, size;  // of its outputs
};

// Keys in layers of rows.
template <class K>
struct Keys {
  K* first;
  i64 layer_pitch, pitch;
  [[nodiscard]] HWY_INLINE K* at(i64 layer, i64 row = 0, i64 column = 0) const {
    return first + layer * layer_pitch + row * pitch + column;
  }
};

template <class K>
class RankTiles {
  using Bits = std::make_unsigned_t<K>;
  using Formulas = KeyFormulas<Bits>;

 public:
  static constexpr i64 kBlock = kKeyVectors * Vec<K>::kLanes;

  RankTiles(const RankPlan& given, Context& given_context)
      : plan(given),
        shape(plan.shape),
        context(given_context),
        channels(channels_of(shape)),
        halo((shape.filter_columns - 1) * channels),
        keying_(keying_for(plan, sizeof(K), true)),
        reader_(shape, static_cast<Bits>(plan.cval), channels) {}

  // Calls body(tile) on all threads. `size` counts pixels, and `work` is for each element.
  template <class Body>
  void for_each(const Triple& size, double work, const Body& body) const {
    const Triple all = outputs_of(shape);
    const Triple counts = {ceil_div(all[0], size[0]), ceil_div(all[1], size[1]),
                           ceil_div(all[2], size[2])};
    const i64 tasks = shape.loop.count / channels * product(counts);
    work *= static_cast<double>(shape.loop.count * product(all));
    parallel_for(context, tasks, work, [&](i64 task) HWY_ATTR {
      RankTile tile = {};
      for (int axis = 2; axis >= 0; task /= counts[axis--]) {
        const i64 first = task % counts[axis] * size[axis], unit = axis == 2 ? channels : 1;
        tile.first[axis] = first * unit;
        tile.size[axis] = std::min(size[axis], all[axis] - first) * unit;
      }
      const Offsets at = offsets_at(&shape.loop, task * channels);
      tile.image = plan.image.as() + at.of[0];
      tile.out = plan.out.as() + at.of[1];
      body(tile);
    });
  }

  // The pixels of a row of about `bytes`, and of at least `halos` times the halo.
  [[nodiscard]] i64 strip(i64 bytes, i64 halos) const {
    const i64 columns =
        round_up(std::max(bytes / i64{sizeof(K)}, halos * halo) / channels + 1, kBlock);
    return std::min(columns, shape.out.columns);
  }

  // An odd number of cache lines spreads the rows over the cache's sets.
  static i64 pitch_for(i64 columns) {
    constexpr i64 kLine = tuning::kLineBytes / sizeof(K);
    return (ceil_div(round_up(columns, kBlock), kLine) | 1) * kLine;
  }

  // Room for `size` in one of the thread's two buffers.
  static Keys<K> room_for(const Triple& size, int which) {
    const i64 pitch = pitch_for(size[2]);
    const i64 count = size[0] * size[1] * pitch + 2 * kBlock;
    return {reinterpret_cast<K*>(thread_scratch(count * sizeof(K), which)), size[1] * pitch, pitch};
  }

  [[nodiscard]] Triple window_size(const RankTile& tile) const {
    return {tile.size[0] + shape.depth.taps - 1, tile.size[1] + shape.filter_rows - 1,
            tile.size[2] + halo};
  }

  // One row of a tile's window. Returns whether any of its pixels is missing.
  bool read(const RankTile& tile, i64 layer, i64 row, K* to) const {
    const Depth& depth = shape.depth;
    const i64 source =
        border_index(shape.border, tile.first[0] + layer - depth.before, depth.length);
    auto* bits = reinterpret_cast<Bits*>(to);
    const i64 count = tile.size[2] + halo;
    reader_.read(source < 0 ? nullptr : tile.image + source * depth.image_step,
                 tile.first[1] + row - shape.top, tile.first[2] - shape.left * channels, count,
                 bits);
    const Keying keying = keying_;
    K least = std::numeric_limits<K>::max();
    if (keying.hole_width > 0) {
      for (i64 x = 0; x < count; ++x) {
        bits[x] = Formulas::with_nodata(Formulas::plain_key(bits[x], &keying), &keying);
        least = std::min(least, static_cast<K>(bits[x]));
      }
    } else if (keying.valid > 0) {
      for (i64 x = 0; x < count; ++x) {
        bits[x] = Formulas::plain_key(bits[x], &keying);
        least = std::min(least, static_cast<K>(bits[x]));
      }
    } else {
      // An integer's key is a flip of its bits.
      const Bits flip = Formulas::plain_key(0, &keying);
      for (i64 x = 0; x < count; ++x) bits[x] ^= flip;
    }
    return least < valid();
  }

  struct Window : Keys<K> {
    bool has_missing;  // unless the plan is for an extreme
  };

  // All of it, in the thread's first buffer, with room for `rows` of outputs.
  [[nodiscard]] Window window_of(const RankTile& tile, i64 rows = 0) const {
    const Triple size = window_size(tile);
    Window window = {
        room_for({size[0], std::max(size[1], rows + shape.filter_rows - 1), size[2]}, 0), false};
    for (i64 layer = 0; layer < size[0]; ++layer) {
      for (i64 row = 0; row < size[1]; ++row)
        window.has_missing |= read(tile, layer, row, window.at(layer, row));
    }
    return window;
  }

  // One row of a tile's outputs. It may change the keys.
  void write(const RankTile& tile, i64 layer, i64 row, K* from) const {
    const i64 step = shape.out.column_step / channels, count = tile.size[2];
    std::byte* out = tile.out + (tile.first[0] + layer) * shape.depth.out_step +
                     (tile.first[1] + row) * shape.out.row_step + tile.first[2] * step;
    auto* keys = reinterpret_cast<Bits*>(from);
    Bits* to = step == sizeof(K) ? reinterpret_cast<Bits*>(out) : keys;
    const Keying keying = keying_;
    if (keying.hole_width > 0) {
      for (i64 x = 0; x < count; ++x) to[x] = Formulas::bits_with_nodata(keys[x], &keying);
    } else if (keying.valid > 0) {
      for (i64 x = 0; x < count; ++x) to[x] = Formulas::plain_bits(keys[x], &keying);
    } else {
      const Bits flip = Formulas::plain_key(0, &keying);
      for (i64 x = 0; x < count; ++x) to[x] = keys[x] ^ flip;
    }
    for (i64 x = 0; to == keys && x < count; ++x)
      *reinterpret_cast<Bits*>(out + x * step) = keys[x];
  }

  void write(const RankTile& tile, const Keys<K>& results) const {
    for (i64 layer = 0; layer < tile.size[0]; ++layer) {
      for (i64 row = 0; row < tile.size[1]; ++row) write(tile, layer, row, results.at(layer, row));
    }
  }

  // The least key that is not missing, and the key of a missing output.
  [[nodiscard]] K valid() const { return lifted(keying_.valid); }
  [[nodiscard]] K missing() const { return lifted(keying_.missing); }

  const RankPlan& plan;
  const FilterShape& shape;
  Context& context;
  const i64 channels;
  const i64 halo;

 private:
  [[nodiscard]] K lifted(i64 key) const {
    return static_cast<K>(static_cast<Bits>(key) - static_cast<Bits>(keying_.lift));
  }

  Keying keying_;
  PixelReader<Bits> reader_;
};

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
