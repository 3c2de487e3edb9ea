// Long boxes. Down the columns they follow formulas/filter/box.h, on vectors of columns. Along a
// row that would need transposes, so means of 4, 16, 64 ... pixels are made from each other in the
// cache. A box has as many runs of each length as its own length has in base 4, and the first is
// its core.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/filter/box.cpp"
#include <hwy/foreach_target.h>

#include <bit>
#include <utility>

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
        reader_(shape_, static_cast<T>(filter_.cval), channels_),
        halo_((shape_.filter_columns - 1) * channels_),
        columns_(shape_.out.columns * channels_),
        cell_pitch_(shape_.loop.count * plan.padded_columns()),
        strip_(std::max(kStrip, round_up(tuning::kHalosABoxStrip * halo_, kLine))),
        extends_means_(columns_ <= strip_ && shape_.left >= 0 &&
                       shape_.left + shape_.image.columns <= plan.padded_columns()) {}

  void average_cells() const {
    const i64 first = extends_means_ ? shape_.left * channels_ : 0;
    const i64 columns = extends_means_ ? shape_.image.columns * channels_ : columns_ + halo_;
    each_strip(plan_.cell_rows, columns, kStrip, kCell,
               [&](i64 plane, i64 cell, i64 x, i64 count)
                   HWY_ATTR { average_cell(plane, cell, first + x, count); });
  }

  void average_boxes() const {
    const i64 rows = shape_.filter_rows > 1 || columns_ <= kStrip ? kCell : 1;
    each_strip(ceil_div(shape_.out.rows, rows), columns_, strip_, rows,
               [&](i64 plane, i64 cell, i64 x, i64 count) HWY_ATTR {
                 const i64 y = cell * rows;
                 make_tile(plane, {y, x, std::min(rows, shape_.out.rows - y), count});
               });
  }

 private:
  static constexpr i64 kStrip = tuning::kFilterTileBytes / sizeof(T);
  static constexpr i64 kLine = tuning::kLineBytes / sizeof(T);
  static constexpr int kMostRuns = 32;

  // Whole rows are taken in turn. A cell's rows, taken together, would compete for a set of the
  // cache if the image's pitch is a power of two.
  enum Row { kSpare, kMeans, kShared, kFirstBox };

  static Grid<T> rows_for(i64 rows, i64 columns) {
    const i64 pitch = (ceil_div(columns + V::kLanes, kLine) | 1) * kLine;
    return {reinterpret_cast<T*>(thread_scratch(rows * pitch * sizeof(T))), pitch};
  }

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

  // Points to `count` pixels of a padded row, and what follows them in the last vector. They are in
  // `spare` unless they can be read in place.
  const T* row_at(const std::byte* image, i64 y, i64 x, i64 count, T* spare) const {
    y -= shape_.top;
    x -= shape_.left * channels_;
    if (const T* found = reader_.in_place(image, y, x, round_up(count, V::kLanes), false))
      return found;
    reader_.read(image, y, x, count, spare);
    return spare;
  }

  void average_cell(i64 plane, i64 cell, i64 x, i64 count) const {
    const std::byte* image = filter_.image.as() + offsets_at(&shape_.loop, plane).of[0];
    const Grid<T> rows = rows_for(8, count);
    const T* pixels[4];
    for (int quarter = 0; quarter < 4; ++quarter) {
      for (int k = 0; k < 4; ++k)
        pixels[k] = row_at(image, (cell + 1) * kCell + i64{4} * quarter + k, x, count, rows.at(k));
      average_four(pixels[0], pixels[1], pixels[2], pixels[3], count, rows.at(4 + quarter));
    }
    average_four(rows.at(4), rows.at(5), rows.at(6), rows.at(7), count, cells_at(plane, cell, x));
  }

  // Calls take(k) once the means down `count` columns for output row y + k are in its row of
  // `rows`.
  template <class Take>
  void average_down(const std::byte* image, i64 plane, i64 y, i64 x, i64 count, Grid<T> rows,
                    i64 outputs, const Take& take) const {
    const T* cells = cells_at(plane, y / kCell, x);
    const i64 cell_pitch = cell_pitch_, core_cells = plan_.core_cells;
    const V share(1 / static_cast<T>(core_cells));
    T *means = rows.at(kMeans), *shared = rows.at(kShared);
    for (i64 at = 0; at < count; at += V::kLanes) {
      V core[3];
      start_core(core, V::load(cells + at, count - at), share);
      for (i64 k = 1; k < core_cells; ++k)
        add_to_core(core, V::load(cells + k * cell_pitch + at, count - at), share);
      mean_of_core(core).store(means + at);
      V(0).store(shared + at);
    }
    const auto add_row = [&](i64 row, const T* sums, T* to) HWY_ATTR {
      const T* pixels = row_at(image, y + row, x, count, rows.at(kSpare));
      for (i64 at = 0; at < count; at += V::kLanes) {
        const V pivot = pivot_of(V::load(means + at));
        (V::load(sums + at) + from_pivot(V::load(pixels + at), pivot)).store(to + at);
      }
    };
    for (i64 k = kCell - 1; k >= 0; --k)
      add_row(k, k == kCell - 1 ? shared : rows.at(kFirstBox + k + 1), rows.at(kFirstBox + k));
    const i64 taps = shape_.filter_rows;
    for (i64 row = taps - taps % kCell; row < taps; ++row) add_row(row, shared, shared);
    const V weight(T{kBoxScale} / static_cast<T>(taps));
    for (i64 k = 0; k < outputs; ++k) {
      if (k > 0) add_row(taps + k - 1, shared, shared);
      T* boxes = rows.at(kFirstBox + k);
      for (i64 at = 0; at < count; at += V::kLanes) {
        multiply_add(V::load(boxes + at) + V::load(shared + at), weight, V::load(means + at))
            .store(boxes + at);
      }
      take(k);
    }
  }

  static void average_four(const T* a, const T* b, const T* c, const T* d, i64 count, T* to) {
    const auto mean_at = [&](i64 at) HWY_ATTR {
      return halfway(halfway(V::load(a + at), V::load(b + at)),
                     halfway(V::load(c + at), V::load(d + at)));
    };
    i64 at = 0;
#pragma GCC unroll 2
    for (; at < count / V::kLanes * V::kLanes; at += V::kLanes) mean_at(at).store(to + at);
    if (at < count) mean_at(at).store(to + at, count - at);
  }

  [[nodiscard]] i64 levels() const {
    return ceil_div(std::bit_width(static_cast<std::uint64_t>(shape_.filter_columns)), 2);
  }

  // Gives the means of `count` boxes, in the last of the rows of `spares`, one for each level.
  T* average_along(T* means, i64 count, Grid<T> spares) const {
    const i64 taps = shape_.filter_columns;
    if (taps == 1) return means;
    const T* runs[kMostRuns];
    T weights[kMostRuns];
    int found = 0;
    for (i64 length = 1;; length *= 4) {
      for (i64 first = taps & -4 * length; first + length <= taps; first += length) {
        runs[found] = means + first * channels_;
        weights[found++] =
            static_cast<T>(length * kBoxScale) / static_cast<T>(2 * taps);  // so no sum overflows
      }
      if (4 * length > taps) break;
      const i64 apart = length * channels_;
      average_four(means, means + apart, means + 2 * apart, means + 3 * apart,
                   round_up(count + (taps - 4 * length) * channels_, V::kLanes), spares.first);
      means = std::exchange(spares.first, spares.at(1));
    }
    constexpr int kVectors = 4;
    for (i64 at = 0; at < count; at += kVectors * V::kLanes) {
      V pivots[kVectors], sums[kVectors];
      HL_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        pivots[v] = pivot_of(V::load(means + at + v * V::kLanes));
        sums[v] = V(0);
      }
      for (int k = 0; k < found; ++k) {
        if (runs[k] == means) continue;
        HL_UNROLLED
        for (int v = 0; v < kVectors; ++v) {
          const V difference = from_pivot(V::load(runs[k] + at + v * V::kLanes), pivots[v]);
          sums[v] = multiply_add(difference, V(weights[k]), sums[v]);
        }
      }
      HL_UNROLLED
      for (int v = 0; v < kVectors; ++v)
        multiply_add(sums[v], V(2), V::load(means + at + v * V::kLanes))
            .store(spares.at(0, at + v * V::kLanes));
    }
    return spares.first;
  }

  void make_tile(i64 plane, const Box& tile) const {
    const Offsets at = offsets_at(&shape_.loop, plane);
    const std::byte* image = filter_.image.as() + at.of[0];
    const i64 width = tile.columns + halo_;
    const i64 left = shape_.left * channels_;
    const i64 held = shape_.filter_rows > 1 ? kFirstBox + i64{kCell} : 1;
    const Grid<T> rows = rows_for(held + levels(), width + 5 * kLine);
    const Plane& out = shape_.out;
    const i64 step = out.column_step / channels_;
    const auto finish_row = [&](i64 k, T* means) HWY_ATTR {
      write_sums(
          filter_, average_along(means, tile.columns, {rows.at(held), rows.pitch}), tile.columns,
          filter_.out.as() + at.of[1] + (tile.row + k) * out.row_step + tile.column * step, step);
    };
    if (shape_.filter_rows == 1) {
      for (i64 k = 0; k < tile.rows; ++k) {
        reader_.read(image, tile.row + k - shape_.top, tile.column - left, width, rows.first);
        finish_row(k, rows.first);
      }
      return;
    }
    const i64 begin = extends_means_ ? left : 0;
    const i64 count = extends_means_ ? shape_.image.columns * channels_ : width;
    const i64 aligned = round_up(begin, kLine);
    average_down(image, plane, tile.row, tile.column + begin, count,
                 {rows.at(0, aligned), rows.pitch}, tile.rows, [&](i64 k) HWY_ATTR {
                   T* means = rows.at(kFirstBox + k, aligned - begin);
                   if (extends_means_)
                     reader_.extend(nullptr, -left, left, left + count, width, means);
                   finish_row(k, means);
                 });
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
  i64 strip_;
  bool extends_means_;  // a strip has whole rows, so the border is added after the means down them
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
