// Freeing memory on a GPU would spoil a CUDA graph that is being captured, and Python's collector
// can drop an object at any time.
#pragma once

#include <functional>

namespace binding {

// Calls `free` now, or else at the first use of either function after the capture. Both need the
// GIL.
void free_outside_capture(std::function<void()> free) noexcept;
void free_what_waits() noexcept;

}  // namespace binding
