// Gives each group its turns at the blocks of examine.h that its stage has to work on.

HL_FUNCTION void run(const Work* work) {
  const FilterJob* job = work->job;
  if (has_nothing_to_redo(work) || work->marks[STAGE == kExamine ? kAnyLook : kAnyRepair] == 0)
    return;
  const i64 parts = 2 * job->sum.down * job->sum.across;
  i64 index = work->group;
  HL_NO_UNROLL
  do {
    const i64 number = quotient(index, parts);
    const int part = (int)(index - number * parts);
    if ((read_verdict(tally_at(work, number * job->tallies)).flags & kNeedsLook) != 0 &&
        (STAGE == kExamine || *flag_of(work, number, part) != 0)) {
      const Block block = block_at(work, number, part);
      work_on(work, &block);
    }
    index += job->groups;
  } while (!HL_COMPACT && index < job->pairs * parts);
  HL_END_OF_GROUP
}
