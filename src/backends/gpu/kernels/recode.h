// The preparations in which a thread makes one result by itself: a weight, a word of packed bits,
// or a projected feature. A row has `across` of them.

// Word j holds values j, j + across, ..., so that neighbouring threads read neighbours.
HL_FUNCTION real packed_word(const DistanceJob* job, const HL_GLOBAL char* row, i64 word) {
  real bits = 0;
  for (i64 index = word; index < job->runs.length; index += job->across) {
    const bool is_true = stored_value(job->x_dtype, row + index * job->runs.step[0]) != 0;
    bits = add_whole(add_whole(bits, bits), whole_of(is_true));
  }
  return bits;
}

HL_FUNCTION void project_feature(const Operands* at, const HL_GLOBAL char* row, i64 feature,
                                 HL_GLOBAL real* to) {
  const DistanceJob* job = at->job;
  real sums[kProjectedWidth - 1] = {0};
  for (i64 j = 0; j < job->across; ++j) {
    project(sums, stored_value(job->x_dtype, row + j * job->runs.step[0]),
            at->weights[j * job->across + feature]);
  }
  to[0] = stored_value(job->x_dtype, row + feature * job->runs.step[0]);
  HL_UNROLL
  for (int k = 1; k < kProjectedWidth; ++k) to[k] = sums[k - 1];
}

HL_FUNCTION void run(const Operands* at) {
  const DistanceJob* job = at->job;
  const i64 index = at->group * THREADS + ITEM;
  const i64 number = quotient(index, job->across);
  if (number >= job->runs.walk.count) return;
  const i64 place = index - number * job->across;
  const Offsets row = walk_to(&job->runs.walk, number);
  const HL_GLOBAL char* from = at->x + row.of[0];
  HL_GLOBAL real* to = (HL_GLOBAL real*)(at->out + row.of[1]);
  if (job->kind == kPacked) {
    to[place] = packed_word(job, from, place);
  } else if (job->kind == kProjected) {
    project_feature(at, from, place, to + place * kProjectedWidth);
  } else {
    to[place] = recoded_weight((int)job->kind, ((const HL_GLOBAL real*)from)[place]);
  }
}
