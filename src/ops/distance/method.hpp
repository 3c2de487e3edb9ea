// Chooses how a matrix or a search is computed, and estimates what it costs.
#pragma once

#include "ops/distance/metric.hpp"

namespace hl {

// The extents of one matrix of distances.
struct Extents {
  i64 x_rows, y_rows, features;

  // Of one entry, if the tables have a batch.
  static Extents of(const View& x, const View& y) {
    return {x.extents[x.ndim - 2], y.extents[y.ndim - 2], x.last_extent()};
  }
  [[nodiscard]] double pairs() const {
    return static_cast<double>(x_rows) * static_cast<double>(y_rows);
  }
};

struct Method {
  bool is_tiled;
  Shortcut shortcut = Shortcut::none;
  bool is_centred = false;  // see Backend::cdist_centred
};

// Each of these also explains its choice in a dry run.
Method choose_for_matrix(Extents extents, const MetricRequest& metric, Call& call);
// `k` is 0 for a radius search.
Method choose_for_search(Extents extents, i64 k, bool has_index, const MetricRequest& metric,
                         Call& call);

// The shortcut that data of these extents gets, if it has queries enough.
Shortcut shortcut_for(Extents extents, const MetricRequest& metric);

Cost cost_of_pairs(const MetricRequest& metric, double pairs);
Cost cost_of_matrix(const View& x, const View& y, const MetricRequest& metric, double pairs);
Cost cost_of_search(const View& x, const View& y, const MetricRequest& metric, double queries,
                    i64 k);

}  // namespace hl
