// The adjoint of the border rules of border.h: each pixel collects the pixels of the border that
// were copies of it.

// Whether no pixel of the border is a copy of this one.
HL_FUNCTION bool is_beyond_border(const BorderShape* shape, i64 index) {
  const i64 reach = shape->before > shape->after ? shape->before : shape->after;
  return index > reach && index < shape->length - 1 - reach;
}

// The sum of every `step`th value of a padded line, from `first` to `last`.
HL_FUNCTION real sum_copies(const HL_GLOBAL real* line, i64 pitch, i64 first, i64 last, i64 step) {
  real total = 0, partial = 0;
  for (; first <= last; first += step) {
    partial += line[first * pitch];
    add_compensated(&total, &partial);
  }
  return total;
}

// The sum of pixel `index` of a padded line and its copies. `line` points at pixel 0.
HL_FUNCTION real with_copies(const BorderShape* shape, const HL_GLOBAL real* line, i64 index) {
  const i64 pitch = shape->inner;
  if (is_beyond_border(shape, index)) return line[index * pitch];
  const i64 first = -shape->before;
  const i64 edge = shape->length - 1;
  const i64 last = edge + shape->after;
  if (shape->border == HL_BORDER_NEAREST || edge == 0)
    return sum_copies(line, pitch, index == 0 ? first : index, index == edge ? last : index, 1);
  const i64 repeats_edge = shape->border == HL_BORDER_REFLECT ? 1 : 0;
  const bool wraps = shape->border == HL_BORDER_WRAP;
  const i64 period = wraps ? shape->length : 2 * (edge + repeats_edge);
  const i64 mirrored = (period - repeats_edge - index) % period;
  const real sum = sum_copies(line, pitch, first + (index - first) % period, last, period);
  if (wraps || mirrored == index) return sum;
  return sum + sum_copies(line, pitch, first + (mirrored - first) % period, last, period);
}
