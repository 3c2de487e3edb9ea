#include "ops/filter/cost_model.hpp"

#include <algorithm>
#include <bit>

#include "formulas/scalar.hpp"

namespace hl {
namespace {

// A transform is no longer than this, or than the filter needs to fill a quarter of it. That bounds
// the scratch memory whatever the image's size.
constexpr int kLogOrdinaryPoints = 24;
// Shorter rows use memory badly. Starting a row costs about as much as this many points.
constexpr int kLogLeastPitch = 5;
constexpr double kRowPoints = 6;
// What the check of a transform keeps for each plane.
constexpr i64 kPlaneBytes = 32;
// A smaller filter that stays in registers takes no longer than a copy.
constexpr double kLargestSquareCopies = 1.25;

// Each layer of a volume's filter costs this share of the fixed part of a plane's, unless they all
// stay in registers.
constexpr double kLayerShare = 0.6;
constexpr double kCubeTapFactor = 1.4;
constexpr int kLogLeastWindow = 4;
// A long box costs this many copies, and then some more for each axis.
constexpr double kBoxCopies = 1;
constexpr double kBoxDownCopies = 0.8;
constexpr double kBoxAcrossCopies = 0.4;
// The share of a transform's cost that the filters of a bank have in common.
constexpr double kForwardShare = 0.45;
// A transform takes interleaved channels one at a time, so its loads and stores cost this much
// more.
constexpr double kInterleavedFactor = 3;
// The spectra of several filters take no more than this.
constexpr i64 kMostSpectraBytes = i64{256} << 20;

double real_of(i64 count) { return static_cast<double>(count); }

int log_above(i64 count) { return 64 - std::countl_zero(static_cast<std::uint64_t>(count - 1)); }

double outputs_of(const FilterSize& size, const FilterCosts& costs) {
  const SumTiles& tiles = costs.tiles;
  const i64 rows = size.filter_rows == 1 ? size.rows : round_up(size.rows, tiles.rows);
  i64 columns = round_up(size.columns, tiles.columns);
  if (tiles.packs_planes && size.planes > 1) {
    const int log_window =
        std::max(log_above(size.columns + size.filter_columns - 1), kLogLeastWindow);
    columns = std::min(columns, i64{1} << log_window);
  }
  const double all = real_of(size.planes) * real_of(rows) * real_of(columns);
  return std::max(all, costs.sums.least_outputs);
}

double with_halo(const SumTiles& tiles, i64 filter_columns) {
  return real_of(tiles.window) / real_of(tiles.window - filter_columns + 1);
}

FftTiling tiling_of(const FilterSize& size, const FilterCosts& costs, int log_points,
                    int log_pitch) {
  const i64 rows = (i64{1} << (log_points - log_pitch)) - size.filter_rows + 1;
  const i64 columns = (i64{1} << log_pitch) - size.filter_columns + 1;
  const i64 across = ceil_div(size.columns, columns);
  const i64 tiles = across * ceil_div(size.rows, rows);
  const bool has_twins = tiles == 1 && size.has_twins && costs.pairs_planes;
  return {log_points,         log_pitch,         rows, columns, across,
          ceil_div(tiles, 2), has_twins ? 1 : 0, 0,    0};
}

}  // namespace

Choice direct_cost(const FilterSize& size, const FilterCosts& costs) {
  const SumCosts& sums = costs.sums;
  const double rows = real_of(size.filter_rows);
  double each =
      sums.direct + rows * (sums.direct_row + sums.direct_tap * real_of(size.filter_columns));
  const SumTiles& tiles = costs.tiles;
  each *= with_halo(tiles, std::min(size.filter_columns, tiles.widest_piece));
  if (size.filter_rows * size.filter_columns > scalar::kPlainTerms ||
      size.filter_rows > tiles.tallest_piece || size.filter_columns > tiles.widest_piece) {
    each *= sums.in_pieces;
  }
  if (size.layers > 1) {
    const double layers = real_of(size.layers);
    each = std::max({size.layers, size.filter_rows, size.filter_columns}) <= tiles.cube_side
               ? kCubeTapFactor * sums.direct_tap * layers * rows * real_of(size.filter_columns)
               : layers * (each - (1 - kLayerShare) * sums.direct);
    return {HL_METHOD_DIRECT, outputs_of(size, costs) * std::max(each, sums.copy)};
  }
  if (size.filter_columns == 1) each = sums.separable + sums.down_tap * rows;
  const i64 side = tiles.register_side;
  if (std::max(size.filter_rows, size.filter_columns) <= side - 2) each = sums.copy;
  if (size.filter_rows == side && size.filter_columns == side)
    each = sums.copy * kLargestSquareCopies;
  return {HL_METHOD_DIRECT, outputs_of(size, costs) * std::max(each, sums.copy)};
}

Choice separable_cost(const FilterSize& size, const FilterCosts& costs) {
  const SumCosts& sums = costs.sums;
  const double each = (sums.separable + sums.down_tap * real_of(size.filter_rows)) *
                          with_halo(costs.tiles, size.filter_columns) +
                      sums.across_tap * real_of(size.filter_columns);
  return {HL_METHOD_SEPARABLE, outputs_of(size, costs) * std::max(each, sums.copy)};
}

std::optional<Choice> box_cost(const FilterSize& size, const FilterCosts& costs) {
  const bool is_tall = size.filter_rows > 1;
  if (size.filter_columns > (is_tall ? costs.tiles.widest_tall_box : costs.tiles.widest_box))
    return std::nullopt;
  const double copies = kBoxCopies + (is_tall ? kBoxDownCopies : 0) +
                        (size.filter_columns > 1 ? kBoxAcrossCopies : 0);
  return Choice{HL_METHOD_SEPARABLE, outputs_of(size, costs) * copies * costs.sums.copy, {}, true};
}

std::optional<Choice> fft_cost(const FilterSize& size, const FilterCosts& costs, i64 scratch_bytes,
                               double ceiling) {
  const int log_rows = log_above(size.filter_rows);
  const int log_columns = std::max(log_above(size.filter_columns), kLogLeastPitch);
  const int last = std::min(std::max(kLogOrdinaryPoints, log_rows + log_columns + 2),
                            static_cast<int>(costs.transforms.size()) - 1);
  const double outputs = real_of(size.planes * size.rows * size.columns);
  std::optional<Choice> best;
  for (int log_points = log_rows + log_columns; log_points <= last; ++log_points) {
    const TransformCost& cost = costs.transforms[log_points];
    const double points = real_of(i64{1} << log_points);
    // The filter needs only a forward transform, which is half of a tile's work.
    const double start = cost.start +
                         cost.output * outputs * (size.is_interleaved ? kInterleavedFactor : 1) +
                         cost.point * points * real_of(size.filters) / 2;
    // A float64 point is the most that any spectrum needs.
    const double spectra = 2 * sizeof(double) * points * real_of(size.filters - 1);
    if (spectra > real_of(std::min(kMostSpectraBytes, scratch_bytes / 2))) break;
    const double point =
        cost.point * (cost.is_shared ? 1 - kForwardShare * (1 - 1 / real_of(size.bank)) : 1);
    if (cost.point == 0 || start + point * outputs / 2 >= ceiling) continue;
    for (int log_pitch = log_columns; log_pitch <= log_points - log_rows; ++log_pitch) {
      if (i64{1} << log_pitch > cost.widest && log_pitch < log_points) continue;
      const FftTiling tiling = tiling_of(size, costs, log_points, log_pitch);
      const i64 pairs = size.planes * tiling.pairs / (1 + tiling.has_twins);
      const double all = points * real_of(pairs) * (1 + kRowPoints / real_of(i64{1} << log_pitch));
      const double total = start + point * std::max(all, cost.least_points);
      if (total < ceiling && cost.scratch_bytes + kPlaneBytes * size.planes <
                                 scratch_bytes - static_cast<i64>(spectra)) {
        best = {HL_METHOD_FFT, total, tiling};
        ceiling = total;
      }
    }
  }
  return best;
}

}  // namespace hl
