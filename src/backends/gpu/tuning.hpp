// Group shapes for the filter and gradient kernels of both GPU back ends, chosen on an H100.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "backends/filter_costs.hpp"

namespace hl::gpu::tuning {

constexpr int kStreamThreads = 256;
// Groups are given more work each only if that leaves this many.
constexpr i64 kEnoughGroups = 2048;

// small.h. For each radius from 1: more rows reload less of the halo, and cost registers.
constexpr int kSquareThreads = 128;
constexpr int kSquareRows[] = {4, 4, 8};
// Without wide loads, larger squares are quicker in tiled.h.
constexpr int kLargestUnalignedRadius = 1;
// So are batches of planes that are at most this wide with their halo.
constexpr i64 kNarrowPlane = 64;
// Up to this width, planes fill too little of a tile, and a group takes patches of many instead.
constexpr i64 kTinyPlane = 32;
// tiled.h is also quicker for a 7 x 7 square that is mostly padding, and for larger squares of
// float64 that must test for zero weights.
constexpr i64 kLeastTapsOfLargest = 43;
constexpr int kLargestTestedDoubleRadius = 1;

// cube.h. A thread keeps this many rows of its window, and of a sum for each layer of the filter.
constexpr int cube_rows(int radius) { return radius == 1 ? 2 : 4; }
// It slides through at least this many layers, since it also reads those of the halo.
constexpr i64 kLeastCubeLayers = 16;
// Larger cubes would not fit the registers in float64, and take a CPU's driver too long to compile.
constexpr int largest_cube_radius(i64 real_bytes, bool is_gpu) {
  return real_bytes == 4 && is_gpu ? 3 : 1;
}

// small_bytes.h. A thread's rows: more of them spread the cost of the halo, and leave fewer groups.
constexpr i64 kLeastByteRows = 8;
constexpr i64 kMostByteRows = 32;

// tiled.h. This leaves most of an H100's first-level cache.
constexpr i64 kMostTileBytes = i64{56} << 10;
// Each piece of a separable column loads the whole tile again, so it may have more, if two groups
// fit.
constexpr i64 kMostSeparableBytes = i64{112} << 10;
// With less shared memory than CUDA's least, narrower groups leave the window enough rows.
constexpr int tile_threads(i64 shared_bytes, i64 real_bytes) {
  return shared_bytes >= (real_bytes == 4 ? 40 << 10 : 48 << 10) ? 256 : 128;
}
constexpr int tile_rows(i64 real_bytes, bool is_long) {
  return real_bytes == 4 && !is_long ? 32 : 16;
}
// A fallback seldom has anything to do, so a group takes several tiles.
constexpr i64 kMostIterations = 4;
// A group prefetches the tile of one that starts this much later. Much further, and the cache drops
// it.
constexpr i64 kGroupsAhead = 128;
// A wide piece idles the threads that load its halo, so rows beyond the first length are cut.
constexpr i64 kWholeRow = 49;
constexpr i64 kPieceColumns = 32;

// box.h. A window is this many times as wide as its halo, if shared memory allows.
constexpr int kBoxThreads = 256;
constexpr i64 kHalosABoxWindow = 7;
// The rows between a box's two ends are to stay in the second-level cache.
constexpr i64 kBoxCachedBytes = i64{6} << 20;

// A thread copies this many elements of a long run, which share the cost of finding it.
constexpr int kCopiedElements = 4;
constexpr i64 copy_threads(i64 length) {
  return length < 64 ? length : round_up(ceil_div(length, kCopiedElements), 8);
}
// A transposing copy goes through shared memory in squares of this side.
constexpr int kTransposedSide = 32;

// fft.h. The smallest of each fits OpenCL's least shared memory, 32 KB.
struct Block {
  int threads;
  int radix;
  [[nodiscard]] constexpr int log_points() const {
    return std::countr_zero(static_cast<unsigned>(threads * radix));
  }
};
constexpr std::array<Block, 4> kFloatBlocks = {{{128, 16}, {256, 16}, {256, 32}, {512, 32}}};
constexpr std::array<Block, 4> kDoubleBlocks = {{{64, 16}, {128, 16}, {256, 16}, {256, 32}}};
constexpr const auto& blocks_of(hl_dtype real) {
  return real == HL_F32 ? kFloatBlocks : kDoubleBlocks;
}
// A smaller one than this is used only if it is the whole transform, or no other fits.
constexpr std::size_t kUsualBlock = 1;

// fft_passes.h. Registers bound the radix of a pass, 2^levels.
constexpr int kPassThreads = 128;
constexpr int pass_levels(hl_dtype real) { return real == HL_F32 ? 5 : 4; }
// The buffer may always hold this many points. Each batch of pairs has to fill the device and drain
// it again, so the buffer grows to this fraction of the device's memory, if the call's limits
// allow.
constexpr i64 kBufferedPoints = i64{1} << 22;
constexpr i64 kBufferShare = 160;
// How far ahead blocks are prefetched, for each multiprocessor. The second-level cache bounds it.
constexpr i64 kPrefetchedBytes = 32 << 10;
// A pass within the buffer costs this many times the first, whose other end is the image.
constexpr double kInnerPass = 1.55;

// fft_blocks.h. A block's sums fit OpenCL's least shared memory. Each group loops over blocks, so
// that a launch with nothing to do ends soon.
constexpr int repair_threads(i64 real_bytes) { return real_bytes == 4 ? 256 : 128; }
constexpr int repair_groups(bool only_examines) { return only_examines ? 4 : 2; }
constexpr i64 kRepairGroupsAUnit = 16;
constexpr double kExaminedCopies = 2;  // what examining an output costs, in copies of it

// exact_sums.h. A thread's pixels or outputs.
constexpr i64 kExactIterations = 16;

// A gradient is cut into several waves of groups, so that the last, which is not full, costs
// little.
constexpr i64 kGradientGroupsAUnit = 16;
// fft_gradient.h. This many groups have a place in the buffer at a time.
constexpr i64 kBufferedGroupsAUnit = 4;
// A tap and a point of the weights' gradient, beside those of a filter.
constexpr double kGradientTapFactor = 9;
constexpr double kGradientPointFactor = 2;

// How many groups of each filter kernel are to fit a multiprocessor, which caps their registers.
constexpr int kRegisters = 65536;
constexpr int square_groups(int real_bytes, int radius, bool is_dense) {
  if (radius < 3) return is_dense || real_bytes == 4 ? 8 : 4;
  return is_dense ? 5 : 4;
}
constexpr int cube_groups(int radius) { return radius == 1 ? 4 : radius == 2 ? 3 : 2; }
constexpr int byte_groups(int radius) { return radius == 1 ? 5 : radius == 2 ? 4 : 2; }
constexpr int tile_groups(int threads) { return 512 / threads; }
constexpr int box_groups(int real_bytes) { return real_bytes == 4 ? 3 : 2; }
constexpr int weights_gradient_groups(int real_bytes) { return real_bytes == 4 ? 3 : 2; }
constexpr int fft_groups(int real_bytes, int threads, int radix) {
  // The points take half of a thread's registers, of which it needs 64 at least.
  return std::max(kRegisters / (threads * std::max(radix * real_bytes, 64)), 1);
}

constexpr double kLaunchPicoseconds = 1e7;

// What a back end has measured, in picoseconds. See filter_costs.hpp.
struct Rates {
  SumCosts sums;
  std::array<double, 4> block_point;  // for each of the blocks; 0 for one that is not to be used
  std::array<double, 4> block_output;
  // The extra cost if the block is the whole transform, and so tallies its own pixels and outputs.
  std::array<double, 4> tallied_point = {};
  double pass_point;  // forward and inverse
  double transform_start;
  double pass_start;
  double least_points;
};

}  // namespace hl::gpu::tuning
