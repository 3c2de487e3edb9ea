// Filters by overlap-save (see FftTiling). A task loads one pair of tiles into its thread's buffer,
// and transforms, checks, repairs (formulas/filter/fft_error.h) and stores it from there. If the
// pairs are very large, or there is only one, they run in sequence and threads split each of them.
// For a bank, a task keeps its pair's transform, and finishes it once for each filter.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/filter/fft.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include <deque>

#include "backends/cpu/filter/fft-inl.hpp"
#include "backends/cpu/filter/fft_check-inl.hpp"
#include "backends/cpu/filter/fft_gradient-inl.hpp"
#include "backends/cpu/filter/fft_repair-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class T>
class OverlapSave {
  using V = Vec<T>;
  using Spectrum = typename Transform<T>::Spectrum;
  using Step = typename Transform<T>::Step;
  using Formulas = FilterFormulas<T>;

 public:
  // See transform(), in padded_rows.hpp.
  OverlapSave(const FilterPlan& plan, std::span<const std::uint8_t> only, Backend& backend,
              Context& context)
      : plan_(plan),
        shape_(plan.shape),
        fft_(plan.fft),
        only_(only),
        context_(context),
        bank_(only.empty() ? plan.bank : 1),
        points_(i64{1} << fft_.log_points),
        pitch_(i64{1} << fft_.log_pitch),
        pairs_(shape_.loop.count / bank_ * fft_.pairs),
        is_split_(pairs_ == 1 || fft_.log_points > tuning::kLogOwnPoints),
        spectra_(context.scratch(backend, plan.filters * 2 * points_ * sizeof(T)).as<T>()),
        buffer_(is_split_ ? context.scratch(backend, buffer_bytes()).as() : nullptr),
        transform_(static_cast<int>(fft_.log_points)) {
    for (i64 filter = 0; filter < plan.filters; ++filter) jobs_.emplace_back(plan, filter, context);
  }

  [[nodiscard]] std::vector<std::uint8_t> run() const {
    std::vector<PlaneState> planes(shape_.loop.count);
    parallel_for(context_, std::ssize(planes), static_cast<double>(planes.size()) * kWorkASample,
                 [&](i64 plane) { start_plane(plane, planes[plane]); });
    if (std::ranges::any_of(planes, is_open)) {
      const double work = is_split_ ? 0 : static_cast<double>(points_) * kWorkAPoint;
      parallel_for(context_, plan_.filters, static_cast<double>(plan_.filters) * work,
                   [&](i64 filter) { make_spectrum(filter); });
      parallel_for(context_, pairs_, static_cast<double>(pairs_ * bank_) * work, [&](i64 pair) {
        const auto bank = std::span(planes).subspan(pair / fft_.pairs * bank_, bank_);
        if (std::ranges::any_of(bank, is_open)) filter_pair(pair % fft_.pairs, bank);
      });
    }
    std::vector<std::uint8_t> abandoned(planes.size());
    std::ranges::transform(planes, abandoned.begin(), std::not_fn(&is_open));
    return abandoned;
  }

 private:
  static constexpr double kWorkAPoint = 50;
  static constexpr double kWorkASample = 2e4;
  static constexpr i64 kSegment = tuning::kSharedPoints;

  struct PlaneState {
    typename Formulas::Thresholds thresholds;
    Budget budget;
    Offsets at;
  };

  static bool is_open(const PlaneState& plane) { return plane.budget >= 0; }

  // A tile's first output. If a pair has no second tile, its corner is below the plane's last row.
  struct Corner {
    i64 y, x;
  };

  // A bank's first filter sets the thresholds of all, which suit only finite weights.
  void start_plane(i64 plane, PlaneState& state) const {
    state.budget = -1;
    state.at = offsets_at(&shape_.loop, plane);
    if (!only_.empty() && only_[plane] == 0) return;
    const T* header = jobs_[state.at.of[2]].header;
    const PlaneSample<T> sample(plan_, header, plan_.image.as() + state.at.of[0]);
    const i64 first = offsets_at(&shape_.loop, plane - plane % bank_).of[2];
    state.thresholds = sample.thresholds(jobs_[first].header, !only_.empty());
    const double terms =
        plan_.fallback.terms * static_cast<double>(shape_.out.rows * shape_.out.columns);
    if (!only_.empty()) {
      state.budget = INT64_MAX;
    } else if (!sample.is_abandoned_early() && (bank_ == 1 || header[kIsNotFinite] == 0)) {
      state.budget = static_cast<i64>(std::min(terms, 0x1p62));
    }
  }

