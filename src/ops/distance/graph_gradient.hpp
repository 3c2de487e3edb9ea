// The parts of a distance's gradient that run as expression graphs.
#pragma once

#include "ops/distance/metric.hpp"

namespace hl {

// The arrays of a call of paired_distances or of cdist, as the caller gave them.
struct Pairs {
  const View &x, &y, &distances, &upstream;
  bool is_cdist;
};

// Whether the next function takes the metric.
bool has_graph_gradient(const MetricRequest& metric);

// Sums the gradient of the metric's array number `of` over all pairs. `sum` is dense.
void sum_graph_gradient(const Pairs& pairs, const MetricRequest& metric, int of, const View& sum,
                        Call& call);

// For correlation, or cosine with w: rows that have those distances under the plain cosine.
View rows_for_cosine(const MetricRequest& metric, const View& rows, Call& call);

// The rest take dense arrays on the call's device. `unweighted` has what the kernels give for the
// rows, from the metric's distances but without its w, V or VI.

// Turns that into the gradient of the rows. The two may be one array, except under VI.
void apply_weights(const MetricRequest& metric, const View& unweighted, const View& out,
                   Call& call);

// Gives those rows' share of the gradient of VI.
void outer_products(const View& unweighted, const View& rows, const View& out, Call& call);

}  // namespace hl
