// How work is cut into blocks of threads, where the two GPU back ends cut it alike.
#pragma once

#include <algorithm>

#include "backends/backend.hpp"

namespace hl {

// The widest load and store that a GPU thread has.
constexpr int kPackBytes = 16;

// A slice has the operations that its device could do in this time, and takes a few times as long.
constexpr double kSliceSeconds = 0.015;

// Calls launch(first_block, count) to cover `blocks`. That is one launch, unless the call can be
// cancelled and would take long: a running kernel cannot be stopped, so such a call runs in slices,
// and polls between them.
template <class Launch>
void launch_in_slices(Backend& backend, const DeviceInfo& info, Context& context, i64 blocks,
                      double block_operations, hl_dtype real, const Launch& launch) {
  constexpr double kMostBlocks = 1 << 21;  // keeps a launch's thread count within 31 bits
  const double affordable = context.is_cancellable()
                                ? kSliceSeconds * info.speed.operations_in(real) / block_operations
                                : kMostBlocks;
  const auto slice =
      static_cast<i64>(std::clamp(affordable, static_cast<double>(info.units), kMostBlocks));
  for (i64 first = 0; first < blocks; first += slice) {
    if (first > 0 && context.is_cancellable()) {
      backend.synchronize(context.stream());
      context.poll();
    }
    launch(first, std::min(slice, blocks - first));
  }
}

}  // namespace hl
