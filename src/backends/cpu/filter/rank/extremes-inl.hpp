// Minima, of a box and of any footprint. A maximum is the minimum of descending keys.
#include "backends/cpu/filter/rank/tiles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// to[x] is the least of from[x + offset] over the offsets. `to` may be `from`, or be among them.
template <class K>
HWY_NOINLINE void take_least(const K* from, std::span<const i64> offsets, i64 count, K* to) {
  using V = Vec<K>;
  for (i64 x = 0; x < count; x += kKeyVectors * V::kLanes) {
    V least[kKeyVectors];
    repeat<kKeyVectors>(
        0, [&](int v) HWY_ATTR { least[v] = V::load(from + offsets[0] + x + v * V::kLanes); });
    for (const i64 offset : offsets.subspan(1)) {
      repeat<kKeyVectors>(0, [&](int v) HWY_ATTR {
        least[v] = min(least[v], V::load(from + offset + x + v * V::kLanes));
      });
    }
    repeat<kKeyVectors>(0, [&](int v) HWY_ATTR { least[v].store(to + x + v * V::kLanes); });
  }
}

template <class K>
HWY_INLINE void take_lesser(const K* a, const K* b, i64 count, K* to) {
  using V = Vec<K>;
#pragma GCC unroll 4
  for (i64 x = 0; x < count; x += V::kLanes) min(V::load(a + x), V::load(b + x)).store(to + x);
}

// Along a row, runs grow fourfold until they are as long as the box. `row` is lost.
template <class K>
void least_along(K* row, i64 taps, i64 channels, i64 count, K* to) {
  for (i64 length = 1;; length *= 4) {
    const i64 grown = std::min(4 * length, taps);
    i64 offsets[4];
    const auto runs = static_cast<std::size_t>(ceil_div(grown, length));
    for (i64 k = 0; k < 4; ++k) offsets[k] = std::min(k * length, grown - length) * channels;
    take_least(row, {offsets, runs}, count + (taps - grown) * channels, grown == taps ? to : row);
    if (grown == taps) return;
  }
}

// Down the columns the rows go in blocks that are as tall as the box, so that each box is a suffix
// of one block and a prefix of the next (van Herk). The new rows replace the suffixes that are used
// up.
template <class K>
void least_of_boxes(const RankTiles<K>& tiles) {
  const FilterShape& shape = tiles.shape;
  const i64 taps = shape.filter_rows;
  const i64 bytes = std::clamp(tuning::kRankCachedBytes / taps, tuning::kLeastRankRowBytes,
                               tuning::kFilterTileBytes / 2);
  const i64 columns = tiles.strip(bytes, 2);
  const i64 tasks = shape.loop.count / tiles.channels * ceil_div(shape.out.columns, columns);
  const i64 rows =
      std::max({ceil_div(shape.out.rows,
                         ceil_div(tuning::kTasksAThread * threads_for(tiles.context), tasks)),
                2 * taps, tuning::kFilterTileRows});
  tiles.for_each({1, std::min(rows, 64 * taps), columns}, 4 * sizeof(K),
                 [&](const RankTile& tile) HWY_ATTR {
                   const i64 count = tile.size[2];
                   const Keys<K> block = tiles.room_for({1, taps + 1, count}, 0);
                   K* const prefix = block.at(0, taps);
                   K* const line = tiles.room_for({1, 1, count + tiles.halo}, 1).first;
                   for (i64 row = 0, place = 0; row < tile.size[1] + taps - 1; ++row) {
                     tiles.read(tile, 0, row, line);
                     K* const own = block.at(0, place);
                     least_along(line, shape.filter_columns, tiles.channels, count, own);
                     if (place > 0)
                       take_lesser(place == 1 ? block.first : prefix, own, count, prefix);
                     K* const upto = place == 0 ? own : prefix;
                     if (++place == taps) {
                       place = 0;
                       for (i64 k = taps - 2; k > 0; --k)
                         take_lesser(block.at(0, k), block.at(0, k + 1), count, block.at(0, k));
                     } else if (row >= taps) {
                       take_lesser(upto, block.at(0, place), count, line);
                     }
                     if (row >= taps - 1)
                       tiles.write(tile, 0, row - taps + 1, place == 0 ? upto : line);
                   }
                 });
}

// The least key under the footprint, for each of a tile's outputs. Step by step, the window's keys
// become the minima of runs that are twice as long, and the outputs take those that they need.
template <class K>
void least_of_runs(const RankTiles<K>& tiles, std::span<const Run> runs, const RankTile& tile,
                   const Keys<K>& window, const Keys<K>& results) {
  const Triple size = tiles.window_size(tile);
  std::vector<i64> offsets;
  for (int level = 0; !runs.empty(); ++level) {
    const i64 length = i64{1} << level;
    for (i64 layer = 0; level > 0 && layer < size[0]; ++layer) {
      take_lesser(window.at(layer), window.at(layer, length / 2),
                  (size[1] - length + 1) * window.pitch, window.at(layer));
    }
    const bool is_first = offsets.empty();
    if (runs.front().level > level) continue;
    offsets.clear();
    for (; !runs.empty() && runs.front().level == level; runs = runs.subspan(1)) {
      const Triple& at = runs.front().start;
      offsets.push_back(window.at(at[0], at[1], at[2] * tiles.channels) - window.first);
    }
    for (i64 line = 0; line < tile.size[0] * tile.size[1]; ++line) {
      const i64 layer = line / tile.size[1], row = line % tile.size[1];
      K* const spare = results.at(tile.size[0]);
      K* const to = results.at(layer, row);
      take_least(window.at(layer, row), offsets, tile.size[2], is_first ? to : spare);
      if (!is_first) take_lesser(to, spare, tile.size[2], to);
    }
    tiles.context.poll();
  }
}

// The size of a tile that goes through a window, unless it is sorted.
template <class K>
Triple window_tile(const RankTiles<K>& tiles, i64 rows) {
  const FilterShape& shape = tiles.shape;
  const i64 layers = std::min(2 * shape.depth.taps - 1, shape.depth.outputs);
  const i64 lines =
      (layers + shape.depth.taps - 1) * (std::min(rows, shape.out.rows) + shape.filter_rows - 1);
  return {layers, rows,
          tiles.strip(std::clamp(tuning::kRankCachedBytes / lines, tuning::kLeastRankRowBytes,
                                 tuning::kFilterStagedTileBytes),
                      2)};
}

template <class K>
void least_of_footprints(const RankTiles<K>& tiles) {
  const std::vector<Run> runs = runs_of(tiles.plan, {}, taps_of(tiles.shape));
  const Triple size =
      window_tile(tiles, std::max(tuning::kRankTileRows, 2 * tiles.shape.filter_rows));
  const double work = (static_cast<double>(runs.size()) / 4 + 4) * sizeof(K);
  tiles.for_each(size, work, [&](const RankTile& tile) HWY_ATTR {
    const Keys<K> results = tiles.room_for({tile.size[0] + 1, tile.size[1], tile.size[2]}, 1);
    least_of_runs<K>(tiles, runs, tile, tiles.window_of(tile), results);
    tiles.write(tile, results);
  });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
