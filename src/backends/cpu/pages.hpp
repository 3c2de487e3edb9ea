// The system's pages of host memory.
#pragma once

#include "backends/context.hpp"

namespace hl::cpu {

// False for memory that has never been written.
bool is_resident(const std::byte* address);

// Has the system give new memory its pages, on all threads. It does nothing where it cannot.
void populate(std::byte* memory, i64 bytes, Context& context);

}  // namespace hl::cpu
