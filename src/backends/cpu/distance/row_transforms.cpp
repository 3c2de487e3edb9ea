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
    const i64 group = ceil_div(kTaskValues, row_cost);
    parallel_for(
        context, ceil_div(rows, group),
        16.0 * static_cast<double>(rows) * static_cast<double>(row_cost), [&](i64 task) HWY_ATTR {
          for (i64 row = task * group; row < std::min((task + 1) * group, rows); ++row) {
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
            } else if (plan_.kind == kWhitened) {
              whiten_row(from, to);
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

  // Sums a few vectors of features in registers, skipping the zeros above the factor's diagonal.
  void whiten_row(Address row, T* to) const {
    constexpr int kVectors = 4;
    const i64 length = length_;
    const T* values = values_of(row, plan_.dtype, 0, length,
                                reinterpret_cast<T*>(thread_scratch(length * i64{sizeof(T)})));
    T size = 0;
    for (i64 k = 0; k < length; ++k) size += std::abs(values[k]) * weights_[length * length + k];
    std::copy_n(values, length, to + length);
    whitening_limit(V(size)).store(to + limit_place(length), 1);
    i64 first = 0;
    for (; first + kVectors * V::kLanes <= length; first += kVectors * V::kLanes) {
      V sums[kVectors] = {V(0), V(0), V(0), V(0)};
      for (i64 j = first; j < length; ++j) {
        const T* entries = weights_ + j * length + first;
        HL_UNROLLED
        for (int v = 0; v < kVectors; ++v)
          sums[v] = multiply_add(V(values[j]), V::load(entries + v * V::kLanes), sums[v]);
      }
      HL_UNROLLED
      for (int v = 0; v < kVectors; ++v) sums[v].store(to + first + v * V::kLanes);
    }
    for (; first < length; first += V::kLanes) {
      V sum(0);
      for (i64 j = first; j < length; ++j)
        sum =
            multiply_add(V(values[j]), V::load(weights_ + j * length + first, length - first), sum);
      sum.store(to + first, length - first);
    }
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
