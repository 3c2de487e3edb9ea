// Strided copies and dtype conversions, one element a work-item.

// Where element number `index` lies in each operand. False if there is no such element.
HL_FUNCTION bool locate(const Runs* runs, i64 index, Offsets* at) {
  const i64 run = index / runs->length;
  const i64 position = index - run * runs->length;
  *at = offsets_at(&runs->loop, run);
  at->of[0] += position * runs->step[0];
  at->of[1] += position * runs->step[1];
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
