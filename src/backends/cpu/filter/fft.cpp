// Filters by overlap-save (see FftTiling). A task loads one pair of tiles into its thread's buffer,
// and transforms, checks, repairs (formulas/filter/fft_error.h) and stores it from there. If the
// pairs are very large, or there is only one, they run in sequence and threads split each of them.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/filter/fft.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "backends/cpu/filter/fft-inl.hpp"
#include "backends/cpu/filter/fft_check-inl.hpp"
#include "backends/cpu/filter/fft_repair-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class T>
class OverlapSave {
  using V = Vec<T>;
  using Spectrum = typename Transform<T>::Spectrum;
  using Formulas = FilterFormulas<T>;

 public:
  OverlapSave(const FilterPlan& plan, Backend& backend, Context& context)
      : plan_(plan),
        shape_(plan.shape),
        fft_(plan.fft),
        context_(context),
        header_(plan.weights.as<T>()),
        points_(i64{1} << fft_.log_points),
        pitch_(i64{1} << fft_.log_pitch),
        pairs_(shape_.loop.count * fft_.pairs),
        is_split_(pairs_ == 1 || fft_.log_points > tuning::kLogOwnPoints),
        spectrum_(context.scratch(backend, 2 * points_ * sizeof(T)).as<T>()),
        buffer_(is_split_ ? context.scratch(backend, Points<T>::bytes_for(points_)).as() : nullptr),
        job_(plan, context),
        transform_(static_cast<int>(fft_.log_points)) {}

  // See transform(), in padded_rows.hpp.
  std::vector<std::uint8_t> run(std::span<const std::uint8_t> only) const {
    std::vector<PlaneState> planes(shape_.loop.count);
    parallel_for(context_, std::ssize(planes), static_cast<double>(planes.size()) * kWorkASample,
                 [&](i64 plane) { start_plane(plane, only, planes[plane]); });
    const auto is_open = [](const PlaneState& plane) { return plane.budget >= 0; };
    if (std::ranges::any_of(planes, is_open)) {
      make_spectrum();
      const double work = is_split_ ? 0 : static_cast<double>(pairs_ * points_) * kWorkAPoint;
      parallel_for(context_, pairs_, work, [&](i64 pair) {
        if (is_open(planes[pair / fft_.pairs])) filter_pair(pair, planes[pair / fft_.pairs]);
      });
    }
    std::vector<std::uint8_t> abandoned(planes.size());
    std::ranges::transform(planes, abandoned.begin(), std::not_fn(is_open));
    return abandoned;
  }

 private:
  static constexpr double kWorkAPoint = 50;
  static constexpr double kWorkASample = 2e4;
  static constexpr i64 kSegment = tuning::kSharedPoints;

  struct PlaneState {
    typename Formulas::Thresholds thresholds;
    Budget budget;
  };

  // A tile's first output. If a pair has no second tile, its corner is below the plane's last row.
  struct Corner {
    i64 y, x;
  };

  void start_plane(i64 plane, std::span<const std::uint8_t> only, PlaneState& state) const {
    state.budget = -1;
    if (!only.empty() && only[plane] == 0) return;
    const PlaneSample<T> sample(plan_, plan_.image.as() + offsets_at(&shape_.loop, plane).of[0]);
    state.thresholds = sample.thresholds(!only.empty());
    const double terms =
        plan_.fallback.terms * static_cast<double>(shape_.out.rows * shape_.out.columns);
    if (!only.empty()) {
      state.budget = INT64_MAX;
    } else if (!sample.is_abandoned_early()) {
      state.budget = static_cast<i64>(std::min(terms, 0x1p62));
    }
  }

  [[nodiscard]] Points<T> buffer() const {
    return {is_split_ ? buffer_ : thread_scratch(Points<T>::bytes_for(points_)), points_};
  }

  // Calls task(0) ... task(count - 1), which together touch each point once.
  template <class Task>
  void each(i64 count, const Task& task) const {
    parallel_for(context_, count, is_split_ ? static_cast<double>(points_) * kWorkAPoint / 4 : 0,
                 task);
  }

  // Calls visit(row, column, count, place) for runs that cover one segment of a tile.
  template <class Visit>
  HWY_INLINE void each_run_of(i64 segment, const Visit& visit) const {
    const i64 run = std::min(pitch_, Points<T>::kStretch);
    for (i64 point = segment * kSegment; point < std::min(points_, (segment + 1) * kSegment);
         point += run)
      visit(point >> fft_.log_pitch, point & (pitch_ - 1), run, Points<T>::place_of(point));
  }

