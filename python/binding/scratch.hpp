// A call's temporary arrays, taken from PyTorch's or CuPy's allocator, whose cache may hold the
// card.
//
// Asking for memory needs the GIL, so small arrays share a block, and blocks are reused until the
// call ends. All of the call's work is on one stream, which is also the one that its library frees
// on.
#pragma once

#include <vector>

#include "operand.hpp"

namespace binding {

class Scratch {
 public:
  // Null if no block has room. This and `give_back` do not need the GIL.
  void* reuse(std::int64_t bytes);
  void give_back(const void* memory);

  // Drops the idle blocks, and takes a new one of `like`'s library.
  void* borrow(std::int64_t bytes, const Operand& like);

 private:
  struct Block {
    nb::object owner;
    std::byte* first;
    std::int64_t bytes;
    std::int64_t used = 0;
    int arrays = 0;
  };
  std::vector<Block> blocks_;
};

}  // namespace binding
