// What a back end is given for searches.
#pragma once

#include <numeric>

#include "backends/plans/distance.hpp"

namespace hl {

// How a search discards rows before the ordinary formula ranks the rest. The results are the same.
enum class Shortcut { none, screen, tree };

// A shortcut's data has fewer rows than an int32 can count, and at least this many.
constexpr i64 kLeastShortcutRows = 1024;
constexpr i64 kMostShortcutRows = i64{1} << 30;
// For knn it also has this many for each neighbour.
constexpr i64 kShortcutRowsForNeighbour = 128;

// Multiples of this, modulo `count`, visit every number below it, and spread evenly as they go.
inline i64 scrambling_stride(i64 count) {
  constexpr double kGolden = 0.6180339887;
  auto stride = static_cast<i64>(kGolden * static_cast<double>(count));
  while (std::gcd(stride, count) != 1) ++stride;
  return stride;
}

// The rows of x are the queries, and those of y the data.
struct SearchPlan {
  CdistPlan all;
  bool is_tiled;  // otherwise the distances come from the paired kernel
  // It takes no batch. With too little memory for it, a back end compares every pair.
  Shortcut shortcut = Shortcut::none;
  Address table{};  // from build_table, or null for the search to make what it needs
  // The same rows as a shortcut reads them: as the tiles would, but whitened if those are
  // projected.
  CdistPlan tiled = all;

  // Whether a piece of the data is large enough. `k` is 0 for a radius search.
  static bool suits_shortcut(i64 rows, i64 k) {
    return rows >= std::max(kLeastShortcutRows, k * kShortcutRowsForNeighbour);
  }
};

// For each query, the k nearest rows. `all.out` takes the distances.
struct NearestPlan : SearchPlan {
  Address indices;
  i64 indices_step;
  i64 k;
  // The number of data rows before y. If it is not 0, the outputs already hold the k nearest of
  // those rows, and y's neighbours are merged into them.
  i64 earlier_rows;
};

// The neighbours of a radius search: see Found, in formulas/distance/shapes.h.
struct FoundList {
  Address memory;
  i64 capacity;
  i64 shift;

  static i64 bytes_for(i64 capacity) { return kFoundHeaderBytes + capacity * i64{sizeof(Found)}; }
  [[nodiscard]] Address keys() const { return memory + kFoundHeaderBytes; }
  [[nodiscard]] Address ties() const { return keys() + capacity * size_of(HL_I64); }
};

// Appends each pair within the radius to the list, and counts those that do not fit too. A GPU's
// count is exact only below 2^31. This may wait for the device.
struct WithinPlan : SearchPlan {
  double radius;  // a value of the distances' dtype
  FoundList found;
  i64 earlier_queries, earlier_rows;  // are added to the numbers of the rows of x and y
  bool excludes_self;                 // leaves out the pairs whose numbers are then equal
};

// Sorts a list into dense compressed rows, and may overwrite it.
struct ArrangePlan {
  FoundList found;
  i64 count;
  i64 queries;
  Address offsets, distances, indices;  // the last two may be null
  hl_dtype real;
};

// From k + 1 neighbours of each query to k. Query i of an entry loses row i, or else its last
// neighbour. All four arrays are dense.
struct DropSelfPlan {
  Address from_distances, from_indices, distances, indices;
  i64 queries, entry_queries;
  i64 k;
  hl_dtype real;
};

}  // namespace hl