  template <class Visit>
  void each_run(const Visit& visit) const {
    each(ceil_div(points_, kSegment), [&](i64 segment) HWY_ATTR { each_run_of(segment, visit); });
  }

  template <bool kForward>
  void parallel_pass(const typename Transform<T>::Level& level, Points<T> points) const {
    const i64 segments = level.points / kSegment;
    const i64 count = kSegment / level.radix;
    each(points_ / kSegment, [&](i64 task) {
      transform_.template pass<kForward>(level, task / segments, points, task % segments * count,
                                         count);
    });
  }

  void correlate(Points<T> points, Spectrum spectrum) const {
    const auto& levels = transform_.levels();
    std::size_t depth = 0;
    for (; is_split_ && levels[depth].points > 2 * kSegment; ++depth)
      parallel_pass<true>(levels[depth], points);
    each(points_ / levels[depth].points,
         [&](i64 block) { transform_.finish(depth, block, points, spectrum); });
    while (spectrum.is_made && depth-- > 0) parallel_pass<false>(levels[depth], points);
  }

  void make_spectrum() const {
    const Points<T> points = buffer();
    each_run([&](i64 row, i64 column, i64 count, i64 place) {
      std::fill_n(points.re + place, count, T{0});
      std::fill_n(points.im + place, count, T{0});
      if (row < shape_.filter_rows && column < shape_.filter_columns) {
        std::copy_n(job_.weights.at(row, column), std::min(count, shape_.filter_columns - column),
                    points.re + place);
      }
    });
    correlate(points, {spectrum_, false});
  }

  // How many of a run's points are outputs, and how many are pixels that some output reads.
  [[nodiscard]] i64 outputs_in(Corner corner, i64 row, i64 column, i64 count) const {
    if (row >= std::min(fft_.rows, shape_.out.rows - corner.y)) return 0;
    return std::clamp<i64>(std::min(fft_.columns, shape_.out.columns - corner.x) - column, 0,
                           count);
  }

  [[nodiscard]] i64 pixels_in(Corner corner, i64 row, i64 column, i64 count) const {
    const i64 rows = shape_.out.rows - corner.y;
    if (rows <= 0 || row >= rows + shape_.filter_rows - 1) return 0;
    return std::clamp<i64>(shape_.out.columns - corner.x + shape_.filter_columns - 1 - column, 0,
                           count);
  }

  HWY_INLINE void load(const std::byte* image, Corner corner, i64 row, i64 column, i64 count, T* to,
                       int tile, PixelStats<T>& stats) const {
    const i64 used = pixels_in(corner, row, column, count);
    const i64 y = corner.y + row - shape_.top;
    const i64 x = corner.x + column - shape_.left;
    const T* from = used == count ? job_.reader.in_place(image, y, x, count) : nullptr;
    if (from == nullptr) {
      std::fill(to + used, to + count, T{0});
      if (used > 0) job_.reader.read(image, y, x, used, to);
      from = to;
    }
    stats.load(tile, from, used, to);
  }

  void store(std::byte* out, Corner corner, i64 row, i64 column, i64 count, T* from) const {
    count = outputs_in(corner, row, column, count);
    if (count == 0) return;
    const Plane& plane = shape_.out;
    std::byte* to =
        out + (corner.y + row) * plane.row_step + (corner.x + column) * plane.column_step;
    prefetch_run<1>(to + tuning::kPrefetchRows * plane.row_step, plane.column_step, count);
    const V restore(header_[kRestore]);
    const auto finished = [&](i64 k) HWY_ATTR { return V::load(from + k) * restore; };
    if (plane.dtype == plan_.real && plane.column_step == sizeof(T) && count >= V::kLanes) {
      for (i64 k = 0; k < count - V::kLanes; k += V::kLanes)
        finished(k).store(reinterpret_cast<T*>(to) + k);
      finished(count - V::kLanes).store(reinterpret_cast<T*>(to) + count - V::kLanes);
    } else {
      for (i64 k = 0; k < count; k += V::kLanes) finished(k).store(from + k);
      store_run(from, count, static_cast<hl_dtype>(plane.dtype), to, plane.column_step);
    }
  }

  // Merges the statistics that make(segment) returns, in a fixed order that ignores thread timing.
  template <class Make>
  void reduce_segments(Stats<T>& stats, const Make& make) const {
    const i64 segments = ceil_div(points_, kSegment);
    std::vector<Stats<T>> parts(is_split_ ? segments : 0);
    each(segments, [&](i64 segment) HWY_ATTR {
      is_split_ ? parts[segment].merge(make(segment)) : stats.merge(make(segment));
    });
    for (const Stats<T>& part : parts) stats.merge(part);
  }