  // The points, and after them the transform that a bank keeps.
  [[nodiscard]] i64 buffer_bytes() const {
    return Points<T>::bytes_for(points_) + (bank_ > 1 ? 2 * points_ * i64{sizeof(T)} : 0);
  }

  [[nodiscard]] std::byte* buffer() const {
    return is_split_ ? buffer_ : thread_scratch(buffer_bytes());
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
    for (; is_split_ && levels[depth].points > 2 * kSegment; ++depth) {
      if (spectrum.goes_forward()) parallel_pass<true>(levels[depth], points);
    }
    each(points_ / levels[depth].points,
         [&](i64 block) { transform_.finish(depth, block, points, spectrum); });
    while (spectrum.goes_back() && depth-- > 0) parallel_pass<false>(levels[depth], points);
  }

  void make_spectrum(i64 filter) const {
    const Points<T> points(buffer(), points_);
    each_run([&](i64 row, i64 column, i64 count, i64 place) {
      std::fill_n(points.re + place, count, T{0});
      std::fill_n(points.im + place, count, T{0});
      if (row < shape_.filter_rows && column < shape_.filter_columns) {
        std::copy_n(jobs_[filter].weights.at(row, column),
                    std::min(count, shape_.filter_columns - column), points.re + place);
      }
    });
    correlate(points, {Step::make_filter, spectra_ + filter * 2 * points_});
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
    const PixelReader<T>& reader = jobs_.front().reader;
    const T* from = used == count ? reader.in_place(image, y, x, count) : nullptr;
    if (from == nullptr) {
      std::fill(to + used, to + count, T{0});
      if (used > 0) reader.read(image, y, x, used, to);
      from = to;
    }
    stats.load(tile, from, used, to);
  }

