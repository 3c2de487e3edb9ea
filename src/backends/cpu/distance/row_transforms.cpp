// The transforms of formulas/distance/row_transforms.h, with the features across a vector's lanes.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/distance/row_transforms.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/distance/metrics-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

template <class T>
class RowTransformer {
 public:
  using V = Vec<T>;

  explicit RowTransformer(const PreparePlan& plan)
      : plan_(plan), length_(plan.runs.length), weights_(plan.weights.as<T>()) {}

  void run(Context& context) const {
    constexpr i64 kTaskValues = 32768;
    const i64 rows = plan_.runs.loop.count;
    const i64 row_cost = (length_ + 4 * V::kLanes) *
                         (plan_.kind == kProjected || plan_.kind == kWhitened ? length_ : 1);
    const i64 group =
        round_up(ceil_div(kTaskValues, row_cost), plan_.kind == kWhitened ? kWhitenedRows : 1);
    parallel_for(
        context, ceil_div(rows, group),
        16.0 * static_cast<double>(rows) * static_cast<double>(row_cost), [&](i64 task) HWY_ATTR {
          const i64 end = std::min((task + 1) * group, rows);
          if (plan_.kind == kWhitened) {
            for (i64 row = task * group; row < end; row += kWhitenedRows) whiten_rows(row, end);
            return;
          }
          for (i64 row = task * group; row < end; ++row) {
            const Offsets at = offsets_at(&plan_.runs.loop, row);
            const Address from = plan_.from + at.of[0];
            T* to = (plan_.to + at.of[1]).template as<T>();
            if (plan_.normalises()) {
              normalise(from, to);
            } else if (plan_.kind == kPacked) {
              pack(from, to);
            } else if (plan_.kind == kCommonIntegers) {
              for (i64 k = 0; k < length_; ++k) {
                (plan_.to + at.of[1]).template as<i64>()[k] =
                    common_integer(from.as<i64>()[k], plan_.dtype == HL_I64);
              }
            } else if (plan_.kind == kProjected) {
              project_row(from, to);
            } else {
              for_each_vector(
                  from,
                  [&](i64 first, i64 count, V values)
                      HWY_ATTR { recoded_weight(plan_.kind, values).store(to + first, count); },
                  [] {});
            }
          }
        });
  }

 private:
  static constexpr int kWhitenedRows = 3;  // which share their loads of the factor

  // Calls visit(first, count, values) along a row, and pause() after every kPlainTerms vectors.
  template <class Visit, class Pause>
  HWY_INLINE void for_each_vector(Address row, const Visit& visit, const Pause& pause) const {
    constexpr i64 kBlock = V::kLanes * kPlainTerms;
    T buffer[kBlock];
    for (i64 first = 0; first < length_; first += kBlock) {
      const i64 count = std::min(kBlock, length_ - first);
      const T* values = values_of(row, plan_.dtype, first, count, buffer);
      for (i64 k = 0; k < count; k += V::kLanes)
        visit(first + k, count - k, V::load(values + k, count - k));
      pause();
    }
  }

  template <int kPass>
  HWY_INLINE void reduce_row(Address row, V* stats) const {
    const V start(reduce_identity(kPass));
    const int kind = plan_.kind;
    V totals[] = {start, start};
    V partials[] = {start, start};
    for_each_vector(
        row,
        [&](i64 first, i64 count, V values) HWY_ATTR {
          reduce_value(kPass, kind, stats, partials, values, weights_at(weights_, first, count));
        },
        [&]() HWY_ATTR { merge_partials(kPass, totals, partials); });
    for (V& total : totals) {
      total = kPass == kFindsRange ? hn::MaxOfLanes(typename V::Tag(), total.raw)
                                   : hn::SumOfLanes(typename V::Tag(), total.raw);
    }
    finish_pass(kPass, kind, totals, stats);
  }

  void normalise(Address row, T* to) const {
    const int kind = plan_.kind;
    V stats[kRowStats];
    reduce_row<kFindsRange>(row, stats);
    if (pass_after(kFindsRange, kind) == kFindsMean) {
      reduce_row<kFindsMean>(row, stats);
      reduce_row<kFindsRest>(row, stats);
    }
    reduce_row<kFindsSize>(row, stats);
    if (kind == kInverseSpread) return stats[kFactor].store(to, 1);
    for_each_vector(
        row,
        [&](i64 first, i64 count, V values) HWY_ATTR {
          const V root =
              weights_ != nullptr ? square_root(weights_at(weights_, first, count)) : V(1);
          const V result = normalised(kind, stats, values, root);
          if (kind != kUnitSum) return result.store(to + first, count);
          T pairs[2 * V::kLanes];
          hn::StoreInterleaved2(result.raw, log_of_fraction(result).raw, typename V::Tag(),
                                count < V::kLanes ? pairs : to + 2 * first);
          if (count < V::kLanes) std::copy_n(pairs, 2 * count, to + 2 * first);
        },
        [] {});
  }

