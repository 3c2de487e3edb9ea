// Maximum and minimum that ignore a NaN `value`. Only float32 has GPU instructions for them.
HL_FUNCTION real raised(real most, real value) {
  return sizeof(real) == 4 ? fmax(most, value) : value > most ? value : most;
}
HL_FUNCTION real lowered(real least, real value) {
  return sizeof(real) == 4 ? fmin(least, value) : value < least ? value : least;
}

// Reduces `count` fields from `first` on, which each thread has stored at values[field * THREADS +
// ITEM]. Fields before `first_sum` are reduced to their maximum, and the others to their sum.
// Thread k gets the result for field first + k.
HL_FUNCTION real reduce_group(HL_LOCAL real* values, int first, int count, int first_sum) {
  enum { kEach = 16, kParts = THREADS / kEach };
  sync_group();
  if (ITEM < count * kParts) {
    const int field = first + ITEM / kParts;
    HL_LOCAL real* own = values + field * THREADS + ITEM % kParts;
    real result = own[0];
    HL_UNROLL
    for (int k = 1; k < kEach; ++k)
      result = field < first_sum ? raised(result, own[k * kParts]) : result + own[k * kParts];
    own[0] = result;
  }
  sync_group();
  real result = 0;
  if (ITEM < count) {
    const HL_LOCAL real* parts = values + (first + ITEM) * THREADS;
    result = parts[0];
    HL_UNROLL
    for (int k = 1; k < kParts; ++k)
      result = first + ITEM < first_sum ? raised(result, parts[k]) : result + parts[k];
  }
  return result;
}

// The same for the fields in `own`, from field 0 on. Every thread gets all the results.
HL_FUNCTION void reduce_for_all(real* own, int count, int first_sum, HL_LOCAL real* values) {
  sync_group();
  HL_UNROLL
  for (int field = 0; field < count; ++field) values[field * THREADS + ITEM] = own[field];
  const real result = reduce_group(values, 0, count, first_sum);
  if (ITEM < count) values[ITEM * THREADS] = result;
  sync_group();
  HL_UNROLL
  for (int field = 0; field < count; ++field) own[field] = values[field * THREADS];
}
