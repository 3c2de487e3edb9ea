// The system's pages of host memory.
#pragma once

#include "backends/context.hpp"

namespace hl::cpu {

// Whether to write an output of dense runs past the cache, with a fence after each task. That saves
// reading a large output first. But a page that was never touched is zeroed, in the cache, on the
// first write, and ordinary stores then find it there.
bool is_worth_streaming(const std::byte* middle_run, i64 run_bytes, i64 runs);

// Has the system give new memory its pages, on all threads. It does nothing where it cannot.
void populate(std::byte* memory, i64 bytes, Context& context);

}  // namespace hl::cpu
