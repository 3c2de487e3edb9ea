// What stencil and its gradient share.
#pragma once

#include "ops/expr/mapping.hpp"

namespace hl {

// A checked call.
struct GivenStencil {
  GivenStencil(const Argument& image, const hl_formula* given, const hl_stencil_options* options);

  Neighbours window;
  GivenFormula formula;
  std::shared_ptr<const Unfolded> unfolded;
};

// The pixels that a box of outputs reads.
Box with_halo(Box box, const Neighbours& window);

// The window for a copy of such pixels.
Neighbours within_halo(Neighbours window);

// One of the formula's further arrays on the call's device, as the cells of `ndim` axes of
// length 1.
View as_cells(const View& array, int ndim, Call& call);

}  // namespace hl
