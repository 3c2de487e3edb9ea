// Step 3 of formulas/filter/fft_error.h, for one block of a tile's outputs at a time. It corrects
// the sums, finds the ambiguous ones, and adds or substitutes what fft_direct_sums-inl.hpp gives.
#include <utility>

#include "backends/cpu/filter/fft_direct_sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class T>
class BlockRepair {
  using V = Vec<T>;
  using Formulas = FilterFormulas<T>;
  using ErrorBounds = typename Formulas::ErrorBounds;

 public:
  BlockRepair(const RepairBlock<T>& block, const ErrorBounds& bounds, Budget& budget)
      : block_(block), job_(block.job), shape_(job_.shape), bounds_(bounds), budget_(budget) {}

  // Repairs the sums in place, unless the budget runs out. sums(y) points to row y of the block's
  // sums, which is padded to whole vectors.
  template <class Sums>
  void run(const Sums& sums) {
    for (i64 y = 0; y < block_.rows; ++y) examine_row(y, sums(y));
    const bool has_outliers = (bounds_.flags & Formulas::kHoldsOutliers) != 0;
    if (!has_outliers && !has_any(is_ambiguous_)) return;

    DirectSums<T> direct(block_, budget_);
    if (has_outliers && !direct.template add_terms<true>(is_live_)) return;
    for (i64 y = 0; y < block_.rows; ++y) is_ambiguous_[y] &= is_live_[y];
    if (!direct.template add_terms<false>(is_ambiguous_)) return;
    for (i64 y = 0; y < block_.rows; ++y) finish_row(direct, y, sums(y));
  }

 private:
  static constexpr i64 kColumns = tuning::kRepairColumns;
  static constexpr i64 kGroup = kGroupColumns<T>;
  static constexpr i64 kSearchedTaps = 256;  // taps that keep_flat reads at a time
  static constexpr i64 kTriedTaps = 32;      // taps that try_terms adds between tests

  [[nodiscard]] bool has_any(const Groups& groups) const {
    return std::any_of(groups.begin(), groups.begin() + block_.rows, std::identity());
  }

  const T* anchors_of(i64 y, i64 count, T* buffer) const {
    const i64 anchor = job_.rule.anchor, columns = shape_.filter_columns;
    return block_.pixels_under(y, anchor / columns, anchor % columns, count, buffer);
  }

  [[nodiscard]] HWY_INLINE V kept(V pixels) const {
    return choose(magnitude(pixels) <= V(block_.outlier), pixels, V(0));
  }

  // ---- Correct the sums, and find those that are ambiguous ----

  void examine_row(i64 y, T* sums) {
    const i64 count = round_up(block_.columns, V::kLanes);
    const bool has_outliers = (bounds_.flags & Formulas::kHoldsOutliers) != 0;
    T buffer[kColumns], needed[kColumns];
    const T* anchors = sums;  // a placeholder, if the anchors are not needed
    if ((bounds_.flags & Formulas::kMayNeedRule) != 0 || has_outliers)
      anchors = anchors_of(y, count, buffer);
    T values[kColumns];
    bounds_.unit > 0 ? correct<true>(sums, anchors, count, values, needed)
                     : correct<false>(sums, anchors, count, values, needed);
    std::fill(needed + block_.columns, needed + count, T{0});

    is_live_[y] = is_ambiguous_[y] = 0;
    const bool is_anchored = has_outliers && job_.header[kLargest] > 0;
    const typename V::Tag tag;
    for (i64 x = 0; x < count; x += V::kLanes) {
      // An output whose anchor is NaN needs no more work.
      const V anchor = is_anchored ? V::load(anchors + x) : V(0);
      const Mask<T> is_live = anchor == anchor;
      const V need = choose(is_live, V::load(needed + x), V(0));
      need.store(needed + x);
      choose(is_live, V::load(values + x), anchor).store(sums + x);
      is_live_[y] |= std::uint64_t{!hn::AllFalse(tag, is_live)} << x / kGroup;
      is_ambiguous_[y] |= std::uint64_t{!hn::AllFalse(tag, need > V(0))} << x / kGroup;
    }
    if (is_ambiguous_[y] != 0 && (bounds_.flags & Formulas::kSkipsTerms) == 0)
      try_terms(y, needed, count);
  }

  template <bool kRounds>
  void correct(const T* HWY_RESTRICT sums, const T* HWY_RESTRICT anchors, i64 count,
               T* HWY_RESTRICT values, T* HWY_RESTRICT needed) const {
    const ErrorBounds bounds = bounds_;
    const auto rule = job_.rule;
    const T outlier = block_.outlier;
    const T tolerance = job_.tolerance;
    for (i64 x = 0; x < count; ++x) {
      const T pixel = std::abs(anchors[x]) <= outlier ? anchors[x] : 0;
      const T corrected = Formulas::corrected(sums[x], pixel, &bounds, &rule);
      T value = (bounds.flags & Formulas::kMayNeedRule) != 0 ? corrected : sums[x];
      if (kRounds) value = Formulas::rounded(sums[x], value, &bounds);
      values[x] = Formulas::is_zero(sums[x], &bounds) ? 0 : value;
      needed[x] = Formulas::still_needed(sums[x], value, &bounds, tolerance);
    }
  }

