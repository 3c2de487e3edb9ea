// Tile sizes for the CPU's distance kernels.
#pragma once

#include <algorithm>

#include "core/portable.hpp"

namespace hl::cpu::tuning {

struct BlockShape {
  int rows;
  int vectors;
};

// A block's sums get half of the registers, and the rest hold a formula's temporaries. A single
// multiply-add has none, and needs more sums to hide its latency. AVX-512 has twice the registers.
constexpr BlockShape block_shape(int sums, int operations, bool is_long, bool is_wide) {
  if (is_long) return {1, 2};
  const int vectors = is_wide && sums == 1 ? 4 : 2;
  const int registers = (operations == 1 ? 12 : 8) * (is_wide ? 2 : 1);
  return {std::max(registers / vectors / sums, 1), vectors};
}

// A task's tile. Transposing y is the costly part of packing, so many rows of x share it. A slab of
// y is to fit the first-level cache, so short rows get wider tiles.
constexpr i64 kTileRows = 528;
constexpr i64 kLeastTileRows = 48;
constexpr i64 kTileColumns = 64;
constexpr i64 kTileValues = 4096;

// centred.cpp gains if it computes at most one pair in this many again.
constexpr i64 kPairsForRecomputed = 32;

// Features per task of paired.cpp. It is fixed, so the summation order ignores the thread count.
constexpr i64 kPairedSegment = 32768;

// knn's memory for shortlists, and for a submatrix of distances that should stay in the cache.
constexpr i64 kNearestBytes = i64{32} << 20;
constexpr i64 kSubmatrixBytes = i64{1} << 20;
// More stripes balance the threads better, but each must fill its own shortlists first.
constexpr i64 kTasksForThread = 2;
constexpr i64 kLeastStripeLists = 64;

// screen.cpp. Up to this many queries go one at a time. A task has at least the second number, if
// there are stripes for the other threads.
constexpr i64 kFewScreenQueries = 4;
constexpr i64 kLeastScreenQueries = 256;
// Ranking a candidate takes about as long as this many rows of the tiles. A list holds that share
// of the rows, within limits, beyond knn's own 2 k.
constexpr i64 kRowsForCandidate = 32;
constexpr i64 kLeastCandidates = 64;
constexpr i64 kMostTies = 1024;
constexpr i64 kMostWithin = 2048;

// A tree gives up on a query after about as long as the tiles would take for it.
constexpr i64 kRowsForVisit = 128;
constexpr i64 kLeastVisits = 64;

}  // namespace hl::cpu::tuning
