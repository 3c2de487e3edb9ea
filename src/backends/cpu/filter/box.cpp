// Long boxes. Down the columns they follow formulas/filter/box.h, on vectors of columns. Along a
// row that would need transposes, so means of 2, 4, 8 ... pixels are made from each other in the
// cache, and a box is one run of each length that its own has in binary. The longest is its core.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/filter/box.cpp"
#include <hwy/foreach_target.h>

#include <bit>

#include "backends/cpu/filter/padded_rows.hpp"
#include "backends/cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// Column numbers in this class count the elements of all channels.
template <class T>
class Boxes {
  using V = Vec<T>;

 public:
  Boxes(const BoxPlan& plan, Context& context)
      : plan_(plan),
        filter_(plan.filter),
        shape_(filter_.shape),
        context_(context),
        channels_(channels_of(shape_)),
        reader_(shape_, filter_.cval, channels_),
        halo_((shape_.filter_columns - 1) * channels_),
        columns_(shape_.out.columns * channels_),
        cell_pitch_(shape_.loop.count * plan.padded_columns()) {}

  void average_cells() const {
    each_strip(plan_.cell_rows, columns_ + halo_, kStrip, kCell,
               [&](i64 plane, i64 cell, i64 x, i64 count) HWY_ATTR {
                 for (i64 done = 0; done < count; done += kChunk)
                   average_cell(plane, cell, x + done, std::min(kChunk, count - done));
               });
  }

  void average_boxes() const {
    const i64 rows = shape_.filter_rows > 1 || columns_ <= kStrip ? kCell : 1;
    const i64 strip = std::max(kStrip, round_up(tuning::kHalosABoxStrip * halo_, kChunk));
    each_strip(ceil_div(shape_.out.rows, rows), columns_, strip, rows,
               [&](i64 plane, i64 cell, i64 x, i64 count) HWY_ATTR {
                 const i64 y = cell * rows;
                 make_tile(plane, {y, x, std::min(rows, shape_.out.rows - y), count});
               });
  }

 private:
  static constexpr i64 kStrip = tuning::kFilterTileBytes / sizeof(T);
  static constexpr i64 kChunk = tuning::kBoxChunkBytes / sizeof(T);
  static constexpr i64 kLine = tuning::kLineBytes / sizeof(T);
  static constexpr int kMostRuns = 32;

  // Calls task(plane, row, column, count) for strips that cover `rows` x `columns` in each plane.
  template <class Task>
  void each_strip(i64 rows, i64 columns, i64 strip, i64 height, const Task& task) const {
    const i64 strips = ceil_div(columns, strip);
    const i64 tasks = shape_.loop.count / channels_ * rows * strips;
    const double work = static_cast<double>(tasks * std::min(strip, columns) * height) * 20;
    parallel_for(context_, tasks, work, [&](i64 number) HWY_ATTR {
      const i64 x = number % strips * strip;
      task(number / strips / rows * channels_, number / strips % rows, x,
           std::min(strip, columns - x));
    });
  }

  [[nodiscard]] T* cells_at(i64 plane, i64 cell, i64 x) const {
    return plan_.cells.as<T>() + cell * cell_pitch_ + plane * plan_.padded_columns() + x;
  }

  // Points to `count` pixels of a padded row, which are in `spare` unless they can be read in
  // place.
  const T* row_at(const std::byte* image, i64 y, i64 x, i64 count, T* spare) const {
    y -= shape_.top;
    x -= shape_.left * channels_;
    if (const T* found = reader_.in_place(image, y, x, count)) return found;
    reader_.read(image, y, x, count, spare);
    return spare;
  }

  void average_cell(i64 plane, i64 cell, i64 x, i64 count) const {
    const std::byte* image = filter_.image.as() + offsets_at(&shape_.loop, plane).of[0];
    T spares[kCell][kChunk];
    const T* rows[kCell];
    for (int k = 0; k < kCell; ++k)
      rows[k] = row_at(image, (cell + 1) * kCell + k, x, round_up(count, V::kLanes), spares[k]);
    T* means = cells_at(plane, cell, x);
    for (i64 at = 0; at < count; at += V::kLanes) {
      V pixels[kCell];
      HL_UNROLLED
      for (int k = 0; k < kCell; ++k) pixels[k] = V::load(rows[k] + at);
      mean_of_cell(pixels).store(means + at, count - at);
    }
  }

