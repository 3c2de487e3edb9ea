// Step 3 of formulas/filter/fft_error.h, for one block of a tile's outputs at a time. The direct
// sums visit only the pixels that are outliers, or not zero, so they cost little on a sparse image.
#if defined(HL_REPAIR_INL_) == defined(HWY_TARGET_TOGGLE)
#ifdef HL_REPAIR_INL_
#undef HL_REPAIR_INL_
#else
#define HL_REPAIR_INL_
#endif

#include <atomic>
#include <bit>
#include <functional>
#include <mutex>
#include <utility>

#include "backends/cpu/filter/flat-inl.hpp"
#include "backends/cpu/filter/padded_rows.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// A group is the outputs of one row that are summed together, in registers.
constexpr int kGroupVectors = 4;
template <class T>
constexpr i64 kGroupColumns = Vec<T>::kLanes* kGroupVectors;

// What all of a call's repairs share.
template <class T>
class RepairJob {
 public:
  using Formulas = FilterFormulas<T>;

  RepairJob(const FilterPlan& plan, Context& call_context)
      : shape(plan.shape),
        header(plan.weights.as<T>()),
        weights{header + kFirstTap, weights_pitch(shape.filter_columns)},
        rule(Formulas::read_rule(header + kFlatRule)),
        tolerance(static_cast<T>(plan.tolerance)),
        reader(shape, plan.cval, 1),
        context(call_context) {}

  // The filter with each row reversed, and with a group's width of zeros on both sides of each row.
  [[nodiscard]] Grid<const T> reversed() const {
    const i64 pitch = shape.filter_columns + kGroupColumns<T>;
    std::call_once(is_reversed_, [&] {
      reversed_.resize(shape.filter_rows * pitch + kGroupColumns<T>);
      for (i64 i = 0; i < shape.filter_rows; ++i) {
        std::reverse_copy(weights.at(i), weights.at(i, shape.filter_columns),
                          &reversed_[i * pitch + kGroupColumns<T>]);
      }
    });
    return {&reversed_[kGroupColumns<T>], pitch};
  }

  const FilterShape& shape;
  const T* header;
  Grid<const T> weights;
  typename Formulas::FlatRule rule;
  T tolerance;
  PixelReader<T> reader;
  Context& context;

 private:
  mutable std::once_flag is_reversed_;
  mutable std::vector<T> reversed_;
};

// How many more terms a plane's repairs may sum. Whether it runs out does not depend on timing.
using Budget = std::atomic<i64>;

template <class T>
class BlockRepair {
  using V = Vec<T>;
  using Formulas = FilterFormulas<T>;
  using ErrorBounds = typename Formulas::ErrorBounds;

 public:
  static constexpr i64 kRows = tuning::kRepairRows;
  static constexpr i64 kColumns = tuning::kRepairColumns;

  BlockRepair(const RepairJob<T>& job, const ErrorBounds& bounds, T outlier, const std::byte* image,
              Box block, Budget& budget)
      : job_(job),
        shape_(job.shape),
        bounds_(bounds),
        outlier_(outlier),
        image_(image),
        block_(block),
        groups_(ceil_div(block.columns, kGroup)),
        budget_(budget) {}

  // sums(y) gives a row of the block's sums, with room for whole vectors, and they are repaired
  // there. Returns false if the budget runs out.
  template <class Sums>
  bool run(const Sums& sums) {
    for (i64 y = 0; y < block_.rows; ++y) examine_row(y, sums(y));
    const bool has_outliers = (bounds_.flags & Formulas::kHoldsOutliers) != 0;
    if (!has_outliers && !has_any(is_ambiguous_)) return true;

    scratch_ = &own_scratch();
    std::ranges::fill(is_started_, 0);
    if (has_outliers && !add_terms<true>(is_live_)) return false;
    for (i64 y = 0; y < block_.rows; ++y) is_ambiguous_[y] &= is_live_[y];
    if (!add_terms<false>(is_ambiguous_)) return false;
    for (i64 y = 0; y < block_.rows; ++y) finish_row(y, sums(y));
    return true;
  }

 private:
  static constexpr i64 kGroup = kGroupColumns<T>;
  // The block's pixels are staged in pieces of this many rows, for this many columns of the filter.
  static constexpr i64 kPieceRows = 16;
  static constexpr i64 kPieceTaps = 256;
  static constexpr i64 kPiecePitch = kColumns + kPieceTaps + 64;
  static constexpr i64 kTriedTaps = 32;  // taps that try_terms adds between tests

