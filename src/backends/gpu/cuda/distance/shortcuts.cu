// The kernels of the screen and of the tree, but for the screen's products.
#include "backends/gpu/cuda/distance/dialect.cuh"

namespace hl::cuda::shared_kernels {

template <class real>
struct GatherFailed {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/gather_failed.h"
};

template <class real>
struct Centre {
  HL_DISTANCE_TYPES(1)
#include "backends/gpu/distance/kernels/centre.h"
};

template <class real>
struct ScreenRows {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/screen_rows.h"
};

template <class real>
struct ScreenLists {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/screen_lists.h"
};

template <class real>
struct Rank {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/rank.h"
};

template <class real>
struct TreeBuild {
  HL_DISTANCE_TYPES(2)
#include "backends/gpu/distance/kernels/tree_build.h"
};

template <class F, class real>
struct Pairs {
  HL_DISTANCE_TYPES(2)
  HL_FORMULA_TRAITS
  HL_EXACT_TRAITS
#include "backends/gpu/distance/kernels/pairs.h"
};

template <class F, class real>
struct TreeSearch {
  HL_DISTANCE_TYPES(sizeof(real) == 4 ? 3 : 2)
  HL_FORMULA_TRAITS
  HL_EXACT_TRAITS
#include "backends/gpu/distance/kernels/tree_search.h"
};

// These always check their results, so they take the formula for extreme values.
static void start_with_formula(const DistanceLaunch& launch, CudaBackend& backend,
                               Context& context) {
  visit_formula(launch.formula, launch.real, [&](auto formula, auto real) {
    using F = decltype(formula);
    constexpr bool kIsUsed = F::kIsForExtremes;
    if constexpr (kIsUsed && (F::kInfo.has(kForProducts) || F::kInfo.width == kProjectedWidth)) {
      if (launch.kernel == DistanceKernel::pairs)
        return start<Pairs<F, decltype(real)>>(launch, backend, context);
    }
    if constexpr (kIsUsed && F::kInfo.has(kForTrees))
      start<TreeSearch<F, decltype(real)>>(launch, backend, context);
  });
}

// In the order of DistanceKernel.
template <class real>
constexpr std::array kShortcutStarters = {&start<GatherFailed<float>>, &start<Centre<real>>,
                                          &start<ScreenRows<real>>,    &start_screen,
                                          &start<ScreenLists<float>>,  &start<Rank<real>>,
                                          &start<TreeBuild<real>>,     &start_with_formula,
                                          &start_with_formula};

void start_shortcut(const DistanceLaunch& launch, CudaBackend& backend, Context& context) {
  const auto& starters =
      launch.real == HL_F32 ? kShortcutStarters<float> : kShortcutStarters<double>;
  starters[static_cast<int>(launch.kernel) - static_cast<int>(DistanceKernel::gather_failed)](
      launch, backend, context);
}

}  // namespace hl::cuda::shared_kernels
