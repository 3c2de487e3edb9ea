// Tile sizes and costs of the CPU's rank filters, fitted on an AMD Zen 3.
#pragma once

#include "core/portable.hpp"

namespace hl::cpu::tuning {

// A tile's window is to stay in the second-level cache, with rows that are long enough to stream.
constexpr i64 kRankCachedBytes = 192 << 10;
constexpr i64 kLeastRankRowBytes = 512;
constexpr i64 kRankTileRows = 32;
// Each tile of a box's minima starts with a halo, so they are as tall as leaves this many.
constexpr i64 kTasksAThread = 4;
// A smaller window is mostly halo. A larger one has more ranks between those of a footprint.
constexpr i64 kLeastOrderedPixels = 4096;
constexpr i64 kHistogramColumns = 128;

// Making a program takes about 10 microseconds for each tap.
constexpr i64 kMostProgramTaps = 1024;
constexpr i64 kSmallProgramTaps = 64;
constexpr i64 kOutputsAProgramTap = 200;

// Cycles for each output. Those of an exchange are for a vector of them, and those of a histogram
// with 32-byte vectors.
constexpr double kExchangeCycles = 3.2;
constexpr double kHistogramCycles = 92;
constexpr double kOrderedCycles = 100;
constexpr double kSortedByteCycles = 9;
constexpr double kEdgeCycles = 7.5;

}  // namespace hl::cpu::tuning
