// The system's pages of host memory.
#pragma once

#include "backends/context.hpp"

namespace hl::cpu {

// Whether to write dense runs with non-temporal stores, and a fence after each task. That saves
// reading a large output first. It does not pay for untouched pages: the system zeroes those in the
// cache on the first write, and ordinary stores then find them there.
bool is_worth_streaming(const std::byte* middle_run, i64 run_bytes, i64 runs);

// Faults in the pages of new memory on all threads. It does nothing if the system lacks support.
void populate(std::byte* memory, i64 bytes, Context& context);

}  // namespace hl::cpu
