// The tiled distance engine.
#include "backends/gpu/cuda/distance/dialect.cuh"

namespace hl::cuda::shared_kernels {

template <class F, class real>
struct Cdist {
  static constexpr TileShape kShape = {F::kInfo, sizeof(real)};
  static constexpr int ROWS = kShape.thread_rows;
  static constexpr int BUFFERS = kShape.buffers;
  HL_DISTANCE_TYPES(kShape.groups)
  HL_FORMULA_TRAITS
  HL_EXACT_TRAITS
#include "backends/gpu/distance/kernels/cdist.h"
};

void start_tiles(const DistanceLaunch& launch, CudaBackend& backend, Context& context) {
  visit_formula(launch.formula, launch.real, [&](auto formula, auto real) {
    using F = decltype(formula);
    if constexpr (F::kForTiles) start<Cdist<F, decltype(real)>>(launch, backend, context);
  });
}

}  // namespace hl::cuda::shared_kernels
