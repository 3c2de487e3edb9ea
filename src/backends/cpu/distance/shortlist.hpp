// The k nearest rows among those offered, which must come in the order of their indices.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/portable.hpp"

namespace hl::cpu {

template <class T>
struct Neighbour {
  T distance;
  i64 index;

  // NaN comes last.
  bool operator<(const Neighbour& other) const {
    if (distance < other.distance || distance > other.distance) return distance < other.distance;
    const bool is_nan = std::isnan(distance);
    return is_nan == std::isnan(other.distance) ? index < other.index : !is_nan;
  }
};

// Candidates accumulate until there are about 2 k, and one partition then drops the farther half.
// The cost per candidate therefore does not grow with k.
template <class T>
struct Shortlist {
  static i64 capacity_for(i64 k) { return 2 * k + 8; }

  Neighbour<T>* entries;
  i64 k;
  i64 count = 0;
  bool is_bounded = false;
  T bound = std::numeric_limits<T>::quiet_NaN();  // a distance this large is not wanted

  void offer(T distance, i64 index) {
    if (is_bounded && (std::isnan(distance) || distance >= bound)) return;
    entries[count++] = {distance, index};
    if (count < capacity_for(k)) return;
    std::nth_element(entries, entries + k - 1, entries + count);
    count = k;
    is_bounded = true;
    bound = entries[k - 1].distance;
  }
};

// Merges sorted neighbours into the `held` ones of a result that has room for k. It works in place,
// from the far end. found_at(j) gives the j-th of `found`.
template <class T, class Found>
void merge_neighbours(T* distances, i64* indices, i64 held, i64 k, i64 found,
                      const Found& found_at) {
  while (found > 0) {
    Neighbour<T> last = found_at(found - 1);
    if (held > 0 && last < Neighbour<T>{distances[held - 1], indices[held - 1]}) {
      --held;
      last = {distances[held], indices[held]};
    } else {
      --found;
    }
    if (held + found >= k) continue;
    distances[held + found] = last.distance;
    indices[held + found] = last.index;
  }
}

}  // namespace hl::cpu
