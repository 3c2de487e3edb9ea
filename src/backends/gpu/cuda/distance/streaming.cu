// The distance kernels that stream through memory.
#include "backends/gpu/cuda/distance/dialect.cuh"

namespace hl::cuda {
namespace shared_kernels {

template <class F, class real>
struct Paired {
  static constexpr int kGroups = sizeof(real) == 4 ? 4 : 3;  // enough loads in flight
  HL_DISTANCE_TYPES
  HL_FORMULA_TRAITS
#include "backends/gpu/distance/kernels/paired.h"
};

template <class real>
struct Scan {
  static constexpr int kGroups = 4;
  HL_DISTANCE_TYPES
#include "backends/gpu/distance/kernels/scan.h"
};

template <class real>
struct Normalise {
  static constexpr int kGroups = 4;
  HL_DISTANCE_TYPES
#include "backends/gpu/distance/kernels/normalise.h"
};

template <class real>
struct Recode {
  static constexpr int kGroups = 4;
  HL_DISTANCE_TYPES
#include "backends/gpu/distance/kernels/recode.h"
};

template <class real>
struct Select {
  static constexpr int kGroups = 4;
  HL_DISTANCE_TYPES
#include "backends/gpu/distance/kernels/select.h"
};

template <class real>
struct Merge {
  static constexpr int kGroups = 4;
  HL_DISTANCE_TYPES
#include "backends/gpu/distance/kernels/merge_lists.h"
};

template <class real>
struct Extend {
  static constexpr int kGroups = 4;
  HL_DISTANCE_TYPES
#include "backends/gpu/distance/kernels/merge_block.h"
};

static void start_pairs(const DistanceLaunch& launch, CudaBackend& backend, Context& context) {
  visit_formula(launch.formula, launch.real, [&](auto formula, auto real) {
    using F = decltype(formula);
    if constexpr (F::kForRows) start<Paired<F, decltype(real)>>(launch, backend, context);
  });
}

template <class real>
void start_any(const DistanceLaunch& launch, CudaBackend& backend, Context& context) {
  switch (launch.kernel) {
    case DistanceKernel::paired:
      return start_pairs(launch, backend, context);
    case DistanceKernel::cdist:
      return start_tiles(launch, backend, context);
    case DistanceKernel::scan:
      return start<Scan<real>>(launch, backend, context);
    case DistanceKernel::normalise:
      return start<Normalise<real>>(launch, backend, context);
    case DistanceKernel::recode:
      return start<Recode<real>>(launch, backend, context);
    case DistanceKernel::select:
      return start<Select<real>>(launch, backend, context);
    case DistanceKernel::merge:
      return start<Merge<real>>(launch, backend, context);
    case DistanceKernel::extend:
      return start<Extend<real>>(launch, backend, context);
  }
}

}  // namespace shared_kernels

void CudaBackend::launch_distance(const gpu::DistanceLaunch& distance, Context& context) {
  using shared_kernels::start_any;
  (distance.real == HL_F32 ? start_any<float> : start_any<double>)(distance, *this, context);
}

}  // namespace hl::cuda
