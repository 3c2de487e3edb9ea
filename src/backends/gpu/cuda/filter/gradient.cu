// The gradients of filters.
#include "backends/gpu/cuda/filter/dialect.cuh"

namespace hl::cuda::shared_kernels {

template <class real, int THREADS = gpu::tuning::kStreamThreads>
struct WeightsGradient {
  static constexpr int kGroups = gpu::tuning::weights_gradient_groups(sizeof(real));
  HL_KERNEL_TYPES
#include "backends/gpu/filter/kernels/gradient.h"
};

template <class real, int THREADS = gpu::tuning::kStreamThreads>
struct BorderAdjoint {
  static constexpr int kGroups = 1;
  HL_KERNEL_TYPES
#include "backends/gpu/filter/kernels/border_adjoint.h"
};

void start_gradient(const Launch& launch, CudaBackend& backend, Context& context) {
  visit_real(launch.variant.real, [&]<class T>(T) {
    if (launch.variant.kernel == Kernel::gradient)
      return start<WeightsGradient<T>>(launch, backend, context);
    start<BorderAdjoint<T>>(launch, backend, context);
  });
}

}  // namespace hl::cuda::shared_kernels
