// Strided copies and dtype conversions, one element a work-item; transposes; and masked copies.

// Where element number `index` lies in each operand. False if there is no such element.
HL_FUNCTION bool locate(const Runs* runs, i64 index, Offsets* at) {
  const i64 run = index / runs->length;
  const i64 position = index - run * runs->length;
  *at = offsets_at(&runs->loop, run);
  at->of[0] += position * runs->step[0];
  at->of[1] += position * runs->step[1];
  at->of[2] += position * runs->step[2];
  return run < runs->loop.count;
}

kernel void move_elements(i64 first_group, ARRAY(from), ARRAY(to), Runs runs, i64 size) {
  Offsets at;
  if (!locate(&runs, THREAD_NUMBER(first_group), &at)) return;
#define MOVE(type)          \
  if (size == sizeof(type)) \
  *(global type*)(START(to) + at.of[1]) = *(global type*)(START(from) + at.of[0])
  MOVE(uchar);
  MOVE(ushort);
  MOVE(uint);
  MOVE(ulong);
}

kernel void convert_elements(i64 first_group, ARRAY(from), ARRAY(to), Runs runs, i64 from_dtype,
                             i64 to_dtype, real scale) {
  Offsets at;
  if (!locate(&runs, THREAD_NUMBER(first_group), &at)) return;
  store_real(load_real(from_dtype, START(from) + at.of[0]) * scale, to_dtype, START(to) + at.of[1]);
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
  if (!locate(&runs, THREAD_NUMBER(first_group), &at) || START(mask)[at.of[2]] == 0) return;
  for (i64 k = 0; k < channels; ++k)
    ((global BITS*)(START(to) + at.of[1]))[k] = ((const global BITS*)(START(from) + at.of[0]))[k];
}
#endif