  // For each row of the block, a bit for each group.
  using Groups = std::array<std::uint64_t, kRows>;
  static_assert(kColumns / kGroup <= 64);

  struct Scratch {
    T total[kRows][kColumns];
    T lost[kRows][kColumns];
    T pixels[kPieceRows][kPiecePitch];  // zero where they are not to be summed
    std::uint64_t is_summed[kPieceRows][kPiecePitch / 64 + 1];
  };

  // This is a second scratch area, because the thread's first one holds the transform.
  static Scratch& own_scratch() {
    return *reinterpret_cast<Scratch*>(thread_scratch(sizeof(Scratch), 1));
  }

  [[nodiscard]] bool has_any(const Groups& groups) const {
    return std::any_of(groups.begin(), groups.begin() + block_.rows, std::identity());
  }

  // The pixels that row y of the block reads for tap (i, j), followed by those to their right.
  const T* pixels_under(i64 y, i64 i, i64 j, i64 count, T* buffer) const {
    const i64 row = block_.row + y + i - shape_.top;
    const i64 column = block_.column + j - shape_.left;
    if (const T* pixels = job_.reader.in_place(image_, row, column, count)) return pixels;
    job_.reader.read(image_, row, column, count, buffer);
    return buffer;
  }

  [[nodiscard]] HWY_INLINE V kept(V pixels) const {
    return choose(magnitude(pixels) <= V(outlier_), pixels, V(0));
  }

  // ---- Correct the sums, and find those that stay in doubt ----

