#include "backends/context.hpp"

#include "backends/backend.hpp"
#include "core/error.hpp"

namespace hl {

Context::~Context() { release_beyond(0); }

bool Context::has_allocator_for(Backend& backend) const {
  return options_.allocate != nullptr && backend.transfers() != nullptr;
}

void* Context::allocate(Backend& backend, i64 bytes) {
  constexpr std::uintptr_t kCudaAlignment = 256;
  if (!has_allocator_for(backend)) return backend.allocate(bytes, stream());
  void* const caller = options_.allocator_context;
  void* memory = options_.allocate(caller, device_, std::max<i64>(bytes, 1), stream());
  if (memory == nullptr) fail(HL_ERROR_MEMORY, "options.allocate refused ", bytes, " bytes");
  if (device_.kind == HL_DEVICE_CUDA &&
      reinterpret_cast<std::uintptr_t>(memory) % kCudaAlignment != 0) {
    options_.release(caller, device_, memory, stream());
    fail(HL_ERROR_VALUE, "options.allocate gave ", memory, ", which is not a multiple of 256");
  }
  return memory;
}

void Context::release_beyond(std::size_t kept) noexcept {
  for (; allocations_.size() > kept; allocations_.pop_back()) {
    const Allocation& allocation = allocations_.back();
    allocated_ -= allocation.bytes;
    if (allocation.backend->transfers() != nullptr) on_device_ -= allocation.bytes;
    if (has_allocator_for(*allocation.backend)) {
      options_.release(options_.allocator_context, device_, allocation.memory, allocation.stream);
      continue;
    }
    try {
      allocation.backend->release(allocation.memory, allocation.stream);
    } catch (const std::exception&) {
      // Only a failed device refuses a release, and its next call reports that.
    }
  }
}

Address Context::scratch(Backend& backend, i64 bytes) {
  if (bytes > memory_left()) {
    fail(HL_ERROR_MEMORY, "needs at least ", allocated_ + bytes,
         " bytes of temporary memory, but memory_limit is ", options_.memory_limit);
  }
  const i64 on_device = on_device_ + (backend.transfers() != nullptr ? bytes : 0);
  if (on_device > device_limit_) {
    fail(HL_ERROR_MEMORY, "needs at least ", on_device,
         " bytes of the device's memory, but HOTLOOP_DEVICE_MEMORY leaves ", device_limit_);
  }
  allocations_.reserve(allocations_.size() + 1);  // so that recording the memory cannot fail
  allocations_.push_back({&backend, allocate(backend, bytes), bytes, stream()});
  on_device_ = on_device;
  allocated_ += bytes;
  return {allocations_.back().memory, 0};
}

}  // namespace hl
