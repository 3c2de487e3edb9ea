// Chooses a rank filter's method. All are exact, so the choice may depend on the processor.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/filter/rank/rank.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/filter/rank/extremes-inl.hpp"
#include "backends/cpu/filter/rank/histograms-inl.hpp"
#include "backends/cpu/filter/rank/networks-inl.hpp"
#include "backends/cpu/filter/rank/ordered-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// A network takes missing pixels for low ones. This mends the outputs that read any.
template <class K>
class MissingOutputs {
 public:
  explicit MissingOutputs(const RankTiles<K>& tiles) : tiles_(tiles) {}

  // The window is lost.
  void mark(const RankTile& tile, const Keys<K>& window, const Keys<K>& results) const {
    std::vector<K> room((tile.size[0] + 1) * results.layer_pitch);
    const Keys<K> least = {room.data(), results.layer_pitch, results.pitch};
    least_of_runs<K>(tiles_, runs_of(tiles_.plan, {}, taps_of(tiles_.shape)), tile, window, least);
    const K valid = tiles_.valid(), missing = tiles_.missing();
    for (i64 k = 0; k < tile.size[0] * results.layer_pitch; ++k)
      results.first[k] = room[k] < valid ? missing : results.first[k];
  }

  // Makes again each part of the tile that reads one. The thread's buffers are lost.
  void omit(const RankTile& tile, const Keys<K>& window) const {
    Triple size = OrderedSelection<K>::tile_for(tiles_.shape);
    const OrderedSelection<K> selection(tiles_, size);
    size[2] *= tiles_.channels;
    std::vector<RankTile> parts;
    for (i64 z = 0; z < tile.size[0]; z += size[0]) {
      for (i64 y = 0; y < tile.size[1]; y += size[1]) {
        for (i64 x = 0; x < tile.size[2]; x += size[2]) {
          const RankTile part = part_of(tile, {z, y, x}, size);
          if (has_missing({window.at(z, y, x), window.layer_pitch, window.pitch},
                          tiles_.window_size(part)))
            parts.push_back(part);
        }
      }
    }
    for (const RankTile& part : parts) selection.make_tile(part);
  }

 private:
  static RankTile part_of(RankTile tile, const Triple& first, const Triple& size) {
    for (int axis = 0; axis < 3; ++axis) {
      tile.first[axis] += first[axis];
      tile.size[axis] = std::min(size[axis], tile.size[axis] - first[axis]);
    }
    return tile;
  }

  [[nodiscard]] bool has_missing(const Keys<K>& window, const Triple& size) const {
    K least = tiles_.valid();
    for (i64 line = 0; line < size[0] * size[1]; ++line) {
      const K* keys = window.at(line / size[1], line % size[1]);
      for (i64 x = 0; x < size[2]; ++x) least = std::min(least, keys[x]);
    }
    return least < tiles_.valid();
  }

  const RankTiles<K>& tiles_;
};

template <class K>
void select_by_networks(const RankTiles<K>& tiles, const Program* program, int built_in,
                        double cycles) {
  const i64 patch = program != nullptr ? program->rows : kBuiltIns[built_in].patch_rows;
  tiles.for_each(window_tile(tiles, tuning::kRankTileRows), 4 * cycles,
                 [&](const RankTile& tile) HWY_ATTR {
                   const i64 rows = round_up(tile.size[1], patch);
                   const auto window = tiles.window_of(tile, rows);
                   const Keys<K> results = tiles.room_for({tile.size[0], rows, tile.size[2]}, 1);
                   select_by_network<K>(tiles, program, built_in, tile, window, results);
                   if (window.has_missing && !tiles.plan.omits)
                     MissingOutputs(tiles).mark(tile, window, results);
                   tiles.write(tile, results);
                   if (window.has_missing && tiles.plan.omits)
                     MissingOutputs(tiles).omit(tile, window);
                 });
}

// A program, if one would take fewer than `ceiling` cycles for each output. It is then set to that.
template <class K>
std::shared_ptr<const Program> program_within(const RankPlan& plan, double& ceiling) {
  const FilterShape& shape = plan.shape;
  const double each = tuning::kExchangeCycles * (sizeof(K) == 8 ? 1.4 : 1) / Vec<K>::kLanes;
  const i64 outputs = shape.loop.count * product(outputs_of(shape));
  const i64 taps = product(taps_of(shape));
  // No median takes fewer exchanges than this, and making a program takes long.
  if (each * static_cast<double>(plan.count) > ceiling || taps > tuning::kMostProgramTaps ||
      (plan.count > tuning::kSmallProgramTaps &&
       outputs < tuning::kOutputsAProgramTap * plan.count)) {
    return nullptr;
  }
  const i64 most = std::min({shape.out.rows, shape.filter_rows + 1, tuning::kRankTileRows / 2});
  const auto rows = static_cast<i64>(std::bit_floor(static_cast<std::uint64_t>(most)));
  std::shared_ptr<const Program> program = program_for(plan, static_cast<int>(rows));
  const double cycles =
      each * static_cast<double>(program->exchanges.size()) / static_cast<double>(rows);
  if (cycles > ceiling) return nullptr;
  ceiling = cycles;
  return program;
}

template <class K>
void filter_keys(const RankPlan& plan, Context& context) {
  const RankTiles<K> tiles(plan, context);
  if (plan.footprint.empty()) return least_of_boxes(tiles);
  if (plan.is_extreme()) return least_of_footprints(tiles);
  if (const int built_in = built_in_for(plan, 1); built_in >= 0)
    return select_by_networks<K>(tiles, nullptr, built_in,
                                 static_cast<double>(plan.count * sizeof(K)) / 16);

  const Triple size = OrderedSelection<K>::tile_for(plan.shape);
  const OrderedSelection<K> selection(tiles, size);
  double cycles = tuning::kOrderedCycles + tuning::kSortedByteCycles * sizeof(K) +
                  tuning::kEdgeCycles * static_cast<double>(selection.edge());
  const bool takes_histograms = sizeof(K) == 1 && ByteHistograms::suits(plan) &&
                                plan.shape.out.rows >= tuning::kFilterTileRows;
  if (takes_histograms) cycles = tuning::kHistogramCycles * 32 / Vec<K>::kLanes;
  if (const std::shared_ptr<const Program> program = program_within<K>(plan, cycles))
    return select_by_networks(tiles, program.get(), -1, cycles);
  if constexpr (sizeof(K) == 1) {
    if (takes_histograms) return ByteHistograms(tiles).run();
  }
  tiles.for_each(size, 4 * cycles,
                 [&](const RankTile& tile) HWY_ATTR { selection.make_tile(tile); });
}

void run_rank(const RankPlan& plan, Context& context) {
  visit_bits(plan.dtype(),
             [&]<class Bits>(Bits) { filter_keys<std::make_signed_t<Bits>>(plan, context); });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(run_rank);

void CpuBackend::rank(const RankPlan& plan, Context& context) {
  HWY_DYNAMIC_DISPATCH(run_rank)(plan, context);
}

}  // namespace hl::cpu
#endif
