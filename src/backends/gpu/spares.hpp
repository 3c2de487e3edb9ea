// Freed device memory that is kept for reuse, where the driver has no pool of its own.
#pragma once

#include <algorithm>
#include <list>
#include <mutex>
#include <optional>

#include "core/portable.hpp"

namespace hl::gpu {

// Freed memory is kept up to this fraction of the device's.
constexpr int kKeptShare = 8;

// A Block owns its memory, and has its size in `bytes`.
template <class Block>
class Spares {
 public:
  explicit Spares(i64 device_bytes) : most_bytes_(device_bytes / kKeptShare) {}

  // The smallest block that is large enough, unless most of it would be wasted. If there is none,
  // the jobs may have grown, so smaller blocks make way for the one that the caller will allocate.
  std::optional<Block> take(i64 bytes) {
    const std::lock_guard lock(mutex_);
    const auto best = std::ranges::min_element(
        blocks_, {}, [&](const Block& it) { return it.bytes >= bytes ? it.bytes : INT64_MAX; });
    if (best != blocks_.end() && best->bytes >= bytes && best->bytes / kMostWaste <= bytes) {
      std::optional<Block> taken = std::move(*best);
      blocks_.erase(best);
      return taken;
    }
    blocks_.remove_if(
        [&](const Block& it) { return it.bytes < bytes && it.bytes >= kLeastOutgrownBytes; });
    return std::nullopt;
  }

  void keep(Block block) {
    const std::lock_guard lock(mutex_);
    blocks_.push_back(std::move(block));
    i64 total = 0;
    for (const Block& it : blocks_) total += it.bytes;
    for (; total > most_bytes_ || blocks_.size() > kMostBlocks; blocks_.pop_front())
      total -= blocks_.front().bytes;
  }

  // Frees them all. False if there were none.
  bool clear() {
    const std::lock_guard lock(mutex_);
    return blocks_.remove_if([](const Block& /*any*/) { return true; }) > 0;
  }

 private:
  static constexpr std::size_t kMostBlocks = 32;
  static constexpr i64 kMostWaste = 2;
  static constexpr i64 kLeastOutgrownBytes = i64{16} << 20;

  i64 most_bytes_;
  std::mutex mutex_;
  std::list<Block> blocks_;  // the longest unused first
};

}  // namespace hl::gpu
