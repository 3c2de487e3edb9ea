// Lets a test refuse allocations. A program that links allocations.cpp has its operator new and
// posix_memalign replaced, and so has the library in it.
#pragma once

#include <cstddef>

namespace tests {

// Says whether to refuse the code at `caller` so many bytes. Any thread may ask.
using Refuses = bool (*)(std::size_t bytes, const void* caller);

// In force while it lives.
class Scarcity {
 public:
  explicit Scarcity(Refuses refuses);
  ~Scarcity();
  Scarcity(const Scarcity&) = delete;
  Scarcity& operator=(const Scarcity&) = delete;
};

}  // namespace tests
