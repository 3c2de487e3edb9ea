// The gradients of distances. A task takes a span of the features of a few rows. Its rows meet
// their partners a batch at a time, so that a batch stays in the cache; a row works out the batch's
// factors once, and then sums a few vectors of features over it in registers.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/distance/gradient.cpp"
#include <hwy/foreach_target.h>

#include <numeric>
#include <span>

#include "backends/cpu/distance/metrics-inl.hpp"
#include "backends/cpu/gradients.hpp"
#include "backends/plans/gradient_pairs.hpp"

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

#define HL_INLINE HWY_INLINE
#include "formulas/distance/gradients.h"
#undef HL_INLINE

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
  Factors<T> factors[kBatchPartners];
};

// kVectors whole vectors from feature `first` on, or one of `lanes` features.
template <Slope kSlope, int kVectors, class T>
HWY_INLINE void add_block(const Batch<T>& batch, i64 first, i64 lanes) {
  using V = Vec<T>;
  const auto scaled = [&](V value) HWY_ATTR {
    return kSlope == Slope::products ? value / V(batch.divisor) : value;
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
      sums[k] = add_slope<kSlope>(sums[k], own[k], other, V(a), V(b), V(batch.power));
    }
  }
  HL_UNROLLED
  for (int k = 0; k < kVectors; ++k) {
    T* out = batch.out + first + k * V::kLanes;
    (scaled(sums[k]) + (batch.is_first ? V(0) : V::load(out, lanes))).store(out, lanes);
  }
}

template <Slope kSlope, class T>
HWY_NOINLINE void add_batch(const Batch<T>& batch, i64 first, i64 end) {
  constexpr i64 kLanes = Vec<T>::kLanes;
  // A logarithm and a power fill the registers by themselves.
  if constexpr (kSlope != Slope::powers) {
    for (; first + kBlockVectors * kLanes <= end; first += kBlockVectors * kLanes) {
      add_block<kSlope, kBlockVectors>(batch, first, kLanes);
    }
  }
  for (; first < end; first += kLanes) add_block<kSlope, 1>(batch, first, end - first);
}

template <Slope kSlope, class T>
void run_task(const SlopePlan& plan, i64 task, Context& context) {
  const Pairing& pairing = plan.pairing;
  const i64 spans = ceil_div(plan.features, kTaskFeatures);
  const i64 first_feature = task % spans * kTaskFeatures;
  const i64 slice = task / spans % plan.slices;
  const i64 first_row = task / spans / plan.slices * kTaskRows;
  const i64 rows = std::min(kTaskRows, pairing.rows - first_row);
  Partners partners[kTaskRows];
  i64 most = 1;  // a row with no partners gets zeros
  for (i64 i = 0; i < rows; ++i) {
    partners[i] = Partners(plan, first_row + i, slice);
    most = std::max(most, partners[i].count());
  }
  Batch<T> batch;
  batch.power = static_cast<T>(plan.power);
  for (i64 done = 0; done < most; done += kBatchPartners) {
    for (i64 i = 0; i < rows; ++i) {
      const i64 row = first_row + i;
      batch.is_first = done == 0;
      batch.count = std::min(kBatchPartners, partners[i].count() - done);
      if (batch.count <= 0 && !batch.is_first) continue;
      batch.own = plan.own.as<T>() + row * plan.features;
      batch.out = plan.out.as<T>() + (slice * pairing.rows + row) * plan.features;
      batch.divisor = divisor_of<kSlope, T>(plan, row);
      for (i64 j = 0; j < batch.count; ++j) {
        const Pair pair = partners[i].at(pairing, done + j);
        batch.others[j] = plan.others.as<T>() + pair.other * plan.features;
        batch.factors[j] = factors_of<kSlope>(plan, read_pair<kSlope, T>(plan, row, pair));
      }
      add_batch<kSlope>(batch, first_feature,
                        std::min(first_feature + kTaskFeatures, plan.features));
    }
    if (done > 0) context.poll();
  }
}

i64 tasks_of_slice(const SlopePlan& plan) {
  return ceil_div(plan.pairing.rows, kTaskRows) * ceil_div(plan.features, kTaskFeatures);
}

i64 count_slices(const SlopePlan& plan) {
  return std::min(kEnoughTasks / tasks_of_slice(plan),
                  plan.pairing.partners / (4 * kBatchPartners));
}

void run_slopes(const SlopePlan& plan, Context& context) {
  const double work = static_cast<double>(plan.pairing.rows * (plan.features + 16)) *
                      static_cast<double>(plan.pairing.partners + 8);
  visit_slope(plan, [&]<class S, class T>(S, T) {
    parallel_for(context, tasks_of_slice(plan) * plan.slices, work,
                 [&](i64 task) { run_task<S::value, T>(plan, task, context); });
  });
}

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hl::cpu {

HWY_EXPORT(count_slices);
HWY_EXPORT(run_slopes);

i64 CpuGradients::slices_for(const SlopePlan& plan) const {
  return HWY_DYNAMIC_DISPATCH(count_slices)(plan);
}

void CpuGradients::slopes(const SlopePlan& plan, Context& context) {
  HWY_DYNAMIC_DISPATCH(run_slopes)(plan, context);
}

void CpuGradients::neighbour_gaps(const SlopePlan& plan, Context& context) {
  const Pairing& pairing = plan.pairing;
  const auto work = static_cast<double>(8 * pairing.rows * pairing.k * plan.features);
  visit_real(plan.real, [&]<class T>(T) {
    parallel_for(context, pairing.rows, work, [&](i64 row) {
      const Partners partners(plan, row, 0);
      const T* x = plan.own.as<T>() + row * plan.features;
      for (i64 j = 0; j < pairing.k; ++j) {
        const T* y = plan.others.as<T>() + partners.at(pairing, j).other * plan.features;
        plan.gaps.as<T>()[row * pairing.k + j] = static_cast<T>(std::transform_reduce(
            x, x + plan.features, y, 0.0, std::plus(), [](T a, T b) { return std::abs(a - b); }));
      }
    });
  });
}

void CpuGradients::sort(Address keys, i64 count, Address sorted, Address order,
                        Context& /*context*/) {
  const auto key_at = [&](i64 place) { return keys.as<i64>()[place]; };
  const std::span places(order.as<i64>(), count);
  std::iota(places.begin(), places.end(), 0);
  std::ranges::stable_sort(places, {}, key_at);
  std::ranges::transform(places, sorted.as<i64>(), key_at);
}

}  // namespace hl::cpu
#endif
