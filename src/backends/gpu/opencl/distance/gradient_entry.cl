// The entry point of each gradient kernel. With HL_COMPACT, one program serves all the metrics.

kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void enter(
    i64 first_group, ARRAY(own), ARRAY(others), ARRAY(out), ARRAY(upstream), ARRAY(distances),
    ARRAY(sizes), ARRAY(own_sizes), ARRAY(indices), ARRAY(order), GradientShape shape, real power,
    local uint4* shared) {
  const GradientOperands at = {REALS(START(own)),
                               REALS(START(others)),
                               REALS(START(out)),
                               REALS(START(upstream)),
                               REALS(START(distances)),
                               REALS(START(sizes)),
                               REALS(START(own_sizes)),
                               (global i64*)START(indices),
                               (global i64*)START(order),
                               &shape,
                               power,
                               HL_COMPACT ? (int)shape.gradient : GRADIENT};
  run(&at, first_group + (i64)get_group_id(0), (local real*)shared);
}
