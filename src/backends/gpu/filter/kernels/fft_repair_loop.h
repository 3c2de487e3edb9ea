// The entry of fft_examine.h and fft_repair.h. Groups stride over the blocks that need their stage.

HL_FUNCTION bool is_wanted(const Work* work, i64 number, int part) {
  return (read_bounds(record_at(work, number * work->job->tallies)).flags & kNeedsCheck) != 0 &&
         (STAGE == kExamine || *flag_of(work, number, part) != 0);
}

HL_FUNCTION void work_on_part(const Work* call, i64 number, int part) {
  const Block block = block_at(call, number, part);
  const Work work = with_filter(call, block.filter);
  work_on(&work, &block);
}

HL_FUNCTION void run(const Work* work) {
  const FilterJob* job = work->job;
  const i64 parts = 2 * job->sum.down * job->sum.across;
#if !HL_IS_GPU  // PoCL cannot have a barrier under a condition in a loop, so a block has a group
  const i64 number = quotient(work->group, parts);
  const int part = (int)(work->group - number * parts);
  if (has_nothing_to_redo(work) || !is_wanted(work, number, part)) return;
  work_on_part(work, number, part);
#else
  if (has_nothing_to_redo(work) || work->flags[STAGE == kExamine ? kAnyLook : kAnyRepair] == 0)
    return;
  HL_NO_UNROLL
  for (i64 index = work->group; index < job->pairs * parts; index += job->groups) {
    const i64 number = quotient(index, parts);
    const int part = (int)(index - number * parts);
    if (!is_wanted(work, number, part)) continue;
    work_on_part(work, number, part);
  }
#endif
  HL_END_OF_GROUP
}