  // Writes a cell's rows of means, padded to whole vectors.
  void average_down(const std::byte* image, i64 plane, i64 y, i64 x, i64 count, T* to,
                    i64 pitch) const {
    const i64 rest = shape_.filter_rows % kCell;
    T spares[3 * kCell][kChunk];
    const T* rows[3 * kCell];
    for (i64 k = 0; k < 2 * kCell - 1 + rest; ++k) {
      const i64 row = y + k + (k < kCell ? 0 : shape_.filter_rows - rest - kCell);
      rows[k] = row_at(image, row, x, round_up(count, V::kLanes), spares[k]);
    }
    const T* cells = cells_at(plane, y / kCell, x);
    const V share(1 / static_cast<T>(plan_.core_cells));
    const V weight(T{kBoxScale} / static_cast<T>(shape_.filter_rows));
    for (i64 at = 0; at < count; at += V::kLanes) {
      V core[3], boxes[kCell], next[kCell], shared(0);
      start_core(core, V::load(cells + at, count - at), share);
      for (i64 k = 1; k < plan_.core_cells; ++k)
        add_to_core(core, V::load(cells + k * cell_pitch_ + at, count - at), share);
      const V mean = mean_of_core(core);
      const V pivot = pivot_of(mean);
      HL_UNROLLED
      for (int k = 0; k < kCell; ++k) boxes[k] = V::load(rows[k] + at);
      start_boxes(boxes, pivot);
      for (i64 k = 0; k < rest; ++k)
        shared = shared + from_pivot(V::load(rows[kCell + k] + at), pivot);
      HL_UNROLLED
      for (int k = 0; k < kCell - 1; ++k) next[k] = V::load(rows[kCell + rest + k] + at);
      finish_boxes(boxes, shared, next, mean, weight);
      HL_UNROLLED
      for (int k = 0; k < kCell; ++k) boxes[k].store(to + k * pitch + at);
    }
  }

  // Gives the means of `count` boxes. `spares` has a row for each bit that is set in their length.
  T* average_along(T* means, i64 count, T* spares, i64 pitch) const {
    const i64 taps = shape_.filter_columns;
    const T* runs[kMostRuns];
    T weights[kMostRuns];
    int shorter = 0;
    i64 length = 1;
    for (; 2 * length <= taps; length *= 2) {
      T* doubled = means;
      if ((taps & length) != 0) {
        runs[shorter] = means + (taps & -2 * length) * channels_;
        weights[shorter] = static_cast<T>(length * kBoxScale) / static_cast<T>(taps);
        doubled = spares + shorter++ * pitch;
      }
      const i64 apart = length * channels_;
      const i64 end = count + (taps - 2 * length) * channels_;
      for (i64 at = 0; at < end; at += V::kLanes)
        halfway(V::load(means + at), V::load(means + at + apart)).store(doubled + at);
      means = doubled;
    }
    for (i64 at = 0; at < count && shorter > 0; at += V::kLanes) {
      const V mean = V::load(means + at);
      const V pivot = pivot_of(mean);
      V sum(0);
      for (int k = 0; k < shorter; ++k)
        sum = multiply_add(from_pivot(V::load(runs[k] + at), pivot), V(weights[k]), sum);
      (mean + sum).store(means + at);
    }
    return means;
  }

  void make_tile(i64 plane, const Box& tile) const {
    const Offsets at = offsets_at(&shape_.loop, plane);
    const std::byte* image = filter_.image.as() + at.of[0];
    const i64 width = tile.columns + halo_;
    const i64 pitch = (ceil_div(width + V::kLanes, kLine) | 1) * kLine;
    const i64 held = shape_.filter_rows > 1 ? kCell : 1;
    const i64 spares = std::popcount(static_cast<std::uint64_t>(shape_.filter_columns));
    T* window = reinterpret_cast<T*>(thread_scratch((held + spares) * pitch * sizeof(T)));
    for (i64 x = 0; held > 1 && x < width; x += kChunk) {
      average_down(image, plane, tile.row, tile.column + x, std::min(kChunk, width - x), window + x,
                   pitch);
    }
    const Plane& out = shape_.out;
    const i64 step = out.column_step / channels_;
    for (i64 k = 0; k < tile.rows; ++k) {
      T* row = window + k % held * pitch;
      if (held == 1) {
        reader_.read(image, tile.row + k - shape_.top, tile.column - shape_.left * channels_, width,
                     row);
      }
      write_sums(
          filter_, average_along(row, tile.columns, window + held * pitch, pitch), tile.columns,
          filter_.out.as() + at.of[1] + (tile.row + k) * out.row_step + tile.column * step, step);
    }
  }

  const BoxPlan& plan_;
  const FilterPlan& filter_;
  const FilterShape& shape_;
  Context& context_;
  i64 channels_;
  PixelReader<T> reader_;
  i64 halo_;
  i64 columns_;
  i64 cell_pitch_;
};

void run_cells(const BoxPlan& plan, Context& context) {
  visit_real(plan.filter.real, [&]<class T>(T) { Boxes<T>(plan, context).average_cells(); });
}

void run_boxes(const BoxPlan& plan, Context& context) {
  visit_real(plan.filter.real, [&]<class T>(T) { Boxes<T>(plan, context).average_boxes(); });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(run_cells);
HWY_EXPORT(run_boxes);

void CpuBackend::average_cells(const BoxPlan& plan, Context& context) {
  HWY_DYNAMIC_DISPATCH(run_cells)(plan, context);
}

void CpuBackend::average_boxes(const BoxPlan& plan, Context& context) {
  HWY_DYNAMIC_DISPATCH(run_boxes)(plan, context);
}

}  // namespace hl::cpu
#endif
