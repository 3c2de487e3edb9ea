// Takes a call on host arrays through its GPU a chunk at a time. While the host packs one chunk and
// unpacks another, the device works on those in between, and it never holds the whole arrays.
#pragma once

#include "runtime/call.hpp"

namespace hl {

// How an operation's work may be cut.
struct Chunking {
  Shape shape;
  BytesOfBox bytes;  // of the arrays that a chunk needs on the device
  Shape least = {};  // for each axis, the length below which a chunk is wasteful
};

// Calls `chunk` for boxes that cover the shape: just one, unless call.is_chunked(). Each takes its
// arrays from call.input and call.output, and they last only for that chunk. On return the outputs
// have been written. The boxes depend on shapes, dtypes and memory limits alone.
void in_chunks(Call& call, const Chunking& chunking, const std::function<void(const Box&)>& chunk);

// Calls visit(first, count) for blocks that cover `rows`, each of which may stay on the device
// while chunks pass by.
void in_blocks(Call& call, i64 rows, i64 row_bytes, const std::function<void(i64, i64)>& visit);

}  // namespace hl
