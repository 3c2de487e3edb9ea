// Makes sorted lists from a band of distances, at x. A group streams through one span of one query,
// and collects in shared memory the values that pass its bound. When they are many, it sorts them,
// keeps a list's worth, and tightens the bound.
#include "backends/gpu/distance/kernels/operands.h"

// A bitonic network in which every exchange puts the nearer one first, so that it needs no padding.
HL_FUNCTION void sort_collected(HL_LOCAL real* distances, HL_LOCAL int* columns, int count) {
  int size = 2;
  int gap = 1;
  do {
    for (int pair = ITEM; pair + (pair & -gap) < count; pair += THREADS) {
      const int low = pair + (pair & -gap);
      const int high = low ^ (2 * gap == size ? size - 1 : gap);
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
    size *= gap == 1 ? 2 : 1;
    gap = gap == 1 ? size / 2 : gap / 2;
  } while (size < 2 * count);
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  HL_LOCAL real* distances = at->shared;
  HL_LOCAL int* columns = (HL_LOCAL int*)(distances + 2 * kMostSelected);
  HL_LOCAL int* collected = columns + 2 * kMostSelected;
  const i64 query = quotient(at->group, job->across);
  const i64 in_band = at->group - query * job->across;
  const i64 list = job->first + in_band;
  const int span = (int)smaller(job->lists.span, job->shape.y_rows - list * job->lists.span);
  const int length = (int)list_length(job, list);
  const int many = min(3 * length + THREADS / 2, (int)kMostSelected);
  const HL_GLOBAL char* band = at->x + query * job->shape.x_step;

  if (ITEM == 0) *collected = 0;
  // A row that does not beat the first band's first list is not wanted.
  HL_GLOBAL real* listed = (HL_GLOBAL real*)at->out + query * job->lists.count * job->lists.pitch;
  const bool has_bound = job->first > 0 && job->lists.pitch == job->k;
  real bound = has_bound ? listed[job->k - 1] : 0;
  int count = 0;
  Four next =
      fetch_four(REAL_DTYPE, band, in_band * job->lists.span + ITEM * kFour, span - ITEM * kFour);
  int done = 0;
  do {
    const Four values = next;
    const int first = done + ITEM * kFour;
    next = fetch_four(REAL_DTYPE, band, in_band * job->lists.span + first + kMostSelected,
                      span - first - kMostSelected);
    sync_group();
    HL_UNROLL
    for (int k = 0; k < kFour; ++k) {
      if (first + k < span && ((done == 0 && !has_bound) || is_nearer(LANE(values, k), bound))) {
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
    if (count >= many && ITEM == 0) *collected = length;
  } while (done < span);

  // NaN fills a list that is short, and loses to all of the first list.
  const i64 start = (query * job->lists.count + list) * job->lists.pitch;
  for (int place = ITEM; place < length; place += THREADS) {
    listed[list * job->lists.pitch + place] = place < count ? distances[place] : (real)NAN;
    at->indices[start + place] = list * job->lists.span + (place < count ? columns[place] : 0);
  }
  HL_END_OF_GROUP
}
