// The filter kernels that take one pixel or one output at a time.
#include "backends/gpu/cuda/filter/dialect.cuh"

namespace hl::cuda::shared_kernels {

template <class real, int STAGE, int THREADS = gpu::tuning::kStreamThreads>
struct MissingPixels {
  static constexpr int kGroups = 1;
  HL_KERNEL_TYPES
#include "backends/gpu/filter/kernels/missing_pixels.h"
};

template <class real = double, int THREADS = gpu::tuning::kStreamThreads>
struct ExactSums {
  static constexpr int kGroups = 1;
  HL_KERNEL_TYPES
#include "backends/gpu/filter/kernels/exact_sums.h"
};

void start_pixelwise(const Launch& launch, CudaBackend& backend, Context& context) {
  if (launch.variant.kernel == Kernel::exact) return start<ExactSums<>>(launch, backend, context);
  visit_real(launch.variant.real, [&]<class real>(real) {
    (launch.variant.stage == kMask ? start<MissingPixels<real, kMask>>
                                   : start<MissingPixels<real, kUnmask>>)(launch, backend, context);
  });
}

}  // namespace hl::cuda::shared_kernels