  void store(std::byte* out, Corner corner, i64 row, i64 column, i64 count, T* from,
             T scale) const {
    count = outputs_in(corner, row, column, count);
    if (count == 0) return;
    const Plane& plane = shape_.out;
    std::byte* to =
        out + (corner.y + row) * plane.row_step + (corner.x + column) * plane.column_step;
    prefetch_run<1>(to + tuning::kPrefetchRows * plane.row_step, plane.column_step, count);
    const V restore(scale);
    const auto finished = [&](i64 k) HWY_ATTR { return V::load(from + k) * restore; };
    if (plane.dtype == plan_.real && plane.column_step == sizeof(T) && count >= V::kLanes &&
        plan_.epilogue.is_plain()) {
      for (i64 k = 0; k < count - V::kLanes; k += V::kLanes)
        finished(k).store(reinterpret_cast<T*>(to) + k);
      finished(count - V::kLanes).store(reinterpret_cast<T*>(to) + count - V::kLanes);
    } else {
      for (i64 k = 0; k < count; k += V::kLanes) finished(k).store(from + k);
      write_sums(plan_, from, count, to, plane.column_step);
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

  void filter_pair(i64 pair, std::span<PlaneState> bank) const {
    const PlaneState& first = bank.front();
    const auto corner_of = [&](i64 tile) {
      return Corner{tile / fft_.across * fft_.rows, tile % fft_.across * fft_.columns};
    };
    const Corner corners[] = {corner_of(2 * pair), corner_of(2 * pair + 1)};
    std::byte* memory = buffer();
    const Points<T> points(memory, points_);
    T* const tiles[] = {points.re, points.im};

    Stats<T> stats;
    reduce_segments(stats, [&](i64 segment) HWY_ATTR {
      PixelStats<T> pixels(first.thresholds, jobs_[first.at.of[2]].header, shape_.filter_columns,
                           bank_ > 1);
      each_run_of(segment, [&](i64 row, i64 column, i64 count, i64 place) HWY_ATTR {
        for (int k = 0; k < 2; ++k) {
          load(plan_.image.as() + first.at.of[0], corners[k], row, column, count, tiles[k] + place,
               k, pixels);
        }
      });
      return pixels.total();
    });
    T* kept = reinterpret_cast<T*>(memory + Points<T>::bytes_for(points_));
    if (bank_ > 1) correlate(points, {Step::keep_pixels, spectra_, kept});
    for (PlaneState& plane : bank) {
      if (!is_open(plane)) continue;
      // A pair of all zeros needs no transform.
      if (bank_ > 1 || stats.has_pixels()) {
        correlate(points, {bank_ > 1 ? Step::correlate_kept : Step::correlate,
                           spectra_ + plane.at.of[2] * 2 * points_, kept});
      }
      finish_pair(corners, tiles, stats, plane);
      if (bank_ > 1) context_.poll();
    }
  }

  // Checks, repairs and stores the sums.
  void finish_pair(const Corner* corners, T* const* tiles, Stats<T> stats,
                   PlaneState& plane) const {
    const T* header = jobs_[plane.at.of[2]].header;
    reduce_segments(stats, [&](i64 segment) HWY_ATTR {
      OutputStats<T> outputs;
      each_run_of(segment, [&](i64 row, i64 column, i64 count, i64 place) HWY_ATTR {
        for (int k = 0; k < 2; ++k)
          outputs.add(tiles[k] + place, count, outputs_in(corners[k], row, column, count));
      });
      return outputs.total();
    });
    if (header[kHasZeros] != 0) stats.fields[Formulas::kMayBeFlat] = 1;
    const auto bounds = Formulas::error_bounds(stats.fields, plane.thresholds.baseline, header,
                                               static_cast<T>(plan_.tolerance), fft_.log_points);
    if ((bounds.flags & Formulas::kNeedsCheck) != 0) {
      for (int k = 0; k < 2; ++k) repair(corners[k], tiles[k], bounds, plane);
    }
    each_run([&](i64 row, i64 column, i64 count, i64 place) HWY_ATTR {
      for (int k = 0; k < 2; ++k) {
        store(plan_.out.as() + plane.at.of[1], corners[k], row, column, count, tiles[k] + place,
              header[kRestore]);
      }
    });
  }

  void repair(Corner corner, T* tile, const typename Formulas::ErrorBounds& bounds,
              PlaneState& plane) const {
    const std::byte* image = plan_.image.as() + plane.at.of[0];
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
      BlockRepair<T>({block, jobs_[plane.at.of[2]], image, plane.thresholds.outlier}, bounds,
                     plane.budget)
          .run([&](i64 row) { return tile + Points<T>::place_of((y + row) * pitch_ + x); });
    });
  }

  const FilterPlan& plan_;
  const FilterShape& shape_;
  const FftTiling& fft_;
  std::span<const std::uint8_t> only_;
  Context& context_;
  i64 bank_;
  i64 points_;
  i64 pitch_;
  i64 pairs_;  // of the images
  bool is_split_;
  T* spectra_;
  std::byte* buffer_;
  std::deque<RepairJob<T>> jobs_;  // for each filter
  Transform<T> transform_;
};

void run_transform(const FilterPlan& plan, std::span<const std::uint8_t> only, Backend& backend,
                   Context& context, std::vector<std::uint8_t>& abandoned) {
  visit_real(plan.real,
             [&]<class T>(T) { abandoned = OverlapSave<T>(plan, only, backend, context).run(); });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(run_transform);
HWY_EXPORT(run_gradient_transform);

void CpuBackend::transform_weights_gradient(const WeightsGradientPlan& plan, Context& context) {
  HWY_DYNAMIC_DISPATCH(run_gradient_transform)(plan, context);
}

std::vector<std::uint8_t> transform(const FilterPlan& plan, std::span<const std::uint8_t> only,
                                    Backend& backend, Context& context) {
  const Context::Scope scope(context);
  std::vector<std::uint8_t> abandoned;
  HWY_DYNAMIC_DISPATCH(run_transform)(plan, only, backend, context, abandoned);
  return abandoned;
}

}  // namespace hl::cpu
#endif
