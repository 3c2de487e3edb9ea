// One distance for each pair of rows, with the features across a vector's lanes. Memory bandwidth
// is the limit, so the exact formula is used. The horizontal sums of kLanes rows are done together,
// which leaves one row in each lane. Long rows are split into segments that run in parallel.
#include "backends/cpu/distance/tiled_engine.hpp"
#include "backends/evaluation.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/distance/paired.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/distance/metrics-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

// A formula's sums in each lane.
template <class T>
struct Sums {
  static constexpr int kMost = 6;
  Vec<T> of[kMost];
};

// Loads and deinterleaves one step's values for each lane, padding with zeros after `count`.
template <int kWidth, class T>
HWY_INLINE void load_steps(const T* from, i64 count, Vec<T>* values) {
  if constexpr (kWidth == 1) {
    values[0] = Vec<T>::load(from, count);
  } else {
    T padded[kWidth * Vec<T>::kLanes];
    if (count < kWidth * Vec<T>::kLanes) {
      std::fill(std::copy_n(from, count, padded), std::end(padded), T{0});
      from = padded;
    }
    const typename Vec<T>::Tag tag;
    if constexpr (kWidth == 2) {
      hn::LoadInterleaved2(tag, from, values[0].raw, values[1].raw);
    } else {
      hn::LoadInterleaved4(tag, from, values[0].raw, values[1].raw, values[2].raw, values[3].raw);
    }
  }
}

// The only code that is compiled for each formula. The engine calls it through pointers.
template <class F, class T>
struct Parts {
  using V = Vec<T>;
  static constexpr int kSums = F::kInfo.sums;
  static constexpr int kWidth = F::kInfo.width;
  static constexpr i64 kStride = kWidth * V::kLanes;
  static_assert(kSums <= Sums<T>::kMost);

  static HWY_NOINLINE void merge(Sums<T>& totals, Sums<T>& sums, T parameter) {
    F::merge(totals.of, sums.of, kSums, V(parameter));
  }

  static HWY_INLINE void step(V* sums, const T* x, const T* y, V w, i64 count, T parameter) {
    V xs[kWidth];
    V ys[kWidth];
    load_steps<kWidth>(x, count, xs);
    load_steps<kWidth>(y, count, ys);
    xs[0] = F::load(xs[0], w);
    ys[0] = F::load(ys[0], w);
    F::step(sums, xs, ys, w, V(parameter));
  }

  static void sum(const T* x, const T* y, const T* weights, i64 count, T parameter,
                  Sums<T>& totals) {
    constexpr i64 kBlock = kStride * kPlainTerms;
    Sums<T> partial;
    for (int s = 0; s < kSums; ++s) totals.of[s] = partial.of[s] = V(0);
    for (i64 index = 0; index < count;) {
      V sums[kSums];
      std::copy_n(partial.of, kSums, sums);
      const i64 end = std::min(count, index + kBlock);
      for (; index + kStride <= end; index += kStride) {
        prefetch_ahead(x + index);
        prefetch_ahead(y + index);
        step(sums, x + index, y + index, weights_at(weights, index, kStride), kStride, parameter);
      }
      if (index < end) {
        step(sums, x + index, y + index, weights_at(weights, index, end - index), end - index,
             parameter);
        index = end;
      }
      std::copy_n(sums, kSums, count <= kBlock ? totals.of : partial.of);
      if (count > kBlock) merge(totals, partial, parameter);
    }
  }

  static void finish(const Sums<T>& totals, Metric metric, T parameter, T* out) {
    distance_from(F::finish(totals.of, metric, V(parameter)), F::kInfo.has(kSquared), metric)
        .store(out);
  }
};

template <class T>
class PairedEngine {
 public:
  using V = Vec<T>;

  template <class F>
  PairedEngine(const PairedPlan& plan, F /*formula*/)
      : plan_(plan),
        measure_(plan.measure),
        parameter_(static_cast<T>(plan.measure.parameter)),
        sums_(F::kInfo.sums),
        formula_(F::kInfo),
        sum_(Parts<F, T>::sum),
        merge_(Parts<F, T>::merge),
        finish_(Parts<F, T>::finish) {}

