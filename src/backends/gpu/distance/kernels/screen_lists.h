// Goes through each query's candidates with a subgroup. The lists are short, so a thread ranks an
// entry by counting those that beat it, and stops once k do.
#include "backends/gpu/distance/kernels/operands.h"
#include "backends/gpu/distance/kernels/scores.h"

// How many of `count` candidates are surer than `sure`, or as sure and before `place`. At most k.
HL_FUNCTION int count_surer(const HL_GLOBAL Candidate* candidates, int count, int sure, int place,
                            int k) {
  int surer = 0;
  for (int first = 0; first < count && surer < k; first += 2 * kFour) {
    HL_UNROLL
    for (int j = first; j < first + 2 * kFour; ++j) {
      const int other = candidates[min(j, count - 1)].sure;
      surer += j < count && (other > sure || (other == sure && j < place)) ? 1 : 0;
    }
  }
  return min(surer, k);
}

// The k-th greatest of the sample's maxima bounds the distance of the k-th neighbour.
HL_FUNCTION void set_threshold(const Operands* at, i64 query) {
  const DistanceJob* job = at->job;
  const HL_GLOBAL Candidate* maxima = candidates_of(at, query);
  HL_GLOBAL ScreenQuery* state = &at->queries[query];
  for (int j = own_member(at); j < job->maxima; j += (int)job->subgroup) {
    if (count_surer(maxima, (int)job->maxima, maxima[j].sure, j, (int)job->k) != job->k - 1)
      continue;
    const Margins margins = {state->least, state->most};
    const float threshold =
        fmax(state->threshold,
             threshold_for(job->metric, margins, margins.most - score_of(maxima[j].sure)));
    state->threshold = isinf(threshold) ? INFINITY : threshold;
  }
}

// Lists, at `indices`, the candidates that k others do not rule out.
HL_FUNCTION void prune(const Operands* at, i64 query) {
  const DistanceJob* job = at->job;
  const HL_GLOBAL Candidate* candidates = candidates_of(at, query);
  HL_GLOBAL ScreenQuery* state = &at->queries[query];
  const bool has_failed = isinf(state->threshold);
  if (has_failed && own_member(at) == 0) list_as_failed(at, query);
  const int count = has_failed ? 0 : state->candidates;
  for (int j = own_member(at); j < count; j += (int)job->subgroup) {
    const Candidate own = candidates[j];
    const float best = score_of(own.sure) + margin_width(at, own.row);
    // The inverse of threshold_for. It is NaN for a row that has no bounds.
    const float limit = state->most - (state->least - best) / stretch_of(job->metric);
    if (job->k > 0 && limit == limit &&
        count_surer(candidates, count, ordered_score(limit), 0, (int)job->k) == job->k)
      continue;
    ((HL_GLOBAL int*)at->indices)[query * job->capacity + take_global_slot(&state->finalists)] =
        own.row;
  }
}

HL_FUNCTION void run(const Operands* at) {
  const i64 query = own_subgroup(at);
  if (query >= at->job->shape.x_rows) return;
  if (at->job->kind == kSetsThresholds) {
    set_threshold(at, query);
  } else {
    prune(at, query);
  }
}
