// Strided copies and dtype conversions, transposes, and masked copies.

// Finds a work-item's first element in each operand, if `items` take each run. Returns how many
// elements the run has from there on.
HL_FUNCTION i64 locate(const Runs* runs, i64 items, i64 index, Offsets* at) {
  const i64 run = quotient(index, items);
  const i64 position = index - run * items;
  *at = offsets_at(&runs->loop, run);
  at->of[0] += position * runs->step[0];
  at->of[1] += position * runs->step[1];
  at->of[2] += position * runs->step[2];
  return run < runs->loop.count ? runs->length - position : 0;
}

kernel void move_elements(i64 first_group, ARRAY(from), ARRAY(to), Runs runs, i64 items, i64 size) {
  Offsets at;
  const i64 count = locate(&runs, items, THREAD_NUMBER(first_group), &at);
#define MOVE(type)                                               \
  for (i64 k = 0; size == sizeof(type) && k < count; k += items) \
  *(global type*)(START(to) + at.of[1] + k * runs.step[1]) =     \
      *(global type*)(START(from) + at.of[0] + k * runs.step[0])
  MOVE(uchar);
  MOVE(ushort);
  MOVE(uint);
  MOVE(ulong);
}

kernel void convert_elements(i64 first_group, ARRAY(from), ARRAY(to), Runs runs, i64 items,
                             i64 from_dtype, i64 to_dtype, real scale) {
  Offsets at;
  const i64 count = locate(&runs, items, THREAD_NUMBER(first_group), &at);
  for (i64 k = 0; k < count; k += items) {
    store_real(load_real(from_dtype, START(from) + at.of[0] + k * runs.step[0]) * scale, to_dtype,
               START(to) + at.of[1] + k * runs.step[1]);
  }
}

#ifdef BITS
// A group reads a square down its columns and writes it along its rows, so that both coalesce.
kernel void transpose(i64 first_group, ARRAY(from), ARRAY(to), Runs runs, i64 rows,
                      i64 from_row_step, i64 to_row_step) {
  local BITS square[SIDE][SIDE + 1];
  const i64 across = ceil_div(runs.length, SIDE);
  const i64 down = ceil_div(rows, SIDE);
  const i64 group = first_group + (i64)get_group_id(0);
  const i64 line = quotient(group, across);
  const i64 plane = quotient(line, down);
  const i64 y = (line - plane * down) * SIDE;
  const i64 x = (group - line * across) * SIDE;
  const Offsets at = offsets_at(&runs.loop, plane);
  const int inner = ITEM % SIDE;
  const global char* from = START(from) + at.of[0] + (y + inner) * from_row_step + x * runs.step[0];
  HL_UNROLL
  for (int k = 0; k < SIDE; k += THREADS / SIDE) {
    const int outer = k + ITEM / SIDE;
    if (y + inner < rows && x + outer < runs.length)
      square[inner][outer] = *(const global BITS*)(from + outer * runs.step[0]);
  }
  sync_group();
  global char* to = START(to) + at.of[1] + y * to_row_step + (x + inner) * runs.step[1];
  HL_UNROLL
  for (int k = 0; k < SIDE; k += THREADS / SIDE) {
    const int outer = k + ITEM / SIDE;
    if (y + outer < rows && x + inner < runs.length)
      *(global BITS*)(to + outer * to_row_step) = square[outer][inner];
  }
}

kernel void copy_where(i64 first_group, ARRAY(from), ARRAY(to), ARRAY(mask), Runs runs,
                       i64 channels) {
  Offsets at;
  if (locate(&runs, runs.length, THREAD_NUMBER(first_group), &at) == 0 ||
      START(mask)[at.of[2]] == 0)
    return;
  for (i64 k = 0; k < channels; ++k)
    ((global BITS*)(START(to) + at.of[1]))[k] = ((const global BITS*)(START(from) + at.of[0]))[k];
}
#endif
