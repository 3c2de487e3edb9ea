// The distance kernels that stream through memory.
#include "backends/gpu/cuda/distance/dialect.cuh"

namespace hl::cuda {
namespace shared_kernels {

template <class F, class real>
struct Paired {
  HL_DISTANCE_TYPES(sizeof(real) == 4 ? 4 : 3)  // enough loads in flight
  HL_FORMULA_TRAITS
#include "backends/gpu/distance/kernels/paired.h"
};

template <class real>
struct Scan {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/scan.h"
};

template <class real>
struct Normalise {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/normalise.h"
};

template <class real>
struct Recode {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/recode.h"
};

template <class real>
struct Select {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/select.h"
};

template <class real>
struct MergeLists {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/merge_lists.h"
};

template <class real>
struct MergeBlock {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/merge_block.h"
};

template <class real>
struct Sort {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/sort.h"
};

template <class real>
struct Collect {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/collect.h"
};

template <class real>
struct Unpack {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/unpack.h"
};

template <class real>
struct DropSelf {
  HL_DISTANCE_TYPES(4)
#include "backends/gpu/distance/kernels/drop_self.h"
};

static void start_paired(const DistanceLaunch& launch, CudaBackend& backend, Context& context) {
  visit_formula(launch.formula, launch.real, [&](auto formula, auto real) {
    using F = decltype(formula);
    if constexpr (F::kForRows) start<Paired<F, decltype(real)>>(launch, backend, context);
  });
}

// In the order of DistanceKernel, up to the shortcuts' kernels.
template <class real>
constexpr std::array kStarters = {
    &start_paired,        &start_tiles,          &start<Scan<real>>,       &start<Normalise<real>>,
    &start<Recode<real>>, &start<Select<real>>,  &start<MergeLists<real>>, &start<MergeBlock<real>>,
    &start<Sort<float>>,  &start<Collect<real>>, &start<Unpack<real>>,     &start<DropSelf<real>>};

}  // namespace shared_kernels

void CudaBackend::launch_distance(const gpu::DistanceLaunch& distance, Context& context) {
  if (distance.user != nullptr) return launch_user_tiles(distance, context);
  using shared_kernels::kStarters;
  const auto& starters = distance.real == HL_F32 ? kStarters<float> : kStarters<double>;
  const auto number = static_cast<std::size_t>(distance.kernel);
  (number < starters.size() ? starters[number] : shared_kernels::start_shortcut)(distance, *this,
                                                                                 context);
}

}  // namespace hl::cuda
