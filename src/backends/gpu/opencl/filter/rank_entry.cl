// The entry point of each kernel in gpu/filter/rank/kernels/.

kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void enter(
    i64 first_group, ARRAY(image), ARRAY(out), ARRAY(table), ARRAY(keys), ARRAY(places),
    ARRAY(ranks), RankJob job, local uint4* shared) {
  const Work work = {
      first_group + (i64)get_group_id(0), START(image),        START(out),
      (global int*)START(table),          REALS(START(keys)),  (global int*)START(places),
      (global int*)START(ranks),          (local real*)shared, &job};
  run(&work);
}
