// What the CPU's filters share: reading rows of pixels with their borders, writing rows of sums,
// and the FFT's entry.
#pragma once

#include <concepts>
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

template <std::unsigned_integral Bits>
void load_run(hl_dtype /*dtype*/, const std::byte* from, i64 step, i64 count, Bits* to) {
  for (i64 k = 0; k < count; ++k) std::memcpy(to + k, from + k * step, sizeof(Bits));
}

// With several `channels`, that many dense interleaved planes are read as one, and columns count
// their elements. If T is an integer, it takes the pixels' bits as they are.
template <class T>
class PixelReader {
 public:
  PixelReader(const FilterShape& shape, T cval, i64 channels)
      : plane_(shape.image),
        border_(shape.border),
        cval_(cval),
        channels_(channels),
        step_(plane_.column_step / channels),
        is_native_(step_ == sizeof(T) &&
                   (std::is_integral_v<T> || plane_.dtype == (sizeof(T) == 4 ? HL_F32 : HL_F64))),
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
    const std::byte* pixels = image + source * plane_.row_step;
    const i64 begin = std::clamp<i64>(-first, 0, used);
    const i64 end = std::clamp<i64>(plane_.columns * channels_ - first, begin, used);
    prefetch(image, source, first + begin, end - begin);
    if (end > begin) load(pixels, first + begin, end - begin, to + begin);
    if (begin == 0 && end == used) return;
    if (border_ != HL_BORDER_CONSTANT) return extend(pixels, first, begin, end, used, to);
    std::fill(to, to + begin, cval_);
    std::fill(to + end, to + used, cval_);
  }

  // Fills the rest of `count` columns from `first` on, of which those from `begin` to `end` are
  // there. The row of `pixels` is read only for sources that are not among them.
  void extend(const std::byte* pixels, i64 first, i64 begin, i64 end, i64 count, T* to) const {
    const auto fill = [&](i64 x, i64 stop) {
      while (channels_ == 1 && stop - x > kShortBorder)
        x += extend_run(pixels, first + x, stop - x, {to + begin, first + begin, first + end},
                        to + x);
      // Whole pixels are copied at a time, but for a first and a last part.
      i64 pixel = channels_ == 1 ? first + x : floor_div(first + x, channels_);
      for (i64 channel = first + x - pixel * channels_; x < stop; ++pixel, channel = 0) {
        const i64 source = border_index(border_, pixel, plane_.columns);
        for (; channel < channels_ && x < stop; ++channel, ++x) {
          const i64 from = source * channels_ + channel - first;
          if (source < 0) {
            to[x] = cval_;
          } else if (from >= begin && from < end) {
            to[x] = to[from];
          } else {
            load(pixels, first + from, 1, to + x);
          }
        }
      }
    };
    fill(0, begin);
    fill(end, count);
  }

  // Points to the same pixels in the image if all are needed, inside it and dense T, or is null.
  const T* in_place(const std::byte* image, i64 row, i64 first, i64 count,
                    bool prefetches = true) const {
    if (!is_native_ || row < 0 || row >= std::min(plane_.rows, last_row_ + 1) || first < 0 ||
        first + count > std::min(plane_.columns * channels_, reach_)) {
      return nullptr;
    }
    if (prefetches) prefetch(image, row, first, count);
    return reinterpret_cast<const T*>(image + row * plane_.row_step) + first;
  }

 private:
  void prefetch(const std::byte* image, i64 row, i64 first, i64 count) const {
    if (row + tuning::kPrefetchRows >= plane_.rows) return;
    prefetch_run<0>(image + (row + tuning::kPrefetchRows) * plane_.row_step + first * step_, step_,
                    count);
  }

  static constexpr i64 kShortBorder = 8;

  // The image's columns that a row already has.
  struct Held {
    const T* pixels;
    i64 begin, end;
  };

  // Fills at most `count` columns of the border that have evenly spaced sources. Returns how many.
  i64 extend_run(const std::byte* pixels, i64 column, i64 count, const Held& held, T* to) const {
    const i64 source = border_index(border_, column, plane_.columns);
    const i64 step =
        std::clamp<i64>(border_index(border_, column + 1, plane_.columns) - source, -1, 1);
    if (border_ != HL_BORDER_CONSTANT && border_ != HL_BORDER_NEAREST) {
      const bool goes_on = step != 0 && (step > 0 || border_ != HL_BORDER_WRAP);
      count = std::min(count, !goes_on ? 1 : step > 0 ? plane_.columns - source : source + 1);
    }
    const i64 last = source + (count - 1) * step;
    if (source < 0) {
      std::fill_n(to, count, cval_);
    } else if (std::min(source, last) < held.begin || std::max(source, last) >= held.end) {
      load_run(static_cast<hl_dtype>(plane_.dtype), pixels + source * step_, step * step_, count,
               to);
    } else if (const T* from = held.pixels + (source - held.begin); step == 0) {
      std::fill_n(to, count, *from);
    } else {
      step > 0 ? std::copy_n(from, count, to) : std::reverse_copy(from - count + 1, from + 1, to);
    }
    return count;
  }

  static i64 floor_div(i64 value, i64 unit) {
    return (value < 0 ? value - unit + 1 : value) / unit;
  }

  void load(const std::byte* pixels, i64 column, i64 count, T* to) const {
    if (is_native_ && count == 1) {
      *to = reinterpret_cast<const T*>(pixels)[column];
    } else if (is_native_) {
      std::memcpy(to, pixels + column * step_, count * sizeof(T));
    } else {
      load_run(static_cast<hl_dtype>(plane_.dtype), pixels + column * step_, step_, count, to);
    }
  }

  Plane plane_;
  i64 border_;
  T cval_;
  i64 channels_;
  i64 step_;
  bool is_native_;
  i64 last_row_;
  i64 reach_;
};

void apply_epilogue(const Epilogue& epilogue, float* sums, i64 count);
void apply_epilogue(const Epilogue& epilogue, double* sums, i64 count);

// Stores sums as outputs that are `step` bytes apart. It may change the sums.
template <class T>
void write_sums(const FilterPlan& plan, T* sums, i64 count, std::byte* to, i64 step) {
  if (!plan.epilogue.is_plain()) apply_epilogue(plan.epilogue, sums, count);
  if (step == sizeof(T) && plan.shape.out.dtype == plan.real) {
    std::memcpy(to, sums, count * sizeof(T));
    return;
  }
  store_run(sums, count, static_cast<hl_dtype>(plan.shape.out.dtype), to, step);
}

// Filters by FFT, and returns a flag for each plane that is set if the plane was abandoned to the
// fallback. When such flags are passed as `only`, this call is the fallback and abandons nothing.
std::vector<std::uint8_t> transform(const FilterPlan& plan, std::span<const std::uint8_t> only,
                                    Backend& backend, Context& context);

}  // namespace hl::cpu
