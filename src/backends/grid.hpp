// How work is cut into blocks of threads, where the two GPU back ends cut it alike.
#pragma once

#include <algorithm>
#include <bit>

#include "backends/backend.hpp"

namespace hl {

// The widest load and store that a GPU thread has.
constexpr int kPackBytes = 16;

// Calls launch(first_block, count) to cover `blocks`. That is one launch, unless the call can be
// cancelled and would take more than `slice_operations`: a running kernel cannot be stopped, so
// such a call runs in slices, and polls between them.
template <class Launch>
void launch_in_slices(Backend& backend, Context& context, i64 blocks, double block_operations,
                      double slice_operations, const Launch& launch) {
  constexpr double kMostBlocks = 1 << 21;  // keeps a launch's thread count within 31 bits
  const double affordable =
      context.is_cancellable() ? slice_operations / block_operations : kMostBlocks;
  const auto slice = static_cast<i64>(std::clamp(affordable, 1.0, kMostBlocks));
  for (i64 first = 0; first < blocks; first += slice) {
    if (first > 0 && context.is_cancellable()) {
      backend.synchronize(context.stream());
      context.poll();
    }
    launch(first, std::min(slice, blocks - first));
  }
}

// paired_distances gives each segment of a row to a team of neighbouring threads, which read it in
// packs. A segment is short enough for plain sums.
struct Teams {
  static constexpr int kLargest = 32;
  int size;  // a power of two
  i64 segment;
  i64 segments;
};

inline Teams teams_for(const PairedPlan& plan, i64 plain_terms) {
  constexpr i64 kPacksPerThread = 4;  // spreads the cost of finding a row and merging its sums
  const i64 packs = ceil_div(plan.runs.length * size_of(plan.real), kPackBytes);
  const auto wanted = static_cast<std::uint64_t>(ceil_div(packs, kPacksPerThread));
  const i64 segment = Teams::kLargest * plain_terms;
  return {static_cast<int>(std::min<std::uint64_t>(std::bit_ceil(wanted), Teams::kLargest)),
          segment, std::max<i64>(ceil_div(plan.runs.length, segment), 1)};
}

}  // namespace hl
