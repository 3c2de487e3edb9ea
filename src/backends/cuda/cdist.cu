// The tiled distance engine.
#include "backends/cuda/distance.cuh"

namespace hl::cuda::shared_kernels {

template <class F, class real>
struct Cdist {
  static constexpr TileShape kShape = {F::kInfo, sizeof(real)};
  static constexpr int kGroups = kShape.groups;
  static constexpr int ROWS = kShape.thread_rows;
  static constexpr int BUFFERS = kShape.buffers;
  HL_DISTANCE_TYPES
  HL_FORMULA_TRAITS
#include "backends/gpu/kernels/operands.h"
// After operands.h.
#include "backends/gpu/kernels/endings.h"
// After endings.h.
#include "backends/gpu/kernels/cdist.h"
};

void start_tiles(const DistanceLaunch& launch, CudaBackend& backend, Context& context) {
  visit_formula(launch.formula, [&](auto formula) {
    using F = decltype(formula);
    if constexpr (F::kForTiles) {
      (launch.real == HL_F32 ? start<Cdist<F, float>> : start<Cdist<F, double>>)(launch, backend,
                                                                                 context);
    }
  });
}

}  // namespace hl::cuda::shared_kernels
