// Selects sorted lists from a submatrix of distances at x. A group streams through one span of one
// query's distances, and collects those that beat its bound in shared memory. When there are many,
// it sorts them, keeps one list's worth and tightens the bound, so few values are ever sorted. As
// in epilogues.h, each step takes values from all over the span.
#include "backends/gpu/distance/kernels/operands.h"

// A bitonic network in which every exchange puts the nearer one first, so that it needs no padding.
HL_FUNCTION void sort_collected(HL_LOCAL real* distances, HL_LOCAL int* columns, int count) {
  int size = 2;
  int stride = 1;
  do {
    for (int pair = ITEM; pair + (pair & -stride) < count; pair += THREADS) {
      const int low = pair + (pair & -stride);
      const int high = low ^ (2 * stride == size ? size - 1 : stride);
      if (high < count && precedes(distances[high], columns[high], distances[low], columns[low])) {
        const real distance = distances[low];
        const int column = columns[low];
        distances[low] = distances[high];
        columns[low] = columns[high];
        distances[high] = distance;
        columns[high] = column;
      }
    }
    sync_group();
    size *= stride == 1 ? 2 : 1;
    stride = stride == 1 ? size / 2 : stride / 2;
  } while (size < 2 * count);
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  HL_LOCAL real* distances = at->shared;
  HL_LOCAL int* columns = (HL_LOCAL int*)(distances + 2 * kMostSelected);
  HL_LOCAL int* collected = columns + 2 * kMostSelected;
  const i64 query = quotient(at->group, job->across);
  const i64 own_span = at->group - query * job->across;
  const i64 list = job->first + own_span;
  const int span = (int)smaller(job->lists.span, job->shape.y_rows - list * job->lists.span);
  const int length = (int)list_length(job, list);
  const int many = min(3 * length + THREADS / 2, (int)kMostSelected);
  const HL_GLOBAL char* row = at->x + query * job->shape.x_step;

  if (is_idle(at, query)) return;
  if (ITEM == 0) *collected = 0;
  // Only distances that beat the last entry of the first submatrix's first list are wanted.
  HL_GLOBAL real* listed = (HL_GLOBAL real*)at->out + query * job->lists.count * job->lists.pitch;
  const bool has_bound = job->first > 0 && job->lists.pitch == job->k;
  real bound = has_bound ? listed[job->k - 1] : (real)NAN;
  int bound_column = has_bound ? -1 : INT_MAX;
  int count = 0;
  enum { kRunThreads = 8, kRun = kRunThreads * kFour };
  const int steps = (span + kMostSelected - 1) / kMostSelected;
  const int stride = (int)(span == job->lists.span ? job->stride : job->last_stride);
  const int own = ITEM / kRunThreads * steps * kRun + ITEM % kRunThreads * kFour;
  Four next = fetch_four(REAL_DTYPE, row, own_span * job->lists.span + own, span - own);
  int done = 0;
  int place = 0;
  do {
    const Four values = next;
    const int first = own + place * kRun;
    place = step_round(place, stride, steps);
    next = fetch_four(REAL_DTYPE, row, own_span * job->lists.span + own + place * kRun,
                      place == 0 ? 0 : span - own - place * kRun);
    sync_group();
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) {
      if (first + k < span && precedes(LANE(values, k), first + k, bound, bound_column)) {
        const int slot = take_slot(collected);
        distances[slot] = LANE(values, k);
        columns[slot] = first + k;
      }
    }
    sync_group();
    count = *collected;
    done += kMostSelected;
    const bool sorts = count >= many || done >= span;
    sort_collected(distances, columns, sorts ? count : 0);
    if (count >= many) bound = distances[length - 1];
    if (count >= many) bound_column = columns[length - 1];
    if (count >= many && ITEM == 0) *collected = length;
  } while (done < span);

  // A short list is padded with NaN, which loses to every entry of the first list.
  const i64 start = (query * job->lists.count + list) * job->lists.pitch;
  for (place = ITEM; place < length; place += THREADS) {
    listed[list * job->lists.pitch + place] = place < count ? distances[place] : (real)NAN;
    at->indices[start + place] = list * job->lists.span + (place < count ? columns[place] : 0);
  }
  HL_END_OF_GROUP
}
