// The entry point of each kernel in gpu/distance/kernels/, but for the gradients.

kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void enter(
    i64 first_group, ARRAY(x), ARRAY(y), ARRAY(weights), ARRAY(out), ARRAY(indices), ARRAY(spare),
    ARRAY(spare_indices), ARRAY(extreme), ARRAY(table), ARRAY(queries), ARRAY(failed),
    DistanceJob job, real parameter, local uint4* shared) {
  const Operands at = {first_group + (i64)get_group_id(0),
                       START(x),
                       START(y),
                       REALS(START(weights)),
                       START(out),
                       (global i64*)START(indices),
                       REALS(START(spare)),
                       START(spare_indices),
                       (global int*)START(extreme),
                       START(table),
                       (global ScreenQuery*)START(queries),
                       (global int*)START(failed),
                       (local real*)shared,
                       &job,
                       parameter};
  run(&at);
}
