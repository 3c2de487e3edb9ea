// The direct sums that repair a block of an FFT's outputs (see fft_repair-inl.hpp). They visit only
// the pixels that are outliers, or only the other nonzero ones, so a sparse image costs little.
#include <atomic>
#include <bit>
#include <functional>
#include <mutex>

#include "backends/cpu/filter/flat-inl.hpp"
#include "backends/cpu/filter/padded_rows.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// A group is the outputs of one row that are summed together, in registers.
constexpr int kGroupVectors = 4;
template <class T>
constexpr i64 kGroupColumns = Vec<T>::kLanes* kGroupVectors;

// What all the repairs under one filter share.
template <class T>
class RepairJob {
 public:
  using Formulas = FilterFormulas<T>;

  RepairJob(const FilterPlan& plan, i64 filter, Context& call_context)
      : shape(plan.shape),
        header(plan.weights.as<T>() + filter * plan.prepared_weights()),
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

// For each row of a block, a bit for each group.
using Groups = std::array<std::uint64_t, tuning::kRepairRows>;

// A box of one plane's outputs, and the pixels that they read.
template <class T>
struct RepairBlock : Box {
  const RepairJob<T>& job;
  const std::byte* image;
  T outlier;  // see Thresholds

  // The pixels that row y of the block reads for tap (i, j), followed by those to their right.
  const T* pixels_under(i64 y, i64 i, i64 j, i64 count, T* buffer) const {
    const i64 top = row + y + i - job.shape.top;
    const i64 left = column + j - job.shape.left;
    if (const T* pixels = job.reader.in_place(image, top, left, count)) return pixels;
    job.reader.read(image, top, left, count, buffer);
    return buffer;
  }
};

template <class T>
class DirectSums {
  using V = Vec<T>;

 public:
  // The sums are in the thread's second scratch area, because its first holds the FFT's points.
  DirectSums(const RepairBlock<T>& block, Budget& budget)
      : block_(block),
        shape_(block.job.shape),
        budget_(budget),
        scratch_(*reinterpret_cast<Scratch*>(thread_scratch(sizeof(Scratch), 1))) {}

  // A bit for each group of row y that has had any terms. Only those have a total.
  [[nodiscard]] std::uint64_t started(i64 y) const { return is_started_[y]; }
  [[nodiscard]] HWY_INLINE V total(i64 y, i64 x) const { return V::load(&scratch_.total[y][x]); }

