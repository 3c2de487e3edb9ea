// Steps 1 and 2 of formulas/filter/fft_error.h: a plane's sample, and a tile pair's statistics.
#include "backends/cpu/filter/flat-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class T>
class PlaneSample {
  using Formulas = FilterFormulas<T>;

 public:
  PlaneSample(const FilterPlan& plan, const T* header, const std::byte* image)
      : plan_(plan), header_(header), tolerance_(static_cast<T>(plan.tolerance)) {
    const Plane& plane = plan.shape.image;
    const int count = Formulas::samples_of(&plane);
    typename Formulas::Sample samples[Formulas::kMostSamples];
    T tops[2] = {0, 0};
    for (int k = 0; k < count; ++k) {
      const i64 column = Formulas::sample_column(&plane, k);
      const i64 length = std::min<i64>(Formulas::kSampleLength, plane.columns - column);
      T pixels[Formulas::kSampleLength];
      load_run(
          static_cast<hl_dtype>(plane.dtype),
          image + Formulas::sample_row(&plane, k) * plane.row_step + column * plane.column_step,
          plane.column_step, length, pixels);
      samples[k] = {};
      for (i64 j = 0; j < length; ++j)
        Formulas::add_to_sample(&samples[k], pixels[j], header_[kPixelScale]);
      tops[k % 2] = std::max(tops[k % 2], samples[k].size);
    }
    top_ = std::min(tops[0], tops[1]);
    for (int k = 0; k < count; ++k) {
      T own[Formulas::kSampleMeans];
      Formulas::means_of(&samples[k], count, top_, tolerance_, own);
      for (int field = 0; field < Formulas::kSampleMeans; ++field) means_[field] += own[field];
    }
  }

  [[nodiscard]] auto thresholds(const T* header, bool is_fallback) const {
    return Formulas::thresholds_of(means_, top_, header, tolerance_, plan_.fft.log_points,
                                   is_fallback);
  }

  [[nodiscard]] bool is_abandoned_early() const {
    return Formulas::is_abandoned_early(means_, top_, header_, tolerance_, plan_.fallback.cost);
  }

 private:
  const FilterPlan& plan_;
  const T* header_;
  T tolerance_;
  T top_;
  T means_[Formulas::kSampleMeans] = {};
};

template <class T>
struct Stats {
  using Formulas = FilterFormulas<T>;

  Stats() {
    for (int field = 0; field < Formulas::kTallied; ++field)
      fields[field] = Formulas::empty_stat(field);
  }

  void merge(const Stats& other) {
    for (int field = 0; field < Formulas::kTallied; ++field)
      fields[field] = Formulas::merged_stat(field, fields[field], other.fields[field]);
  }

  [[nodiscard]] bool has_pixels() const {
    return fields[Formulas::kHighest] > 0 || fields[Formulas::kLowest] > 0;
  }

  T fields[Formulas::kTallied];
};

template <class T>
class PixelStats {
  using V = Vec<T>;
  using Formulas = FilterFormulas<T>;

 public:
  // The filters of a bank share the statistics, and any of them may need any.
  HWY_INLINE PixelStats(typename Formulas::Thresholds thresholds, const T* header,
                        i64 filter_columns, bool is_shared)
      : thresholds_(thresholds),
        pixel_scale_(is_shared || header[kSumUnit] > 0 ? header[kPixelScale] : 0),
        seeks_runs_((is_shared || (header[int{kFlatRule} + kZone] > 0 && header[kHasZeros] == 0)) &&
                    filter_columns >= 2 * kRun) {}

  // Copies pixels and records their statistics, replacing outliers with zeros. Both arrays are
  // padded to whole vectors, and any lanes past the last pixel are zero.
  HWY_INLINE void load(int tile, const T* from, i64 count, T* to) {
    const typename V::Tag tag;
    const V outlier(thresholds_.outlier), baseline(thresholds_.baseline);
    V high = high_, low = low_, smallest = smallest_, deficit(0);
    Mask<T> all_kept = V(0) == V(0);
    const auto add = [&](i64 k, Mask<T> is_pixel) HWY_ATTR __attribute__((always_inline)) {
      const V pixels = V::load(from + k);
      const Mask<T> is_kept = magnitude(pixels) <= outlier;
      const Mask<T> counts = hn::And(is_kept, is_pixel);
      const V kept = hn::IfThenElseZero(is_kept, pixels.raw);
      kept.store(to + k);
      all_kept = hn::And(all_kept, is_kept);
      high = choose(counts, V(hn::Max(high.raw, pixels.raw)), high);
      low = choose(counts, V(hn::Min(low.raw, pixels.raw)), low);
      if (sizeof(T) == 8)
        smallest = choose(kept == V(0), smallest, V(hn::Min(smallest.raw, magnitude(kept).raw)));
      deficit = deficit + V(hn::IfThenElseZero(
                              is_pixel, hn::Max((baseline - magnitude(kept)).raw, V(0).raw)));
    };
    i64 k = 0;
    for (; k + V::kLanes <= count; k += V::kLanes) add(k, V(0) == V(0));
    if (k < count) add(k, hn::FirstN(tag, count - k));
    high_ = high;
    low_ = low;
    smallest_ = smallest;
    deficits_[tile] = deficits_[tile] + deficit;
    has_outliers_ |= !hn::AllTrue(tag, all_kept);
    if (pixel_scale_ > 0) count_fractions(to, count);
    if (seeks_runs_) seeks_runs_ = !has_flat_run(to, count);
  }

