// The gradients of distances. A task takes a span of the features of a few rows. Its rows go
// through their partners a batch at a time, so that a batch stays in the cache; a row works out the
// batch's factors once, and then sums a few vectors of features over it in registers.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/distance/gradient.cpp"
#include <hwy/foreach_target.h>

#include <numeric>
#include <span>

#include "backends/cpu/distance/metrics-inl.hpp"
#include "formulas/scalar.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

constexpr i64 kTaskRows = 16;
constexpr i64 kTaskFeatures = 1024;
constexpr i64 kBatchPartners = 64;
constexpr int kBlockVectors = 4;

template <class T>
HWY_INLINE Vec<T> flip_by(Vec<T> a, Vec<T> b) {
  return hn::Xor(a.raw, hn::And(b.raw, hn::SignBit(typename Vec<T>::Tag())));
}

template <class T>
HWY_INLINE Vec<T> reciprocal(Vec<T> a) {
  return add_quotient(Vec<T>(0), Vec<T>(1), a);
}

#define HL_FORMULA      \
  template <class real> \
  HWY_INLINE
#define HL_BY_PRECISION(single, wide) by_precision<real>(single, wide)
#include "formulas/distance/gradients.h"
#undef HL_BY_PRECISION
#undef HL_FORMULA

using std::isnan;

template <class real>
struct Pairs {
#define HL_FUNCTION static HWY_INLINE
#define HL_GLOBAL
#define HL_BY_PRECISION scalar::by_precision<real>
#include "formulas/distance/gradient_pairs.h"
#undef HL_BY_PRECISION
#undef HL_GLOBAL
#undef HL_FUNCTION
};

// Some partners of one row.
template <class T>
struct Batch {
  const T* own;
  T* out;
  T divisor;
  T power;
  bool is_first;
  i64 count;
  const T* others[kBatchPartners];
  typename Pairs<T>::Factors factors[kBatchPartners];
};

// kVectors whole vectors from feature `first` on, or one of `lanes` features.
template <int kGradient, int kVectors, class T>
HWY_INLINE void add_block(const Batch<T>& batch, i64 first, i64 lanes) {
  using V = Vec<T>;
  const auto scaled = [&](V value) HWY_ATTR {
    return kGradient == gradient_cosine ? value / V(batch.divisor) : value;
  };
  V own[kVectors];
  V sums[kVectors];
  HL_UNROLLED
  for (int k = 0; k < kVectors; ++k) {
    own[k] = scaled(V::load(batch.own + first + k * V::kLanes, lanes));
    sums[k] = V(0);
  }
  for (i64 j = 0; j < batch.count; ++j) {
    const auto [a, b] = batch.factors[j];
    HL_UNROLLED
    for (int k = 0; k < kVectors; ++k) {
      const V other = V::load(batch.others[j] + first + k * V::kLanes, lanes);
      sums[k] = add_gradient(kGradient, sums[k], own[k], other, V(a), V(b), V(batch.power));
    }
  }
  HL_UNROLLED
  for (int k = 0; k < kVectors; ++k) {
    T* out = batch.out + first + k * V::kLanes;
    (scaled(sums[k]) + (batch.is_first ? V(0) : V::load(out, lanes))).store(out, lanes);
  }
}

template <int kGradient, class T>
HWY_NOINLINE void add_batch(const Batch<T>& batch, i64 first, i64 end) {
  constexpr i64 kLanes = Vec<T>::kLanes;
  // A logarithm and a power fill the registers by themselves.
  if constexpr (kGradient != gradient_minkowski) {
    for (; first + kBlockVectors * kLanes <= end; first += kBlockVectors * kLanes) {
      add_block<kGradient, kBlockVectors>(batch, first, kLanes);
    }
  }
  for (; first < end; first += kLanes) add_block<kGradient, 1>(batch, first, end - first);
}