  // Adds the terms of the outliers, or else of the other pixels, to the wanted groups. Returns
  // false if the budget runs out. Groups that the outliers make all NaN are cleared in `wanted`.
  template <bool kOfOutliers>
  bool add_terms(Groups& wanted) {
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
        for (i64 group = 0; has_pixels && group * kGroup < block_.columns; ++group)
          terms += add_piece<kOfOutliers>(piece, group, wanted, first, end);
        budget_ -= terms;
        if (budget_ < 0) return false;
        block_.job.context.poll();
      }
    }
    return true;
  }

 private:
  static constexpr i64 kGroup = kGroupColumns<T>;
  // The block's pixels are staged in pieces of this many rows, for this many columns of the filter.
  static constexpr i64 kPieceRows = 16;
  static constexpr i64 kPieceTaps = 256;
  static constexpr i64 kPiecePitch = tuning::kRepairColumns + kPieceTaps + 64;
  static_assert(tuning::kRepairColumns / kGroup <= 64);

  struct Scratch {
    T total[tuning::kRepairRows][tuning::kRepairColumns];
    T lost[tuning::kRepairRows][tuning::kRepairColumns];
    T pixels[kPieceRows][kPiecePitch];  // zero where they are not to be summed
    std::uint64_t is_summed[kPieceRows][kPiecePitch / 64 + 1];
  };

  // Stages a piece and marks the pixels to be summed. Returns whether there are any.
  template <bool kOfOutliers>
  bool stage(const Box& piece) {
    const typename V::Tag tag;
    const i64 used = block_.columns + piece.columns - 1;
    const i64 count = round_up(used, V::kLanes);
    std::uint64_t any = 0;
    for (i64 r = 0; r < piece.rows; ++r) {
      T* row = scratch_.pixels[r];
      std::uint64_t* bits = scratch_.is_summed[r];
      const T* from = block_.pixels_under(0, piece.row + r, piece.column, count, row);
      std::ranges::fill(scratch_.is_summed[r], 0);
      for (i64 x = 0; x < count; x += V::kLanes) {
        const V pixels = V::load(from + x);
        const Mask<T> is_kept = magnitude(pixels) <= V(block_.outlier);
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
  i64 add_piece(const Box& piece, i64 group, Groups& wanted, i64 first, i64 end) {
    const i64 x = group * kGroup;
    const i64 most = piece.columns == shape_.filter_columns ? piece.columns / 2 : 0;
    std::int16_t places[kPieceRows][kPieceTaps / 2];
    i64 counts[kPieceRows];
    unsigned rows_with_pixels = 0;
    for (i64 r = 0; r < piece.rows; ++r) {
      counts[r] =
          list_bits(scratch_.is_summed[r], x, x + kGroup + piece.columns - 1, most, places[r]);
      rows_with_pixels |= unsigned{counts[r] > 0} << r;
    }
    if (rows_with_pixels == 0) return 0;
    const Grid<const T> reversed = most > 0 ? block_.job.reversed() : block_.job.weights;

    i64 terms = 0;
    for (i64 y = first; y < end; ++y) {
      if ((wanted[y] >> group & 1) == 0) continue;
      Partial sum = {{V(0), V(0), V(0), V(0)}, 0};
      for (unsigned rest = rows_with_pixels; rest != 0; rest &= rest - 1) {
        const int r = std::countr_zero(rest);
        const i64 i = piece.row + r - y;
        if (i < 0 || i >= shape_.filter_rows) continue;
        const T* pixels = scratch_.pixels[r];
        const bool is_listed = counts[r] <= most;
        const i64 count = is_listed ? counts[r] : piece.columns;
        for (i64 done = 0; done < count; done += kPlainTerms / 2) {
          const i64 some = std::min<i64>(count - done, kPlainTerms / 2);
          if (is_listed) {
            add_pixels<kOfOutliers>(sum, pixels, places[r] + done, some,
                                    reversed.at(i, piece.columns - 1 + x));
          } else {
            add_taps(sum, pixels + x + done, block_.job.weights.at(i, piece.column + done), some);
          }
          sum.terms += some;
          if (sum.terms >= kPlainTerms / 2) merge_partial<kOfOutliers>(sum, wanted, y, group);
        }
        terms += count * kGroup;
      }
      if (sum.terms > 0) merge_partial<kOfOutliers>(sum, wanted, y, group);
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
  HWY_INLINE void merge_partial(Partial& sum, Groups& wanted, i64 y, i64 group) {
    const bool is_started = (is_started_[y] >> group & 1) != 0;
    is_started_[y] |= std::uint64_t{1} << group;
    Mask<T> is_number = V(0) < V(0);
    HL_UNROLLED
    for (int v = 0; v < kGroupVectors; ++v) {
      const i64 x = group * kGroup + v * V::kLanes;
      V total = is_started ? V::load(&scratch_.total[y][x]) : V(0);
      V partial = is_started ? sum.lanes[v] + V::load(&scratch_.lost[y][x]) : sum.lanes[v];
      add_compensated(&total, &partial);
      total.store(&scratch_.total[y][x]);
      partial.store(&scratch_.lost[y][x]);
      sum.lanes[v] = V(0);
      if (x < block_.columns) is_number = hn::Or(is_number, total == total);
    }
    sum.terms = 0;
    if (kOfOutliers && hn::AllFalse(typename V::Tag(), is_number))
      wanted[y] &= ~(std::uint64_t{1} << group);
  }

  RepairBlock<T> block_;
  const FilterShape& shape_;
  Budget& budget_;
  Scratch& scratch_;
  Groups is_started_ = {};
};

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