  [[nodiscard]] HWY_INLINE Stats<T> total() const {
    Stats<T> stats;
    stats.fields[Formulas::kHighest] = greatest_lane(high_);
    stats.fields[Formulas::kLowest] = -least_lane(low_);
    stats.fields[Formulas::kHasOutliers] = has_outliers_ ? 1 : 0;
    stats.fields[Formulas::kMayBeFlat] = seeks_runs_ ? 0 : 1;
    stats.fields[Formulas::kSmallest] = -least_lane(smallest_);
    stats.fields[Formulas::kDeficit] = sum_of_lanes(deficits_[0]);
    stats.fields[Formulas::kSecondDeficit] = sum_of_lanes(deficits_[1]);
    stats.fields[Formulas::kWholes] = static_cast<T>(wholes_);
    stats.fields[Formulas::kFractions] = static_cast<T>(fractions_);
    return stats;
  }

 private:
  // Each row of a flat footprint contains an aligned run of this many equal pixels.
  static constexpr i64 kRun = 4;

  static bool has_flat_run(const T* pixels, i64 count) {
    i64 found = 0;
    for (i64 k = 0; k + kRun <= count; k += kRun) {
      found += (pixels[k] == pixels[k + 1]) & (pixels[k + 2] == pixels[k + 3]) &
               (pixels[k] == pixels[k + 2]);
    }
    return found > 0;
  }

  void count_fractions(const T* pixels, i64 count) {
    i64 found = 0;
    for (i64 k = 0; k < count; k += V::kLanes) {
      const V scaled = V::load(pixels + k) * V(pixel_scale_);
      found += hn::CountTrue(typename V::Tag(), hn::Not(V(hn::Round(scaled.raw)) == scaled));
    }
    fractions_ += found;
    wholes_ += count - found;
  }

  V high_ = V(-INFINITY), low_ = V(INFINITY), smallest_ = V(INFINITY), deficits_[2] = {V(0), V(0)};
  typename Formulas::Thresholds thresholds_;
  T pixel_scale_;    // 0 if it does not matter whether pixels are integers
  bool seeks_runs_;  // false once a footprint may be flat
  bool has_outliers_ = false;
  i64 wholes_ = 0, fractions_ = 0;
};

template <class T>
class OutputStats {
  using V = Vec<T>;
  using Formulas = FilterFormulas<T>;

 public:
  HWY_INLINE OutputStats() : peak_(0), least_(INFINITY) {}

  // `count` is a multiple of the vector length. Only the first `outputs` sums are kept as outputs.
  HWY_INLINE void add(const T* sums, i64 count, i64 outputs) {
    V peak = peak_, least = least_;
    i64 k = 0;
    for (; k + V::kLanes <= outputs; k += V::kLanes) {
      const V size = magnitude(V::load(sums + k));
      peak = hn::Max(peak.raw, size.raw);
      least = hn::Min(least.raw, size.raw);
    }
    if (k < outputs) {
      const V size = magnitude(V::load(sums + k));
      least =
          hn::Min(least.raw, choose(hn::FirstN(typename V::Tag(), outputs - k), size, least).raw);
    }
    for (; k < count; k += V::kLanes) peak = hn::Max(peak.raw, magnitude(V::load(sums + k)).raw);
    peak_ = peak;
    least_ = least;
  }

  [[nodiscard]] HWY_INLINE Stats<T> total() const {
    Stats<T> stats;
    stats.fields[Formulas::kPeakOutput] = greatest_lane(peak_);
    stats.fields[Formulas::kLeastOutput] = -least_lane(least_);
    return stats;
  }

 private:
  V peak_, least_;
};

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
