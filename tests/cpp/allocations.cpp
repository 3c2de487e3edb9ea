#include "allocations.hpp"

#include <malloc.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

namespace tests {
namespace {

std::atomic<Refuses> in_force = nullptr;

void* allocate(std::size_t bytes, std::size_t alignment, const void* caller) {
  const Refuses refuses = in_force;
  return refuses != nullptr && refuses(bytes, caller) ? nullptr : memalign(alignment, bytes);
}

void* or_throw(void* memory) {
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

Scarcity::Scarcity(Refuses refuses) { in_force = refuses; }
Scarcity::~Scarcity() { in_force = nullptr; }

}  // namespace tests

#define HL_ALLOCATE(alignment) \
  tests::allocate(bytes, static_cast<std::size_t>(alignment), __builtin_return_address(0))

#pragma GCC visibility push(default)

int posix_memalign(void** memory, std::size_t alignment, std::size_t bytes) noexcept {
  *memory = HL_ALLOCATE(alignment);
  return *memory == nullptr ? ENOMEM : 0;
}

// The forms for arrays are left as they are. They call these, or else are a sanitizer's own pair.
void* operator new(std::size_t bytes) {
  return tests::or_throw(HL_ALLOCATE(alignof(std::max_align_t)));
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return tests::or_throw(HL_ALLOCATE(alignment));
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return HL_ALLOCATE(alignof(std::max_align_t));
}
void* operator new(std::size_t bytes, std::align_val_t alignment,
                   const std::nothrow_t& /*tag*/) noexcept {
  return HL_ALLOCATE(alignment);
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  std::free(memory);
}

#pragma GCC visibility pop
