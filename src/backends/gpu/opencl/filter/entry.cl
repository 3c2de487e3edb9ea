// The entry point of each kernel in gpu/filter/kernels/.

// Where the arguments would be more than the device allows, the constants come in a buffer.
#if CONSTANTS_FIT
#define GIVEN_CONSTANTS Constants constants
#else
#define GIVEN_CONSTANTS constant Constants* given
#endif

kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void enter(
    i64 first_group, ARRAY(image), ARRAY(out), ARRAY(weights), ARRAY(flags), ARRAY(masks),
    ARRAY(records), ARRAY(sums), ARRAY(spectrum), ARRAY(buffer), FilterJob job, GIVEN_CONSTANTS,
    local uint4* shared) {
#if !CONSTANTS_FIT
  const Constants constants = *given;
#endif
  const Work work = {first_group + (i64)get_group_id(0),
                     START(image),
                     START(out),
                     REALS(START(weights)),
                     (global unsigned*)START(flags),
                     (global unsigned*)START(masks),
                     REALS(START(records)),
                     REALS(START(sums)),
                     (global real2*)START(spectrum),
                     (global real2*)START(buffer),
                     (local int*)shared,
                     (local real*)(shared + kVoteBytes / sizeof(uint4)),
                     &job,
                     &constants};
  run(&work);
}