  // Clears each ambiguous group in which a few terms prove every output's sum|w x| large enough.
  void try_terms(i64 y, const T* needed, i64 count) {
    const typename V::Tag tag;
    const i64 columns = shape_.filter_columns;
    const i64 taps = shape_.filter_rows * columns;
    T found[kColumns], buffer[kColumns + kTriedTaps];
    std::fill_n(found, count, T{0});
    std::uint64_t open = std::exchange(is_ambiguous_[y], 0);
    for (i64 tried = 0; open != 0;) {
      const i64 tap = (job_.rule.anchor + tried) % taps;
      const i64 some = std::min({kTriedTaps, columns - tap % columns, taps - tried});
      const T* weights = job_.weights.at(tap / columns, tap % columns);
      const T* pixels =
          block_.pixels_under(y, tap / columns, tap % columns, count + some - 1, buffer);
      tried += some;
      const V pace(Formulas::pace_after(tried, taps));
      for (std::uint64_t rest = std::exchange(open, 0); rest != 0; rest &= rest - 1) {
        const int group = std::countr_zero(rest);
        bool is_short = false, is_behind = false;
        for (i64 x = group * kGroup; x < std::min((group + 1) * kGroup, count); x += V::kLanes) {
          const V need = V::load(needed + x);
          V sum = V::load(found + x);
          for (i64 j = 0; j < some && !hn::AllFalse(tag, sum < need); ++j)
            sum = sum + magnitude(V(weights[j]) * kept(V::load(pixels + x + j)));
          sum.store(found + x);
          is_short |= !hn::AllFalse(tag, sum < need);
          is_behind |= !hn::AllFalse(tag, sum < need * pace);
        }
        (is_behind ? is_ambiguous_[y] : open) |= std::uint64_t{is_short} << group;
      }
    }
  }

  // ---- Put the sums together ----

  void finish_row(const DirectSums<T>& direct, i64 y, T* sums) {
    const i64 count = round_up(block_.columns, V::kLanes);
    T buffer[kColumns];
    const T* anchors = nullptr;
    for (std::uint64_t rest = direct.started(y) | is_ambiguous_[y]; rest != 0; rest &= rest - 1) {
      const int group = std::countr_zero(rest);
      const bool is_started = (direct.started(y) >> group & 1) != 0;
      const bool is_replaced = (is_ambiguous_[y] >> group & 1) != 0;
      const i64 end = std::min((group + 1) * kGroup, count);
      for (i64 x = group * kGroup; x < end; x += V::kLanes) {
        const V total = is_started ? direct.total(y, x) : V(0);
        (is_replaced ? total : total + V::load(sums + x)).store(sums + x);
      }
      // If the FFT saw only zeros, the sum is just the outliers' terms, and so is a direct sum too.
      if (!is_started || !(is_replaced || bounds_.error == 0) || job_.rule.zone == 0) continue;
      if (anchors == nullptr) anchors = anchors_of(y, count, buffer);
      keep_flat(y, group * kGroup, std::min(end, block_.columns), anchors, sums);
    }
  }

  // Applies formulas/filter/flat.h to a group. Its searches share each row of pixels that is read.
  void keep_flat(i64 y, i64 first, i64 end, const T* anchors, T* sums) {
    typename Formulas::Range ranges[kColumns];
    i64 open[kGroup];
    i64 opened = 0;
    for (i64 x = first; x < end; ++x) {
      bool needs_search = false;
      sums[x] = Formulas::snapped(sums[x], anchors[x], &job_.rule, &needs_search);
      ranges[x] = {anchors[x], anchors[x]};
      if (needs_search) open[opened++] = x;
    }
    const auto bounded = [&](i64 x) {
      return Formulas::bounded(sums[x], ranges[x], job_.rule.level);
    };
    T buffer[kGroup + kSearchedTaps];
    for (i64 i = 0; i < shape_.filter_rows && opened > 0; ++i) {
      for (i64 j = 0; j < shape_.filter_columns && opened > 0; j += kSearchedTaps) {
        const i64 taps = std::min(kSearchedTaps, shape_.filter_columns - j);
        const T* pixels = block_.pixels_under(y, i, first + j, end - first + taps - 1, buffer);
        const T* weights = job_.weights.at(i, j);
        budget_ -= opened * taps * V::kLanes;
        opened = std::remove_if(open, open + opened,
                                [&](i64 x) {
                                  for (i64 k = 0; k < taps; ++k) {
                                    if (weights[k] != 0)
                                      ranges[x] =
                                          Formulas::widened(ranges[x], pixels[x - first + k]);
                                  }
                                  return bounded(x) == sums[x];
                                }) -
                 open;
      }
    }
    for (i64 k = 0; k < opened; ++k) sums[open[k]] = bounded(open[k]);
  }

  RepairBlock<T> block_;
  const RepairJob<T>& job_;
  const FilterShape& shape_;
  const ErrorBounds& bounds_;
  Budget& budget_;
  Groups is_live_;       // some output of the group may not be NaN
  Groups is_ambiguous_;  // the group must be summed directly
};

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