template <int kGradient, class T>
void run_task(const DistanceGradientPlan& plan, i64 task, Context& context) {
  using P = Pairs<T>;
  const auto at = plan.operands<typename P::GradientOperands, T>(kGradient);
  const GradientShape& shape = plan.shape;
  const i64 spans = ceil_div(shape.features, kTaskFeatures);
  const i64 first_feature = task % spans * kTaskFeatures;
  const i64 slice = task / spans % shape.slices;
  const i64 first_row = task / spans / shape.slices * kTaskRows;
  const i64 rows = std::min(kTaskRows, shape.rows - first_row);
  typename P::Partners partners[kTaskRows];
  i64 most = 1;  // a row with no partners gets zeros
  for (i64 i = 0; i < rows; ++i) {
    partners[i] = P::partners_of(&at, first_row + i, slice);
    most = std::max(most, partners[i].count);
  }
  Batch<T> batch;
  batch.power = at.power;
  for (i64 done = 0; done < most; done += kBatchPartners) {
    for (i64 i = 0; i < rows; ++i) {
      const i64 row = first_row + i;
      batch.is_first = done == 0;
      const i64 count = std::min(kBatchPartners, partners[i].count - done);
      if (count <= 0 && !batch.is_first) continue;
      batch.own = at.own + row * shape.features;
      batch.out = at.out + (slice * shape.rows + row) * shape.features;
      batch.divisor = P::divisor_of(&at, row);
      i64 kept = 0;
      for (i64 j = 0; j < count; ++j) {
        const auto pair = P::pair_at(&at, &partners[i], done + j);
        const auto factors = P::factors_of(&at, P::read_pair(&at, row, pair));
        if (factors.a == 0) continue;
        batch.others[kept] = at.others + pair.other * shape.features;
        batch.factors[kept++] = factors;
      }
      batch.count = kept;
      add_batch<kGradient>(batch, first_feature,
                           std::min(first_feature + kTaskFeatures, shape.features));
    }
    if (done > 0) context.poll();
  }
}

i64 tasks_of_slice(const GradientShape& shape) {
  return ceil_div(shape.rows, kTaskRows) * ceil_div(shape.features, kTaskFeatures);
}

i64 count_slices(const GradientShape& shape) {
  return std::min(kEnoughTasks / tasks_of_slice(shape), shape.partners / (4 * kBatchPartners));
}

void run_gradient(const DistanceGradientPlan& plan, Context& context) {
  const GradientShape& shape = plan.shape;
  const double work = static_cast<double>(shape.rows * (shape.features + 16)) *
                      static_cast<double>(shape.partners + 8);
  visit_gradient(shape.gradient, [&]<class G>(G) {
    const auto run = plan.real == HL_F32 ? run_task<G::value, float> : run_task<G::value, double>;
    parallel_for(context, tasks_of_slice(shape) * shape.slices, work,
                 [&](i64 task) { run(plan, task, context); });
  });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(count_slices);
HWY_EXPORT(run_gradient);

i64 CpuBackend::slices_for(const DistanceGradientPlan& plan) const {
  return HWY_DYNAMIC_DISPATCH(count_slices)(plan.shape);
}

void CpuBackend::distance_gradient(const DistanceGradientPlan& plan, Context& context) {
  HWY_DYNAMIC_DISPATCH(run_gradient)(plan, context);
}

void CpuBackend::neighbour_cityblocks(const DistanceGradientPlan& plan, Context& context) {
  const GradientShape& shape = plan.shape;
  const auto work = static_cast<double>(8 * shape.rows * shape.k * shape.features);
  visit_real(plan.real, [&]<class T>(T) {
    parallel_for(context, shape.rows, work, [&](i64 row) {
      const T* x = plan.own.as<T>() + row * shape.features;
      for (i64 j = 0; j < shape.k; ++j) {
        const i64 other =
            std::clamp<i64>(plan.indices.as<i64>()[row * shape.k + j], 0, shape.other_rows - 1);
        const T* y = plan.others.as<T>() + other * shape.features;
        plan.sizes.as<T>()[row * shape.k + j] = static_cast<T>(std::transform_reduce(
            x, x + shape.features, y, 0.0, std::plus(), [](T a, T b) { return std::abs(a - b); }));
      }
    });
  });
}

void CpuBackend::sort(Address keys, i64 count, Address sorted, Address order,
                      Context& /*context*/) {
  const auto key_at = [&](i64 place) { return keys.as<i64>()[place]; };
  const std::span places(order.as<i64>(), count);
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, {}, key_at);
  std::ranges::transform(places, sorted.as<i64>(), key_at);
}

}  // namespace hl::cpu
#endif
