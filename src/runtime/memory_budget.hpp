// HOTLOOP_DEVICE_MEMORY, and the arrays that count against it.
#pragma once

#include "backends/context.hpp"
#include "core/view.hpp"

namespace hl {

// The bytes that the limit leaves on a device, beside its arrays. INT64_MAX if there is no limit.
i64 memory_budget_on(hl_device device);

void* allocate_array(hl_device device, i64 bytes, Stream stream);
void release_array(hl_device device, void* memory, Stream stream);

}  // namespace hl
