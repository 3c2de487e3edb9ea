// The gradients of distances.
#include "backends/gpu/cuda/distance/dialect.cuh"

namespace hl::cuda {
namespace shared_kernels {

#define HL_FORMULA HL_FUNCTION
#define HL_BY_PRECISION(single, wide) by_precision<real>(single, wide)

template <class real>
struct GradientTiles {
  HL_DISTANCE_TYPES(gradient_groups(GradientKernel::tiles, sizeof(real)))
#include "backends/gpu/distance/kernels/gradient_tiles.h"
};

template <class real>
struct GradientRows {
  HL_DISTANCE_TYPES(gradient_groups(GradientKernel::rows, sizeof(real)))
#include "backends/gpu/distance/kernels/gradient_rows.h"
};

template <class real>
struct Cityblocks {
  HL_DISTANCE_TYPES(gradient_groups(GradientKernel::cityblocks, sizeof(real)))
#include "backends/gpu/distance/kernels/gradient_cityblocks.h"
};

template <class K, int kGradient, class real = typename K::Real>
__global__ void __launch_bounds__(kDistanceThreads, K::kGroups)
    enter_gradient(i64 first_group, const __grid_constant__ DistanceGradientPlan plan) {
  extern __shared__ __align__(16) char shared[];
  const auto at = plan.operands<typename K::GradientOperands, real>(kGradient);
  K::run(&at, first_group + blockIdx.x, reinterpret_cast<real*>(shared));
}

}  // namespace shared_kernels

void CudaBackend::launch_gradient(const gpu::GradientLaunch& gradient, Context& context) {
  using namespace shared_kernels;
  using enum GradientKernel;
  const DistanceGradientPlan& plan = gradient.plan;
  const Grid grid = {gradient.groups, dim3(kDistanceThreads), gradient.thread_operations,
                     gradient.shared_bytes, plan.real};
  visit_real(plan.real, [&]<class T>(T) {
    if (gradient.kernel == cityblocks)
      return launch(enter_gradient<Cityblocks<T>, gradient_none>, grid, context, plan);
    visit_gradient(plan.shape.gradient, [&]<class G>(G) {
      launch(gradient.kernel == tiles ? enter_gradient<GradientTiles<T>, G::value>
                                      : enter_gradient<GradientRows<T>, G::value>,
             grid, context, plan);
    });
  });
}

}  // namespace hl::cuda
