// Where the pixels of a padded image are, for the linear filters and the rank filters. Few pixels
// lie in the border, so its rules are kept out of line.

HL_OUT_OF_LINE i64 border_index_out_of_line(i64 border, i64 index, i64 length) {
  return border_index(border, index, length);
}

HL_FUNCTION i64 source_index(i64 border, i64 index, i64 length) {
  return index >= 0 && index < length ? index : border_index_out_of_line(border, index, length);
}

// A layer of a volume, or null if it lies in the constant border.
HL_FUNCTION const HL_GLOBAL char* layer_at(const FilterShape* shape, const HL_GLOBAL char* volume,
                                           i64 z) {
  const i64 index = source_index(shape->border, z, shape->depth.length);
  return index < 0 ? 0 : volume + index * shape->depth.image_step;
}

// Pixel k has the index start + k * stride along one axis.
typedef struct Line {
  const HL_GLOBAL char* origin;  // at index 0, or null if the whole line is in the constant border
  i64 start;
  i64 stride;
  i64 length;
  i64 step;
} Line;

// The line from (row, column), along the row or down the column.
HL_FUNCTION Line line_at(const FilterShape* shape, const HL_GLOBAL char* image, i64 row, i64 column,
                         bool is_along_row, i64 stride) {
  const Plane* in = &shape->image;
  const i64 other = source_index(shape->border, is_along_row ? row : column,
                                 is_along_row ? in->rows : in->columns);
  const Line line = {
      other < 0 ? 0 : image + other * (is_along_row ? in->row_step : in->column_step),
      is_along_row ? column : row, stride, is_along_row ? in->columns : in->rows,
      is_along_row ? in->column_step : in->row_step};
  return line;
}

HL_FUNCTION bool is_inside(const Line* line, int count) {
  return line->origin && line->start >= 0 &&
         line->start + (count - 1) * line->stride < line->length;
}

// Some pixels of a line, whose sources are evenly spaced.
typedef struct Stretch {
  i64 source;  // of the first, or -1 in the constant border
  int direction;
  int count;
} Stretch;

HL_OUT_OF_LINE Stretch stretch_from(i64 border, i64 start, i64 stride, i64 length, int most) {
  Stretch stretch = {border_index(border, start, length), 1, most};
  i64 reach = length - stretch.source;
  if (start < 0 || start >= length) {
    if (border == HL_BORDER_CONSTANT || border == HL_BORDER_NEAREST || length == 1) {
      stretch.direction = 0;
      reach = start < 0 ? -start : most * stride;
    } else if (border != HL_BORDER_WRAP) {
      stretch.direction = (int)(border_index(border, start + 1, length) - stretch.source);
      reach = stretch.direction > 0 ? reach : stretch.direction < 0 ? stretch.source + 1 : 1;
    }
  }
  stretch.count = (int)min((i64)most, stride == 1 ? reach : quotient(reach - 1, stride) + 1);
  return stretch;
}

// The longest that starts the line, up to `most` pixels.
HL_FUNCTION Stretch first_stretch(const FilterShape* shape, const Line* line, int most) {
  const Stretch whole = {line->origin ? line->start : -1, 1, most};
  return !line->origin || is_inside(line, most)
             ? whole
             : stretch_from(shape->border, line->start, line->stride, line->length, most);
}
