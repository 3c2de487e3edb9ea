// The adjoint of the border rules of border.h: each pixel collects the pixels of the border that
// were copies of it. It reads no other pixel of the image, so all may do so in place.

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

// For number `edge` of the pixels that BorderShape counts, and one place on the other axes.
HL_FUNCTION void collect_copies(const BorderShape* shape, HL_GLOBAL real* padded, i64 outer,
                                i64 edge, i64 inner) {
  const i64 index = edge < shape->edges / 2 ? edge : shape->length - shape->edges + edge;
  const i64 first = outer * (shape->before + shape->length + shape->after) + shape->before;
  HL_GLOBAL real* line = padded + first * shape->inner + inner;
  line[index * shape->inner] = with_copies(shape, line, index);
}
