// The loader of a tiled filter, whatever it computes. It gives boxes of a tile's pixels as dense
// rows of T: in place inside a native image, and staged at the borders or for any other dtype or
// stride.
#pragma once

#include "backends/cpu/filter/padded_rows.hpp"

namespace hl::cpu {

// Whether the plane's rows are dense T, with its interleaved channels.
template <class T>
bool is_native(const Plane& plane, i64 channels) {
  return plane.dtype == (sizeof(T) == 4 ? HL_F32 : HL_F64) &&
         plane.column_step == channels * i64{sizeof(T)};
}

// Narrow planes that lie side by side in a tile, each with its halo.
struct Packing {
  i64 planes = 1;
  i64 columns = 0;  // from one plane's first to the next's
  i64 image_step = 0;
  i64 out_step = 0;
};

template <class T>
class TileWindow {
 public:
  // `whole` is all the pixels of a tile, which may reach outside the image. Only a native image, in
  // a tile of one plane, may be read in place.
  TileWindow(const FilterShape& shape, const PixelReader<T>& reader, i64 channels,
             bool may_be_in_place, const std::byte* image, const Box& whole, const Packing& packing,
             Grid<T> buffer)
      : shape_(shape),
        reader_(reader),
        image_(image),
        whole_(whole),
        packing_(packing),
        buffer_(buffer),
        is_in_place_(may_be_in_place && whole.row >= 0 &&
                     whole.row + whole.rows <= shape.image.rows && whole.column >= 0 &&
                     whole.column + whole.columns <= shape.image.columns * channels) {}

  // The box is relative to the whole. Rows that an earlier box of the same layer and columns has
  // staged are kept, as long as the buffer has room after them.
  Grid<const T> read(const Box& box, i64 buffer_rows) {
    const i64 column = whole_.column + box.column;
    const Depth& depth = shape_.depth;
    const i64 layer =
        depth.taps > 1 ? border_index(shape_.border, whole_.layer + box.layer, depth.length) : 0;
    const std::byte* image = layer < 0 ? nullptr : image_ + layer * depth.image_step;
    if (is_in_place_ && image != nullptr) {
      const i64 step = shape_.image.row_step;
      return {reinterpret_cast<const T*>(image + (whole_.row + box.row) * step) + column,
              step / i64{sizeof(T)}, true};
    }
    const i64 end = box.row + box.rows;
    if (box.layer != staged_.layer || box.column != staged_.column ||
        box.columns > staged_.columns || box.row < staged_.row ||
        box.row > staged_.row + staged_.rows || end > staged_.row + buffer_rows) {
      staged_ = {box.row, box.column, 0, box.columns, box.layer};
    }
    for (; staged_.row + staged_.rows < end; ++staged_.rows) {
      for (i64 k = 0; k < packing_.planes; ++k) {
        const i64 first = k * packing_.columns;
        reader_.read(image + k * packing_.image_step, whole_.row + staged_.row + staged_.rows,
                     column, k + 1 < packing_.planes ? packing_.columns : staged_.columns - first,
                     buffer_.at(staged_.rows, first));
      }
    }
    return {buffer_.at(box.row - staged_.row), buffer_.pitch};
  }

 private:
  const FilterShape& shape_;
  const PixelReader<T>& reader_;
  const std::byte* image_;
  Box whole_;
  Packing packing_;
  Grid<T> buffer_;
  bool is_in_place_;
  Box staged_ = {};
};

}  // namespace hl::cpu