  void run(Backend& backend, Context& context) const {
    constexpr i64 kSegment = tuning::kPairedSegment;
    const i64 rows = plan_.runs.loop.count;
    const i64 length = plan_.runs.length;
    const i64 row_cost = length + 4 * V::kLanes;
    const double work = static_cast<double>(rows) * static_cast<double>(row_cost * sizeof(T));
    if (length <= kSegment) {
      // With few rows, using every thread matters more than filling the lanes of merge_lanes.
      const i64 group =
          round_up(ceil_div(kSegment, row_cost), rows > 64 * V::kLanes ? V::kLanes : 1);
      return parallel_for(context, ceil_div(rows, group), work, [&](i64 task) HWY_ATTR {
        finish_rows(task * group, std::min((task + 1) * group, rows),
                    [&](i64 /*row*/, const Offsets& at, Sums<T>& sums)
                        HWY_ATTR { sum_segment(at, 0, length, sums); });
      });
    }
    const Context::Scope scope(context);
    const i64 segments = ceil_div(length, kSegment);
    auto* partials =
        context.scratch(backend, rows * segments * i64{sizeof(Sums<T>)}).template as<Sums<T>>();
    parallel_for(context, rows * segments, work, [&](i64 task) HWY_ATTR {
      const i64 first = task % segments * kSegment;
      sum_segment(offsets_at(&plan_.runs.loop, task / segments), first,
                  std::min(kSegment, length - first), partials[task]);
    });
    finish_rows(0, rows, [&](i64 row, const Offsets& /*at*/, Sums<T>& totals) HWY_ATTR {
      Sums<T> lost;
      for (int s = 0; s < sums_; ++s) totals.of[s] = lost.of[s] = V(0);
      for (i64 segment = 0; segment < segments; ++segment) {
        merge_(lost, partials[row * segments + segment], parameter_);
        merge_(totals, lost, parameter_);
      }
    });
  }

  // See measure_columns. The plan's x is the one row, and `out` holds T.
  void run_columns(std::span<const i64> columns, i64 y_step) const {
    for (; !columns.empty();
         columns = columns.subspan(std::min<std::size_t>(V::kLanes, columns.size()))) {
      const i64 count = std::min<i64>(V::kLanes, std::ssize(columns));
      Sums<T> rows[V::kLanes];
      for (i64 row = 0; row < count; ++row) sum_in_pieces({{0, columns[row] * y_step}}, rows[row]);
      merge_lanes(rows, count);
      T distances[V::kLanes];
      finish_(rows[0], measure_.metric, parameter_, distances);
      refine(count, distances, [&](i64 row) { return Offsets{{0, columns[row] * y_step}}; });
      for (i64 row = 0; row < count; ++row) plan_.out.as<T>()[columns[row]] = distances[row];
    }
  }

 private:
  // Features that are converted at a time on the stack.
  static constexpr i64 kPiece = V::kLanes * kPlainTerms;

  struct Piece {
    const T *x, *y, *weights;
  };

  HWY_INLINE const T* weights_from(i64 first) const {
    return measure_.weights.base != nullptr ? measure_.weights.as<T>() + first : nullptr;
  }

  // `buffer` must hold 2 * count values.
  Piece piece_at(const Offsets& at, i64 first, i64 count, T* buffer) const {
    const Metric metric = measure_.metric;
    return {
        compared_values(metric, plan_.x + at.of[0], measure_.x_dtype, first, count, buffer),
        compared_values(metric, plan_.y + at.of[1], measure_.y_dtype, first, count, buffer + count),
        weights_from(first)};
  }

