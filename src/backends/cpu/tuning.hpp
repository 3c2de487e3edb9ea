// Tile sizes for the CPU's filters and elementwise kernels. Register tiles are bounded by AVX2's 16
// vector registers.
#pragma once

#include "backends/filter_costs.hpp"

namespace hl::cpu::tuning {

constexpr i64 kLineBytes = 64;  // of a cache line

// Filters: 2 x 6 sums, two weights and the pixels. Taller blocks load less, but their rows
// overfill a set of the first-level cache when the image's pitch is a power of two.
constexpr int kFilterBlockVectors = 6;
constexpr int kFilterLeastBlockVectors = 4;  // fewer sums would wait for their multiply-adds
// A task's tile. Long rows stream best, but one that goes through buffers must fit a 512 KB cache.
constexpr i64 kFilterTileRows = 16;
constexpr i64 kFilterTileBytes = 16384;
constexpr i64 kFilterStagedTileBytes = 4096;
// A tile that is staged under a tall column has more rows, since it also stages those of the halo.
constexpr i64 kFilterTallTileRows = 64;
constexpr i64 kAliasedPitchBytes = 4096;  // rows this far apart share a set of the cache
// A tile's worth of rows this short stays in the first-level cache.
constexpr i64 kShortRowBytes = 640;
// Planes whose padded rows are no longer than this lie side by side in a tile.
constexpr i64 kPackedRowBytes = 512;
// A tall piece of the filter shares more loads, and needs a taller window.
constexpr i64 kLeastPieceRows = 8;
constexpr i64 kMostPieceRows = 32;
// Interleaved channels that would make a halo wider than this are summed a plane at a time.
constexpr i64 kMostHaloElements = 1024;
// A wider separable filter would spend too much on the halo of its tiles.
constexpr i64 kWidestSeparable = 256;

// Boxes. A strip is at least this many times as wide as its halo.
constexpr i64 kHalosABoxStrip = 4;
// A box along a row keeps several copies of its strip.
constexpr i64 kWidestTallBox = 2048;
constexpr i64 kWidestBox = 65536;

// FFT. A thread has its own buffer for up to 2^18 points. A larger FFT is split among the threads,
// in tasks that fit the second-level cache.
constexpr int kLogLeastPoints = 10;
constexpr int kLogOwnPoints = 18;
constexpr i64 kSharedPoints = 16384;
constexpr i64 kPrefetchRows = 4;
// A block of repairs. A larger block reads less halo per output, but needs more scratch memory.
constexpr i64 kRepairRows = 64;
constexpr i64 kRepairColumns = 256;
// What a repair pays to scan a pixel and to add a term, counted in a direct filter's terms.
constexpr i64 kScanCost = 4;
constexpr i64 kRepairCost = 2;

// What filters cost on one core, in picoseconds. See filter_costs.hpp.
struct Rates {
  SumCosts sums;
  double point;        // in a transform of up to 2^kLogCachedPoints
  double point_level;  // added per doubling beyond that, and four times over once threads split it
  double output;
};
constexpr int kLogCachedPoints = 12;

// An AMD Zen 3.
constexpr Rates kAvx2FloatRates = {.sums = {.copy = 702,
                                            .direct = 688,
                                            .direct_row = 23.3,
                                            .direct_tap = 29.4,
                                            .in_pieces = 1.13,
                                            .separable = 834,
                                            .down_tap = 61.9,
                                            .across_tap = 42.4,
                                            .least_outputs = 0},
                                   .point = 3900,
                                   .point_level = 280,
                                   .output = 760};
constexpr Rates kAvx2DoubleRates = {.sums = {.copy = 2400,
                                             .direct = 2370,
                                             .direct_row = 45.7,
                                             .direct_tap = 53.6,
                                             .in_pieces = 1.1,
                                             .separable = 2350,
                                             .down_tap = 130,
                                             .across_tap = 77.3,
                                             .least_outputs = 0},
                                    .point = 7200,
                                    .point_level = 700,
                                    .output = 2400};
// An Intel Xeon of family 6, model 207.
constexpr Rates kAvx512FloatRates = {.sums = {.copy = 702,
                                              .direct = 857,
                                              .direct_row = 14.5,
                                              .direct_tap = 20.2,
                                              .in_pieces = 1.22,
                                              .separable = 1120,
                                              .down_tap = 43.3,
                                              .across_tap = 32.6,
                                              .least_outputs = 0},
                                     .point = 4400,
                                     .point_level = 150,
                                     .output = 760};
constexpr Rates kAvx512DoubleRates = {.sums = {.copy = 2430,
                                               .direct = 1150,
                                               .direct_row = 82.8,
                                               .direct_tap = 37.7,
                                               .in_pieces = 1.22,
                                               .separable = 1900,
                                               .down_tap = 107,
                                               .across_tap = 56.4,
                                               .least_outputs = 0},
                                      .point = 6000,
                                      .point_level = 1000,
                                      .output = 2400};
constexpr double kCallPicoseconds = 2e6;
constexpr double kTransformStart = 1e7;

struct Core {
  double operations;  // see Speed
  Rates float_rates;
  Rates double_rates;
};
constexpr Core kAvx512 = {6e10, kAvx512FloatRates, kAvx512DoubleRates};
constexpr Core kAvx2 = {4.2e10, kAvx2FloatRates, kAvx2DoubleRates};
// Vectors of 16 bytes are taken to slow every method alike.
constexpr Core kNarrow = {2e10, kAvx2FloatRates, kAvx2DoubleRates};
constexpr double kCoreBytes = 1.2e10;  // a second

// A transposing copy takes squares of this side, through a buffer in the first-level cache.
// The weights' gradient. These many sums hide the latency of a multiply-add, and a task's four
// arrays of these many points stay in a core's cache. The factors are beside a filter's rates.
constexpr int kGradientTaps = 8;
constexpr int kLogGradientPoints = 14;
constexpr double kGradientTapFactor = 2;
constexpr double kGradientPointFactor = 1.5;

constexpr i64 kTransposedSide = 64;

// Elementwise. Six buffers of a batch stay in the first-level cache.
constexpr i64 kBatchBytes = 1024;
constexpr i64 kBatchPrefetchBytes = 2048;
constexpr i64 kNarrowestCopiedRow = 8;  // narrower rows are gathered a column at a time
// An output this large will not stay in the cache, so it is written with non-temporal stores.
constexpr i64 kStreamedBytes = i64{16} << 20;
// Copies stream at a smaller size. Most are to or from a GPU's buffers, which no core reads again.
constexpr i64 kStreamedCopyBytes = i64{4} << 20;
constexpr i64 kStreamedRunBytes = 4096;  // shorter runs do not repay the fence
// How far ahead of their loads the streaming kernels prefetch.
constexpr i64 kPrefetchBytes = 1024;

}  // namespace hl::cpu::tuning
