// Takes a call on host arrays through its GPU a band at a time. While the host packs one band and
// unpacks another, the device works on those in between, and it never holds the whole arrays.
#pragma once

#include "runtime/call.hpp"

namespace hl {

// How an operation's work may be cut.
struct Banding {
  Shape shape;
  BytesOfBox bytes;  // of the arrays that a band needs on the device
  Shape least = {};  // for each axis, the length below which a band is wasteful
};

// Calls `band` for boxes that cover the shape: just one, unless call.is_banded(). Each takes its
// arrays from call.input and call.output, and they last only for that band. On return the outputs
// have been written. The boxes depend on shapes, dtypes and memory limits alone.
void in_bands(Call& call, const Banding& banding, const std::function<void(const Box&)>& band);

// Calls visit(first, count) for blocks that cover `rows`, each of which may stay on the device
// while bands pass by.
void in_blocks(Call& call, i64 rows, i64 row_bytes, const std::function<void(i64, i64)>& visit);

}  // namespace hl
