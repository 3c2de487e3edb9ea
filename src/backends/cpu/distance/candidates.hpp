// The rows that a screen has not ruled out for one query. See formulas/distance/screen.h.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/portable.hpp"

namespace hl::cpu {

struct Candidate {
  float best;  // p - least(y), which is compared with the threshold
  float sure;  // p - most(y), which bounds the distance from above
  std::int32_t row;
};

struct Candidates {
  Candidate* entries;
  i64 capacity;
  i64 k;                       // 0 if the threshold is fixed
  float least, most, stretch;  // the query's
  float threshold;             // infinity once the query has defeated the screen
  i64 count = 0;
  i64 next_pruning = std::min(k > 0 ? 2 * k + 8 : capacity, capacity);

  [[nodiscard]] bool has_failed() const { return threshold == INFINITY; }

  void offer(Candidate candidate) {
    entries[count++] = candidate;
    if (count < next_pruning) return;
    prune();
    next_pruning = std::min(2 * count + 8, capacity);
    if (count > capacity - capacity / 4) threshold = INFINITY;
  }

  // Raises the threshold to what the k surest candidates allow, and drops those below it.
  void prune() {
    if (k == 0 || count < k) return;
    std::nth_element(entries, entries + k - 1, entries + count,
                     [](const Candidate& a, const Candidate& b) { return a.sure > b.sure; });
    threshold = std::max(threshold, least - stretch * (most - entries[k - 1].sure));
    count = std::remove_if(entries, entries + count,
                           [&](const Candidate& it) { return it.best <= threshold; }) -
            entries;
  }
};

}  // namespace hl::cpu
