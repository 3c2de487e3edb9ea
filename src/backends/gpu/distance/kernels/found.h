// Appends a neighbour to the list of a radius search, at `out`, if it is wanted. The count has 32
// bits, which is all that OpenCL 1.2 can increment, so the word above it marks an overflow.
HL_FUNCTION void offer_within(const Operands* at, i64 query, i64 row, real distance) {
  const DistanceJob* job = at->job;
  query += job->earlier_queries;
  row += job->earlier_rows;
  if (!(distance <= whole_of(job->radius)) || (job->excludes_self && query == row)) return;
  const int slot = take_global_slot((HL_GLOBAL int*)at->out);
  if (slot < 0) ((HL_GLOBAL int*)at->out)[1] = 1;
  if (slot < 0 || slot >= job->found_capacity) return;
  const unsigned long bits = stores_float32(job)
                                 ? (unsigned long)bits_of_float((float)distance + 0) << 32
                                 : (unsigned long)bits_of(distance + 0);
  const Found found = encode_found(query, bits, row, job->shift);
  HL_GLOBAL i64* keys = (HL_GLOBAL i64*)(at->out + kFoundHeaderBytes);
  keys[slot] = found.key;
  keys[job->found_capacity + slot] = found.tie;
}
