// Goes through each query's candidates with a subgroup.
#include "backends/gpu/distance/kernels/centring.h"
#include "backends/gpu/distance/kernels/scores.h"

HL_FUNCTION int surest(const Operands* at, const HL_GLOBAL Candidate* candidates, int count) {
  real best = -INFINITY;
  for (int j = own_member(at); j < count; j += (int)at->job->subgroup)
    best = fmax(best, score_of(candidates[j].sure));
  return ordered_score(largest_in_subgroup(at, best));
}

// The k-th greatest `sure` of `count` candidates, or INT_MIN. It is found two bits at a time, by
// counting the candidates that reach each of three pivots. The whole group must call this.
HL_FUNCTION int kth_surest(const Operands* at, const HL_GLOBAL Candidate* candidates, int count) {
  enum { kPivots = 3 };
  int found = INT_MIN;
  HL_NO_UNROLL
  for (int shift = 30; shift >= 0 && at->job->k > 0; shift -= 2) {
    int pivots[kPivots];
    real reached[kPivots] = {0};
    real theirs[kPivots];
    HL_UNROLL
    for (int p = 0; p < kPivots; ++p) pivots[p] = (int)((unsigned)found + ((p + 1U) << shift));
    for (int j = own_member(at); j < count; j += (int)at->job->subgroup) {
      const int sure = candidates[j].sure;
      HL_UNROLL
      for (int p = 0; p < kPivots; ++p) reached[p] += sure >= pivots[p] ? 1.0F : 0.0F;
    }
    sum_over_subgroup(at, reached, theirs, kPivots);
    HL_UNROLL
    for (int p = 0; p < kPivots; ++p) found = (int)reached[p] >= at->job->k ? pivots[p] : found;
  }
  return found;
}

// The k-th greatest of the sample's maxima bounds the distance of the k-th neighbour.
HL_FUNCTION void set_threshold(const Operands* at, HL_GLOBAL ScreenQuery* state, int kth) {
  const Margins margins = {state->least, state->most};
  const float threshold =
      fmax(state->threshold, threshold_for(at->job->metric, margins, margins.most - score_of(kth)));
  state->threshold = isinf(threshold) ? INFINITY : threshold;
}

// Lists, at `indices`, the candidates that k others do not rule out.
HL_FUNCTION void prune(const Operands* at, i64 query, int count, int kth) {
  const DistanceJob* job = at->job;
  HL_GLOBAL ScreenQuery* state = &at->queries[query];
  if (isinf(state->threshold) && own_member(at) == 0) list_as_failed(at, query);
  for (int j = own_member(at); j < count; j += (int)job->subgroup) {
    const Candidate own = candidates_of(at, query)[j];
    const float best = score_of(own.sure) + margin_width(at, own.row);
    // The inverse of threshold_for. It is NaN for a row that has no bounds.
    const float limit = state->most - (state->least - best) / stretch_of(job->metric);
    if (limit == limit && kth > ordered_score(limit)) continue;
    ((HL_GLOBAL int*)at->indices)[query * job->capacity + take_global_slot(&state->finalists)] =
        own.row;
  }
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 query = own_subgroup(at);
  const bool is_busy = query < job->shape.x_rows;
  const int count = !is_busy                              ? 0
                    : job->kind == kSetsThresholds        ? (int)job->maxima
                    : isinf(at->queries[query].threshold) ? 0
                                                          : at->queries[query].candidates;
  const HL_GLOBAL Candidate* candidates = candidates_of(at, query);
  const int kth = job->k == 1 ? surest(at, candidates, count) : kth_surest(at, candidates, count);
  if (is_busy && job->kind == kPrunes) prune(at, query, count, kth);
  if (is_busy && job->kind == kSetsThresholds && own_member(at) == 0)
    set_threshold(at, &at->queries[query], kth);
  HL_END_OF_GROUP
}
