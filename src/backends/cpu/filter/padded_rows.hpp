// What the CPU's filters share: reading rows of pixels with their borders, writing rows of sums,
// and the FFT's entry.
#pragma once

#include <span>

#include "backends/cpu/backend.hpp"
#include "backends/cpu/tuning.hpp"

namespace hl::cpu {

struct Box {
  i64 row, column, rows, columns;
  i64 layer = 0;
};

template <class T>
struct Grid {
  T* first;
  i64 pitch;             // in elements
  bool is_far = false;   // it is in the caller's memory, and so is worth prefetching
  bool streams = false;  // it is aligned, and is best written with non-temporal stores
  [[gnu::always_inline]] T* at(i64 row, i64 column = 0) const {
    return first + row * pitch + column;
  }
};

// A tile's rows are too short for the hardware prefetcher to start in time.
template <int kForWriting>
void prefetch_run(const std::byte* first, i64 step, i64 count) {
  for (i64 byte = 0; step < tuning::kLineBytes && byte < count * step; byte += tuning::kLineBytes)
    __builtin_prefetch(first + byte, kForWriting, 2);
}

// The number of dense interleaved channels on the loop's innermost axis, or 1 if there are none.
inline i64 channels_of(const FilterShape& shape) {
  const StridedLoop& loop = shape.loop;
  const auto interleaves = [&](const Plane& plane, int operand) {
    const i64 size = size_of(static_cast<hl_dtype>(plane.dtype));
    return loop.strides[0][operand] == size && plane.column_step == loop.shape[0] * size;
  };
  const bool is_dense = loop.ndim > 0 && loop.strides[0][2] == 0 && interleaves(shape.image, 0) &&
                        interleaves(shape.out, 1);
  const bool fits = is_dense && loop.shape[0] <= tuning::kMostHaloElements / shape.filter_columns;
  return fits ? loop.shape[0] : 1;
}

// With several `channels`, that many dense interleaved planes are read as one, and columns count
// their elements.
template <class T>
class PixelReader {
 public:
  PixelReader(const FilterShape& shape, double cval, i64 channels)
      : plane_(shape.image),
        border_(shape.border),
        cval_(static_cast<T>(cval)),
        channels_(channels),
        step_(plane_.column_step / channels),
        last_row_(shape.out.rows + shape.filter_rows - 2 - shape.top),
        reach_((shape.out.columns + shape.filter_columns - 1 - shape.left) * channels) {}

  // Reads `count` columns from (row, first), which may lie outside the image. Pixels that no output
  // needs are zero. A null image is a layer of the constant border.
  void read(const std::byte* image, i64 row, i64 first, i64 count, T* to) const {
    const i64 used = row > last_row_ ? 0 : std::clamp<i64>(reach_ - first, 0, count);
    std::fill(to + used, to + count, T{0});
    const i64 source = border_index(border_, row, plane_.rows);
    if (source < 0 || image == nullptr) {
      std::fill_n(to, used, cval_);
      return;
    }
    const auto load = [&](i64 column, i64 length, T* into) {
      load_run(static_cast<hl_dtype>(plane_.dtype),
               image + source * plane_.row_step + column * step_, step_, length, into);
    };
    const i64 begin = std::clamp<i64>(-first, 0, used);
    const i64 end = std::clamp<i64>(plane_.columns * channels_ - first, begin, used);
    prefetch(image, source, first + begin, end - begin);
    if (end > begin) load(first + begin, end - begin, to + begin);
    const auto load_border = [&](i64 x) {
      const i64 column = border_column(first + x);
      if (column < 0) {
        to[x] = cval_;
      } else if (column >= first + begin && column < first + end) {
        to[x] = to[column - first];
      } else {
        load(column, 1, to + x);
      }
    };
    for (i64 x = 0; x < begin; ++x) load_border(x);
    for (i64 x = end; x < used; ++x) load_border(x);
  }

  // Points to the same pixels in the image if all are needed, inside it and dense T, or is null.
  const T* in_place(const std::byte* image, i64 row, i64 first, i64 count) const {
    const bool is_native = step_ == sizeof(T) && plane_.dtype == (sizeof(T) == 4 ? HL_F32 : HL_F64);
    if (!is_native || row < 0 || row >= std::min(plane_.rows, last_row_ + 1) || first < 0 ||
        first + count > std::min(plane_.columns * channels_, reach_)) {
      return nullptr;
    }
    prefetch(image, row, first, count);
    return reinterpret_cast<const T*>(image + row * plane_.row_step) + first;
  }

 private:
  void prefetch(const std::byte* image, i64 row, i64 first, i64 count) const {
    if (row + tuning::kPrefetchRows >= plane_.rows) return;
    prefetch_run<0>(image + (row + tuning::kPrefetchRows) * plane_.row_step + first * step_, step_,
                    count);
  }

  [[nodiscard]] i64 border_column(i64 column) const {
    if (channels_ == 1) return border_index(border_, column, plane_.columns);
    const i64 channel = (column % channels_ + channels_) % channels_;
    const i64 pixel = border_index(border_, (column - channel) / channels_, plane_.columns);
    return pixel < 0 ? -1 : pixel * channels_ + channel;
  }

  Plane plane_;
  i64 border_;
  T cval_;
  i64 channels_;
  i64 step_;
  i64 last_row_;
  i64 reach_;
};

void apply_epilogue(const Epilogue& epilogue, float* sums, i64 count);
void apply_epilogue(const Epilogue& epilogue, double* sums, i64 count);

// Stores sums as outputs that are `step` bytes apart. It may change the sums.
template <class T>
void write_sums(const FilterPlan& plan, T* sums, i64 count, std::byte* to, i64 step) {
  if (!plan.epilogue.is_plain()) apply_epilogue(plan.epilogue, sums, count);
  store_run(sums, count, static_cast<hl_dtype>(plan.shape.out.dtype), to, step);
}

// Filters by FFT, and returns a flag for each plane that is set if the plane was abandoned to the
// fallback. When such flags are passed as `only`, this call is the fallback and abandons nothing.
std::vector<std::uint8_t> transform(const FilterPlan& plan, std::span<const std::uint8_t> only,
                                    Backend& backend, Context& context);

}  // namespace hl::cpu
