// The pixels that a chunk of a filter's output reads.
#pragma once

#include "ops/filter/passes.hpp"
#include "runtime/call.hpp"

namespace hl {

// A chunk as a filter of its own: its pixels on the device, and the passes over them.
struct HaloedChunk {
  View image;
  std::vector<Pass> passes;
};

// `box` is a part of a result of shape `result`.
HaloedChunk chunk_with_halo(const Filtering& filtering, Shape result, const Box& box, Call& call);

// How many more pixels than outputs a chunk has, along each axis.
std::array<i64, kMaxAxes> halos_of(const Filtering& filtering);

// Fills `to` with the pixels of `image` from position `first` on, which may lie outside it.
void copy_with_border(const View& image, Shape first, int border, double cval, const View& to,
                      Context& context);

}  // namespace hl
