// Rounds the rows at x into `out`, with a subgroup for each. The data's margins go to `spare`. A
// query starts with the threshold that its radius gives, or its farthest neighbour so far, at y.
#include "backends/gpu/distance/kernels/rounding.h"
#include "backends/gpu/distance/kernels/scores.h"

enum { kNorm, kResidual, kNans, kTotals };

HL_FUNCTION void round_row(const Operands* at, const HL_GLOBAL char* row, real scale,
                           HL_GLOBAL unsigned long* to, real* totals) {
  const DistanceJob* job = at->job;
#pragma unroll 2
  for (int first = own_member(at) * kFour; first < job->pitch;
       first += (int)job->subgroup * kFour) {
    const int count = (int)job->shape.features - first;
    const Four given = read_four(job, job->x_dtype, row, first, count);
    const Four values = centred_four(at, given, first, count, scale);
    unsigned long halves = 0;
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) {
      const float value = (float)LANE(values, k);
      const unsigned bits = narrow_half(within_half(value));
      const float rounded = widen_half(HL_F16, bits);
      halves |= (unsigned long)bits << 16 * k;
      totals[kNorm] += rounded * rounded;
      totals[kResidual] += (value - rounded) * (value - rounded);
      totals[kNans] += isnan(LANE(given, k)) ? 1 : 0;
    }
    to[first / kFour] = halves;
  }
}

HL_FUNCTION void start_query(const Operands* at, i64 query, Margins margins, real scale) {
  const DistanceJob* job = at->job;
  for (int j = own_member(at); j < job->maxima; j += (int)job->subgroup)
    candidates_of(at, query)[j].sure = ordered_score(-INFINITY);
  if (own_member(at) > 0) return;
  real bound = job->k == 0 ? whole_of(job->radius) : (real)INFINITY;
  if (at->y != 0) {
    const HL_GLOBAL char* farthest = at->y + query * job->shape.out_step;
    bound =
        stores_float32(job) ? *(const HL_GLOBAL float*)farthest : *(const HL_GLOBAL real*)farthest;
  }
  const float threshold =
      fmax(threshold_for(job->metric, margins,
                         (float)scaled_distance(job->metric, bound, scale, scale_of_data(at))),
           -INFINITY);
  const bool fails = isinf(margins.most) || (job->k == 0 && isinf(threshold));
  const ScreenQuery state = {0, 0, fails ? INFINITY : threshold, margins.least, margins.most};
  at->queries[query] = state;
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 number = own_subgroup(at);
  const bool is_busy = number < job->shape.x_rows;
  const HL_GLOBAL char* row = at->x + number * job->shape.x_step;
  // An inner product's margins are narrowest if the query is about as long as the rows.
  const bool scales_itself = job->kind == kRoundsQueries && is_inner(job->metric);
  real scale = scale_of_data(at);
  if (scales_itself) scale = scale_of_row(at, row, is_busy ? (int)job->shape.features : 0);
  real totals[kTotals] = {0};
  real theirs[kTotals];
  if (is_busy)
    round_row(at, row, scale, (HL_GLOBAL unsigned long*)at->out + number * (job->pitch / kFour),
              totals);
  sum_over_subgroup(at, totals, theirs, kTotals);
  if (is_busy) {
    const Margins margins =
        margins_of(job->metric, (float)totals[kNorm], (float)totals[kResidual], summing_error(job),
                   (float)floor_of(job, row, scale), totals[kNans] > 0);
    if (job->kind == kRoundsQueries) {
      start_query(at, number, margins, scale);
    } else if (own_member(at) == 0) {
      ((HL_GLOBAL Margins*)at->spare)[number] = margins;
    }
  }
  HL_END_OF_GROUP
}
