// Merges the neighbours that knn finds in one block of the data after another.
#pragma once

#include "backends/context.hpp"
#include "core/view.hpp"

namespace hl {

// Dense host arrays, with a row for each query, nearest first.
struct Neighbours {
  Neighbours(i64 queries, i64 k, hl_dtype real, Context& context);

  // Takes in those of the next block, whose first row is `offset` in the data. That is also how
  // many rows have been seen so far.
  void merge(const Neighbours& block, i64 offset, Context& context) const;

  View distances, indices;
};

}  // namespace hl