  void examine_row(i64 y, T* sums) {
    const i64 count = round_up(block_.columns, V::kLanes);
    const bool has_outliers = (bounds_.flags & Formulas::kHoldsOutliers) != 0;
    T buffer[kColumns], needed[kColumns];
    const T* anchors = sums;  // a placeholder, if the anchors are not needed
    if ((bounds_.flags & Formulas::kMayNeedRule) != 0 || has_outliers) {
      const i64 anchor = job_.rule.anchor;
      anchors = pixels_under(y, anchor / shape_.filter_columns, anchor % shape_.filter_columns,
                             count, buffer);
    }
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
    const T outlier = outlier_;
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
      const T* pixels = pixels_under(y, tap / columns, tap % columns, count + some - 1, buffer);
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

  // ---- Sum directly ----

  // Adds the terms of the outliers, or else of the other pixels, to the wanted groups. Returns
  // false if the budget runs out.
  template <bool kOfOutliers>
  bool add_terms(const Groups& wanted) {
    for (i64 row = 0; row < block_.rows + shape_.filter_rows - 1; row += kPieceRows) {
      const i64 first = std::max<i64>(row - shape_.filter_rows + 1, 0);
      const i64 end = std::min(row + kPieceRows, block_.rows);
      for (i64 tap = 0; tap < shape_.filter_columns; tap += kPieceTaps) {
        if (std::none_of(&wanted[first], &wanted[end - 1] + 1, std::identity())) break;
        const Box piece = {row, tap,
                           std::min(kPieceRows, block_.rows + shape_.filter_rows - 1 - row),
                           std::min(kPieceTaps, shape_.filter_columns - tap)};
        i64 terms = piece.rows * (block_.columns + piece.columns) * tuning::kScanCost;
        const bool has_pixels = stage<kOfOutliers>(piece);
        for (i64 group = 0; has_pixels && group < groups_; ++group)
          terms += add_piece<kOfOutliers>(piece, group, wanted, first, end);
        if ((budget_ -= terms) < 0) return false;
        job_.context.poll();
      }
    }
    return true;
  }

  // Stages a piece and marks the pixels to be summed. Returns whether there are any.
  template <bool kOfOutliers>
  bool stage(const Box& piece) {
    const typename V::Tag tag;
    const i64 used = block_.columns + piece.columns - 1;
    const i64 count = round_up(used, V::kLanes);
    std::uint64_t any = 0;
    for (i64 r = 0; r < piece.rows; ++r) {
      T* row = scratch_->pixels[r];
      std::uint64_t* bits = scratch_->is_summed[r];
      const T* from = pixels_under(0, piece.row + r, piece.column, count, row);
      std::ranges::fill(scratch_->is_summed[r], 0);
      for (i64 x = 0; x < count; x += V::kLanes) {
        const V pixels = V::load(from + x);
        const Mask<T> is_kept = magnitude(pixels) <= V(outlier_);
        const Mask<T> is_summed =
            kOfOutliers ? hn::Not(is_kept) : hn::AndNot(pixels == V(0), is_kept);
        choose(is_summed, pixels, V(0)).store(row + x);
        std::uint8_t bytes[8] = {};
        hn::StoreMaskBits(tag, is_summed, bytes);
        const std::uint64_t found = bytes[0] | std::uint64_t{bytes[1]} << 8;
        bits[x / 64] |= found << x % 64;
        any |= found;
      }
    }
    return any != 0;
  }

  // Lists the set bits from `first` to `end`. Returns their number, or most + 1 if there are more.
  static i64 list_bits(const std::uint64_t* bits, i64 first, i64 end, i64 most,
                       std::int16_t* places) {
    i64 count = 0;
    for (i64 word = first / 64; word * 64 < end; ++word) {
      std::uint64_t rest = bits[word];
      if (word == first / 64) rest &= ~std::uint64_t{0} << first % 64;
      if (word == end / 64) rest &= (std::uint64_t{1} << end % 64) - 1;
      if (count + std::popcount(rest) > most) return most + 1;
      for (; rest != 0; rest &= rest - 1)
        places[count++] = static_cast<std::int16_t>(word * 64 + std::countr_zero(rest));
    }
    return count;
  }

  // Adds a staged piece to one group in each wanted row, and returns the cost in terms. A row with
  // few pixels to add is summed pixel by pixel, and any other row tap by tap.
  template <bool kOfOutliers>
  i64 add_piece(const Box& piece, i64 group, const Groups& wanted, i64 first, i64 end) {
    const i64 x = group * kGroup;
    const i64 most = piece.columns == shape_.filter_columns ? piece.columns / 2 : 0;
    std::int16_t places[kPieceRows][kPieceTaps / 2];
    i64 counts[kPieceRows];
    unsigned rows_with_pixels = 0;
    for (i64 r = 0; r < piece.rows; ++r) {
      counts[r] =
          list_bits(scratch_->is_summed[r], x, x + kGroup + piece.columns - 1, most, places[r]);
      rows_with_pixels |= unsigned{counts[r] > 0} << r;
    }
    if (rows_with_pixels == 0) return 0;
    const Grid<const T> reversed = most > 0 ? job_.reversed() : job_.weights;

    i64 terms = 0;
    for (i64 y = first; y < end; ++y) {
      if ((wanted[y] >> group & 1) == 0) continue;
      Partial sum = {{V(0), V(0), V(0), V(0)}, 0};
      for (unsigned rest = rows_with_pixels; rest != 0; rest &= rest - 1) {
        const int r = std::countr_zero(rest);
        const i64 i = piece.row + r - y;
        if (i < 0 || i >= shape_.filter_rows) continue;
        const T* pixels = scratch_->pixels[r];
        const bool is_listed = counts[r] <= most;
        const i64 count = is_listed ? counts[r] : piece.columns;
        for (i64 done = 0; done < count; done += kPlainTerms / 2) {
          const i64 some = std::min<i64>(count - done, kPlainTerms / 2);
          if (is_listed) {
            add_pixels<kOfOutliers>(sum, pixels, places[r] + done, some,
                                    reversed.at(i, piece.columns - 1 + x));
          } else {
            add_taps(sum, pixels + x + done, job_.weights.at(i, piece.column + done), some);
          }
          if ((sum.terms += some) >= kPlainTerms / 2) merge_partial<kOfOutliers>(sum, y, group);
        }
        terms += count * kGroup;
      }
      if (sum.terms > 0) merge_partial<kOfOutliers>(sum, y, group);
    }
    return terms * tuning::kRepairCost;
  }

  struct Partial {
    V lanes[kGroupVectors];
    i64 terms;
  };

  // A pixel at place p reads from `weights - p`. A zero weight must not multiply a NaN.
  template <bool kOfOutliers>
  static HWY_INLINE void add_pixels(Partial& sum, const T* pixels, const std::int16_t* places,
                                    i64 count, const T* weights) {
    for (i64 k = 0; k < count; ++k) {
      const V pixel(pixels[places[k]]);
      HL_UNROLLED
      for (int v = 0; v < kGroupVectors; ++v) {
        const V weight = V::load(weights - places[k] + v * V::kLanes);
        const V more = multiply_add(weight, pixel, sum.lanes[v]);
        sum.lanes[v] = kOfOutliers ? choose(weight == V(0), sum.lanes[v], more) : more;
      }
    }
  }

  static HWY_INLINE void add_taps(Partial& sum, const T* pixels, const T* weights, i64 count) {
    for (i64 j = 0; j < count; ++j) {
      if (weights[j] == 0) continue;
      HL_UNROLLED
      for (int v = 0; v < kGroupVectors; ++v) {
        sum.lanes[v] =
            multiply_add(V(weights[j]), V::load(pixels + j + v * V::kLanes), sum.lanes[v]);
      }
    }
  }

  // Adds a partial sum to the group's total. A group that has become all NaN needs no more work.
  template <bool kOfOutliers>
  HWY_INLINE void merge_partial(Partial& sum, i64 y, i64 group) {
    const bool is_started = (is_started_[y] >> group & 1) != 0;
    is_started_[y] |= std::uint64_t{1} << group;
    Mask<T> is_number = V(0) < V(0);
    HL_UNROLLED
    for (int v = 0; v < kGroupVectors; ++v) {
      const i64 x = group * kGroup + v * V::kLanes;
      V total = is_started ? V::load(&scratch_->total[y][x]) : V(0);
      V partial = is_started ? sum.lanes[v] + V::load(&scratch_->lost[y][x]) : sum.lanes[v];
      add_compensated(&total, &partial);
      total.store(&scratch_->total[y][x]);
      partial.store(&scratch_->lost[y][x]);
      sum.lanes[v] = V(0);
      if (x < block_.columns) is_number = hn::Or(is_number, total == total);
    }
    sum.terms = 0;
    if (kOfOutliers && hn::AllFalse(typename V::Tag(), is_number))
      is_live_[y] &= ~(std::uint64_t{1} << group);
  }

  // ---- Put the sums together ----

  void finish_row(i64 y, T* sums) {
    const i64 count = round_up(block_.columns, V::kLanes);
    T buffer[kColumns];
    const T* anchors = nullptr;
    for (std::uint64_t rest = is_started_[y] | is_ambiguous_[y]; rest != 0; rest &= rest - 1) {
      const int group = std::countr_zero(rest);
      const bool is_started = (is_started_[y] >> group & 1) != 0;
      const bool is_replaced = (is_ambiguous_[y] >> group & 1) != 0;
      const i64 end = std::min((group + 1) * kGroup, count);
      for (i64 x = group * kGroup; x < end; x += V::kLanes) {
        const V total = is_started ? V::load(&scratch_->total[y][x]) : V(0);
        (is_replaced ? total : total + V::load(sums + x)).store(sums + x);
      }
      // If the FFT saw only zeros, the sum is just the outliers' terms, and so is a direct sum too.
      if (!is_started || !(is_replaced || bounds_.error == 0) || job_.rule.zone == 0) continue;
      if (anchors == nullptr) {
        const i64 anchor = job_.rule.anchor;
        anchors = pixels_under(y, anchor / shape_.filter_columns, anchor % shape_.filter_columns,
                               count, buffer);
      }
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
    T buffer[kGroup + kPieceTaps];
    for (i64 i = 0; i < shape_.filter_rows && opened > 0; ++i) {
      for (i64 j = 0; j < shape_.filter_columns && opened > 0; j += kPieceTaps) {
        const i64 taps = std::min(kPieceTaps, shape_.filter_columns - j);
        const T* pixels = pixels_under(y, i, first + j, end - first + taps - 1, buffer);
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

  const RepairJob<T>& job_;
  const FilterShape& shape_;
  const ErrorBounds& bounds_;
  T outlier_;
  const std::byte* image_;
  Box block_;
  i64 groups_;
  Budget& budget_;
  Scratch* scratch_ = nullptr;
  Groups is_live_;       // some output may not be NaN
  Groups is_ambiguous_;  // and so is summed directly
  Groups is_started_;    // it has a total
};

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