  void pack(Address row, T* to) const {
    using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
    constexpr i64 kBits = 8 * sizeof(Word);
    Word word = 0;
    for_each_vector(
        row,
        [&](i64 first, i64 /*count*/, V values) HWY_ATTR {
          std::uint8_t bytes[8] = {};
          hn::StoreMaskBits(typename V::Tag(), hn::Not(values == V(0)), bytes);
          word |= static_cast<Word>(bytes[0] | bytes[1] << 8) << first % kBits;
          if ((first + V::kLanes) % kBits != 0 && first + V::kLanes < length_) return;
          std::memcpy(to + first / kBits, &word, sizeof word);
          word = 0;
        },
        [] {});
  }

  // Stores a row's own values and its limit, and returns where its whitened values go.
  T* start_whitening(i64 row) const {
    const Offsets at = offsets_at(&plan_.runs.loop, row);
    T* to = (plan_.to + at.of[1]).template as<T>();
    T* values = to + length_;
    load_run(plan_.dtype, (plan_.from + at.of[0]).as(), size_of(plan_.dtype), length_, values);
    T size = 0;
    for (i64 k = 0; k < length_; ++k) size += std::abs(values[k]) * weights_[length_ * length_ + k];
    whitening_limit(V(size)).store(to + limit_place(length_), 1);
    return to;
  }

  // Sums `count` features from `first` on in registers. The factor has zeros above its diagonal.
  template <int kVectors>
  HWY_INLINE void whiten_features(T* const* rows, i64 first, i64 count) const {
    V sums[kWhitenedRows * kVectors];
    HL_UNROLLED
    for (V& sum : sums) sum = V(0);
    for (i64 j = first; j < length_; ++j) {
      HL_UNROLLED
      for (int v = 0; v < kVectors; ++v) {
        const V entries = V::load(weights_ + j * length_ + first + v * V::kLanes, count);
        HL_UNROLLED
        for (int r = 0; r < kWhitenedRows; ++r) {
          V& sum = sums[r * kVectors + v];
          sum = multiply_add(V(rows[r][length_ + j]), entries, sum);
        }
      }
    }
    HL_UNROLLED
    for (int k = 0; k < kWhitenedRows * kVectors; ++k)
      sums[k].store(rows[k / kVectors] + first + k % kVectors * V::kLanes, count);
  }

  // The last row before `end` repeats to fill the block.
  void whiten_rows(i64 row, i64 end) const {
    constexpr int kVectors = 4;
    T* rows[kWhitenedRows];
    for (int r = 0; r < kWhitenedRows; ++r)
      rows[r] = r == 0 || row + r < end ? start_whitening(row + r) : rows[r - 1];
    i64 first = 0;
    for (; first + kVectors * V::kLanes <= length_; first += kVectors * V::kLanes)
      whiten_features<kVectors>(rows, first, V::kLanes);
    for (; first < length_; first += V::kLanes) whiten_features<1>(rows, first, length_ - first);
  }

  void project_row(Address row, T* to) const {
    // Each feature's sum is a long dependency chain, so all the row's sums advance together.
    const i64 vectors = ceil_div(length_, V::kLanes);
    constexpr int kSums = 2;
    V* sums = reinterpret_cast<V*>(thread_scratch((kSums + 1) * vectors * i64{sizeof(V)}));
    const T* values =
        values_of(row, plan_.dtype, 0, length_, reinterpret_cast<T*>(sums + kSums * vectors));
    const i64 length = length_;
    for (i64 k = 0; k < kSums * vectors; ++k) sums[k] = V(0);
    for (i64 j = 0; j < length; ++j) {
      const V value(values[j]);
      const T* entries = weights_ + j * length;
      for (i64 k = 0; k < length; k += V::kLanes)
        project(sums + k / V::kLanes * kSums, value, V::load(entries + k, length - k));
    }
    V limit(0);
    for (i64 k = 0; k < length; k += V::kLanes) {
      limit =
          limit + part_of_limit(V::load(values + k, length - k),
                                V::load(weights_ + (length + kScalesRow) * length + k, length - k),
                                V::load(weights_ + (length + kBoundsRow) * length + k, length - k));
      T lanes[kSums][V::kLanes];
      for (int s = 0; s < kSums; ++s) sums[k / V::kLanes * kSums + s].store(lanes[s]);
      for (i64 lane = 0; lane < std::min(V::kLanes, length - k); ++lane) {
        const T* column = weights_ + k + lane;
        store_projected(to + (k + lane) * kProjectedWidth, values[k + lane],
                        column[(length + kScalesRow) * length], lanes[0][lane], lanes[1][lane],
                        column[(length + kBoundsRow) * length]);
      }
    }
    to[length * kProjectedWidth] = static_cast<T>(sum_of_lanes(limit));
  }

  const PreparePlan& plan_;
  i64 length_;
  const T* weights_;
};

void transform_rows(const PreparePlan& plan, Context& context) {
  visit_real(plan.real, [&]<class T>(T) { RowTransformer<T>(plan).run(context); });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(transform_rows);

void CpuBackend::prepare(const PreparePlan& plan, Context& context) {
  HWY_DYNAMIC_DISPATCH(transform_rows)(plan, context);
}

}  // namespace hl::cpu
#endif
