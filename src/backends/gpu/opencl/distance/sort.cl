// One pass of a stable merge sort, which joins sorted runs of places in pairs. A work-item finds
// where its entry goes by a binary search of the other run. The left run wins ties.

kernel void merge_runs(i64 first_group, ARRAY(keys), ARRAY(from), ARRAY(to), ARRAY(sorted),
                       i64 count, i64 run) {
#define PLACE(index) (run == 1 ? (index) : REALS(START(from))[index])
  const i64 entry = THREAD_NUMBER(first_group);
  if (entry >= count) return;
  const i64 key = REALS(START(keys))[PLACE(entry)];
  const i64 other = (entry / run ^ 1) * run;
  i64 low = other;
  for (i64 high = min(other + run, count); low < high;) {
    const i64 middle = (low + high) / 2;
    const i64 theirs = REALS(START(keys))[PLACE(middle)];
    if (theirs < key || (theirs == key && other < entry)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  const i64 merged = (entry & ~run) + low - other;
  REALS(START(to))[merged] = PLACE(entry);
  REALS(START(sorted))[merged] = key;
}
