#include "scratch.hpp"

#include <algorithm>

namespace binding {
namespace {

constexpr std::int64_t kAlignment = 256;
constexpr std::int64_t kLeastBlockBytes = 1 << 20;  // the largest that PyTorch counts as small

std::int64_t padded(std::int64_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

}  // namespace

void* Scratch::reuse(std::int64_t bytes) {
  bytes = padded(bytes);
  for (Block& block : blocks_) {
    // A small array would keep a large block from being dropped.
    if (block.used + bytes > block.bytes || block.bytes > std::max(kLeastBlockBytes, 2 * bytes))
      continue;
    ++block.arrays;
    block.used += bytes;
    return block.first + block.used - bytes;
  }
  return nullptr;
}

void Scratch::give_back(const void* memory) {
  for (Block& block : blocks_) {
    if (memory >= block.first && memory < block.first + block.bytes && --block.arrays == 0)
      block.used = 0;
  }
}

void* Scratch::borrow(std::int64_t bytes, const Operand& like) {
  std::erase_if(blocks_, [](const Block& block) { return block.arrays == 0; });
  const std::int64_t size = std::max(padded(bytes), kLeastBlockBytes);
  hl_array layout;
  check(hl_array_init(&layout, nullptr, HL_U8, 1, &size));
  nb::object owner = like.make_result(layout);
  blocks_.push_back({std::move(owner), static_cast<std::byte*>(layout.data) + layout.offset, size});
  return reuse(bytes);
}

}  // namespace binding