  HWY_INLINE void sum_segment(const Offsets& at, i64 first, i64 count, Sums<T>& sums) const {
    if (measure_.x_dtype == measure_.real && measure_.y_dtype == measure_.real) {
      return sum_((plan_.x + at.of[0]).template as<T>() + first,
                  (plan_.y + at.of[1]).template as<T>() + first, weights_from(first), count,
                  parameter_, sums);
    }
    const Piece piece = piece_at(at, first, count,
                                 reinterpret_cast<T*>(thread_scratch(2 * count * i64{sizeof(T)})));
    sum_(piece.x, piece.y, piece.weights, count, parameter_, sums);
  }

  void sum_in_pieces(const Offsets& at, Sums<T>& totals) const {
    T buffer[2 * kPiece];
    Sums<T> lost;
    for (int s = 0; s < sums_; ++s) lost.of[s] = V(0);
    for (i64 first = 0; first < plan_.runs.length; first += kPiece) {
      const i64 count = std::min(kPiece, plan_.runs.length - first);
      const Piece piece = piece_at(at, first, count, buffer);
      Sums<T> sums;
      sum_(piece.x, piece.y, piece.weights, count, parameter_, first == 0 ? totals : sums);
      if (first == 0) continue;
      merge_(lost, sums, parameter_);
      merge_(totals, lost, parameter_);
    }
  }

  // The cosine's second pass for one row, whose scales from the first pass are in lane `lane`.
  HWY_NOINLINE T chord_of(const Offsets& at, const V* all_scales, i64 lane) const {
    V scales[kChordScales];
    for (int s = 0; s < kChordScales; ++s) {
      T lanes[V::kLanes];
      all_scales[s].store(lanes);
      scales[s] = V(lanes[lane]);
    }
    T buffer[2 * kPiece];
    double total = 0;
    for (i64 first = 0; first < plan_.runs.length; first += kPiece) {
      const i64 count = std::min(kPiece, plan_.runs.length - first);
      const Piece piece = piece_at(at, first, count, buffer);
      V sum(0);
      for (i64 k = 0; k < count; k += V::kLanes) {
        sum = add_chord_term(sum, V::load(piece.x + k, count - k), V::load(piece.y + k, count - k),
                             weights_at(piece.weights, k, count - k), scales);
      }
      total += sum_of_lanes(sum);
    }
    return static_cast<T>(total);
  }

  // `sums` has a lane for each of the rows from `first` on.
  void refine_near_cosines(const Sums<T>& sums, i64 first, i64 count, T* distances) const {
    const V cancels = cancellation(V::load(distances));
    if (sum_of_lanes(cancels) == 0) return;
    V scales[kChordScales];
    find_chord_scales(sums.of, scales);
    T is_near[V::kLanes];
    cancels.store(is_near);
    for (i64 row = 0; row < count; ++row) {
      if (is_near[row] > 0)
        distances[row] = chord_of(offsets_at(&plan_.runs.loop, first + row), scales, row);
    }
  }

  template <class Find>
  void refine(i64 count, T* distances, const Find& offsets_of) const {
    if (formula_.has(kHasLimits)) refine_whitened(count, distances, offsets_of);
    if (formula_.exact == Formula::mahalanobis) refine_projected(count, distances, offsets_of);
  }

  template <class Find>
  void refine_whitened(i64 count, T* distances, const Find& offsets_of) const {
    const i64 features = plan_.runs.length;
    const auto* factor = measure_.factor.as<double>();
    for (i64 row = 0; row < count; ++row) {
      const Offsets at = offsets_of(row);
      const double* x = (plan_.x + at.of[0]).as<double>();
      const double* y = (plan_.y + at.of[1]).as<double>();
      if (distances[row] * distances[row] < x[limit_place(features)]) {
        distances[row] = static_cast<T>(std::sqrt(whiten_difference(factor, x, y, features)));
      }
    }
  }

  template <class Find>
  HWY_NOINLINE void refine_projected(i64 count, T* distances, const Find& offsets_of) const {
    for (i64 row = 0; row < count; ++row) {
      const Offsets at = offsets_of(row);
      const T* x = (plan_.x + at.of[0]).template as<T>();
      const T* y = (plan_.y + at.of[1]).template as<T>();
      if (!needs_difference(distances[row], x, y, plan_.runs.length)) continue;
      distances[row] =
          project_difference<T>(measure_.factor.as<T>(), x, y, plan_.runs.length / kProjectedWidth);
    }
  }