  void filter_pair(i64 pair, PlaneState& plane) const {
    const Offsets at = offsets_at(&shape_.loop, pair / fft_.pairs);
    const std::byte* image = plan_.image.as() + at.of[0];
    const auto corner_of = [&](i64 tile) {
      return Corner{tile / fft_.across * fft_.rows, tile % fft_.across * fft_.columns};
    };
    const Corner corners[] = {corner_of(pair % fft_.pairs * 2),
                              corner_of(pair % fft_.pairs * 2 + 1)};
    const Points<T> points = buffer();
    T* const tiles[] = {points.re, points.im};

    Stats<T> stats;
    reduce_segments(stats, [&](i64 segment) HWY_ATTR {
      PixelStats<T> pixels(plane.thresholds, header_, shape_.filter_columns);
      each_run_of(segment, [&](i64 row, i64 column, i64 count, i64 place) HWY_ATTR {
        for (int k = 0; k < 2; ++k)
          load(image, corners[k], row, column, count, tiles[k] + place, k, pixels);
      });
      return pixels.total();
    });
    // A pair of all zeros needs no transform.
    if (stats.has_pixels()) correlate(points, {spectrum_, true});
    reduce_segments(stats, [&](i64 segment) HWY_ATTR {
      OutputStats<T> outputs;
      each_run_of(segment, [&](i64 row, i64 column, i64 count, i64 place) HWY_ATTR {
        for (int k = 0; k < 2; ++k)
          outputs.add(tiles[k] + place, count, outputs_in(corners[k], row, column, count));
      });
      return outputs.total();
    });

    const auto bounds = Formulas::error_bounds(stats.fields, plane.thresholds.baseline, header_,
                                               job_.tolerance, fft_.log_points);
    if ((bounds.flags & Formulas::kNeedsCheck) != 0) {
      for (int k = 0; k < 2; ++k) repair(image, corners[k], tiles[k], bounds, plane);
    }
    each_run([&](i64 row, i64 column, i64 count, i64 place) HWY_ATTR {
      for (int k = 0; k < 2; ++k)
        store(plan_.out.as() + at.of[1], corners[k], row, column, count, tiles[k] + place);
    });
  }

  void repair(const std::byte* image, Corner corner, T* tile,
              const typename Formulas::ErrorBounds& bounds, PlaneState& plane) const {
    constexpr i64 kRows = tuning::kRepairRows, kColumns = tuning::kRepairColumns;
    static_assert(Points<T>::kStretch % kColumns == 0, "a block's rows must be unbroken");
    const i64 rows = std::clamp<i64>(shape_.out.rows - corner.y, 0, fft_.rows);
    const i64 columns = std::min(fft_.columns, shape_.out.columns - corner.x);
    const i64 across = ceil_div(columns, kColumns);
    each(ceil_div(rows, kRows) * across, [&](i64 number) HWY_ATTR {
      if (plane.budget < 0) return;
      const i64 y = number / across * kRows;
      const i64 x = number % across * kColumns;
      const Box block = {corner.y + y, corner.x + x, std::min(kRows, rows - y),
                         std::min(kColumns, columns - x)};
      BlockRepair<T>({block, job_, image, plane.thresholds.outlier}, bounds, plane.budget)
          .run([&](i64 row) { return tile + Points<T>::place_of((y + row) * pitch_ + x); });
    });
  }

  const FilterPlan& plan_;
  const FilterShape& shape_;
  const FftTiling& fft_;
  Context& context_;
  const T* header_;
  i64 points_;
  i64 pitch_;
  i64 pairs_;
  bool is_split_;
  T* spectrum_;
  std::byte* buffer_;
  RepairJob<T> job_;
  Transform<T> transform_;
};

void run_transform(const FilterPlan& plan, std::span<const std::uint8_t> only, Backend& backend,
                   Context& context, std::vector<std::uint8_t>& abandoned) {
  visit_real(plan.real,
             [&]<class T>(T) { abandoned = OverlapSave<T>(plan, backend, context).run(only); });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(run_transform);

std::vector<std::uint8_t> transform(const FilterPlan& plan, std::span<const std::uint8_t> only,
                                    Backend& backend, Context& context) {
  const Context::Scope scope(context);
  std::vector<std::uint8_t> abandoned;
  HWY_DYNAMIC_DISPATCH(run_transform)(plan, only, backend, context, abandoned);
  return abandoned;
}

}  // namespace hl::cpu
#endif