  // Leaves row k's sums in lane k of rows[0]. Each round merges adjacent lanes of two vectors.
  void merge_lanes([[maybe_unused]] Sums<T>* rows, [[maybe_unused]] i64 count) const {
#if HWY_TARGET != HWY_SCALAR
    for (i64 lanes = V::kLanes; lanes > 1; lanes /= 2, count = ceil_div(count, 2)) {
      for (i64 row = 0; row < count; row += 2) {
        Sums<T> odd;
        for (int s = 0; s < sums_; ++s) {
          const V low = rows[row].of[s];
          const V high = rows[std::min(row + 1, count - 1)].of[s];
          odd.of[s] = hn::ConcatOdd(typename V::Tag(), high.raw, low.raw);
          rows[row / 2].of[s] = hn::ConcatEven(typename V::Tag(), high.raw, low.raw);
        }
        merge_(rows[row / 2], odd, parameter_);
      }
    }
#endif
  }

  template <class Sum>
  void finish_rows(i64 first, i64 end, const Sum& sum) const {
    for (; first < end; first += V::kLanes) {
      const i64 count = std::min(V::kLanes, end - first);
      Sums<T> rows[V::kLanes];
      Offsets places[V::kLanes];
      for (i64 row = 0; row < count; ++row) {
        places[row] = offsets_at(&plan_.runs.loop, first + row);
        sum(first + row, places[row], rows[row]);
      }
      merge_lanes(rows, count);
      T distances[V::kLanes];
      finish_(rows[0], measure_.metric, parameter_, distances);
      if (formula_.has(kCancels)) refine_near_cosines(rows[0], first, count, distances);
      refine(count, distances, [&](i64 row) { return places[row]; });
      for (i64 row = 0; row < count; ++row) {
        const Address to = plan_.out + places[row].of[2];
        if (sizeof(T) == 4 || measure_.out_dtype == HL_F32) {
          *to.as<float>() = static_cast<float>(distances[row]);
        } else {
          *to.as<double>() = distances[row];
        }
      }
    }
  }

  const PairedPlan& plan_;
  const Measure& measure_;
  T parameter_;
  int sums_;
  const FormulaInfo& formula_;
  void (*sum_)(const T*, const T*, const T*, i64, T, Sums<T>&);
  void (*merge_)(Sums<T>&, Sums<T>&, T);
  void (*finish_)(const Sums<T>&, Metric, T, T*);
};

template <class Visitor>
void visit_engine(const PairedPlan& plan, const Visitor& visitor) {
  visit_formula(info_of(plan.measure.formula).exact, plan.measure.real,
                [&]<class F, class T>(F formula, T) {
                  if constexpr (F::kForRows) visitor(PairedEngine<T>(plan, formula));
                });
}

void run_paired(const PairedPlan& plan, Backend& backend, Context& context) {
  visit_engine(plan, [&](const auto& engine) { engine.run(backend, context); });
}

void run_columns(const CdistPlan& all, i64 row, std::span<const i64> columns, void* out) {
  const PairedPlan plan = {
      all.x + row * all.shape.x_step, all.y, {out}, {{}, all.shape.features, {}}, all.measure};
  visit_engine(plan, [&](const auto& engine) { engine.run_columns(columns, all.shape.y_step); });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(run_paired);
HWY_EXPORT(run_columns);

void measure_columns(const CdistPlan& plan, i64 row, std::span<const i64> columns, void* out) {
  HWY_DYNAMIC_DISPATCH(run_columns)(plan, row, columns, out);
}

void CpuBackend::paired(const PairedPlan& plan, Context& context) {
  if (plan.measure.user != nullptr) return measure_by_formula(plan, *this, context);
  HWY_DYNAMIC_DISPATCH(run_paired)(plan, *this, context);
}

}  // namespace hl::cpu
#endif
