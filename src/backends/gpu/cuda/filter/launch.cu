// Launches any filter kernel, and holds those that are too small for a file of their own.
#include "backends/gpu/cuda/filter/dialect.cuh"

namespace hl::cuda {
namespace shared_kernels {

template <class real, int STAGE, int THREADS = gpu::tuning::kStreamThreads>
struct MissingPixels {
  HL_KERNEL_TYPES(1)
#include "backends/gpu/filter/kernels/missing_pixels.h"
};

template <class real = double, int THREADS = gpu::tuning::kStreamThreads>
struct ExactSums {
  HL_KERNEL_TYPES(1)
#include "backends/gpu/filter/kernels/exact_sums.h"
};

template <class real, int THREADS = gpu::tuning::kStreamThreads>
struct WeightsGradient {
  HL_KERNEL_TYPES(gpu::tuning::weights_gradient_groups(sizeof(real)))
#include "backends/gpu/filter/kernels/gradient.h"
};

template <class real, int THREADS = gpu::tuning::kStreamThreads>
struct BorderAdjoint {
  HL_KERNEL_TYPES(1)
#include "backends/gpu/filter/kernels/border_adjoint.h"
};

template <class real, int THREADS = gpu::tuning::kStreamThreads>
struct Weights {
  HL_KERNEL_TYPES(1)
#include "backends/gpu/filter/kernels/scale_weights.h"
};

template <class real, int STAGE, int ROWS = kCell, int THREADS = gpu::tuning::kBoxThreads>
struct Boxes {
  HL_KERNEL_TYPES(gpu::tuning::box_groups(sizeof(real)))
#include "backends/gpu/filter/kernels/box.h"
};

template <class real>
auto* starter_of(const Variant& variant) {
  using enum Kernel;
  const Kernel kernel = variant.kernel;
  if (kernel == fft || kernel == fft_passes || kernel == fft_gradient) return &start_fourier;
  if (kernel == verdict || kernel == examine || kernel == repair) return &start_check;
  if (kernel == weights) return &start<Weights<real>>;
  if (kernel == exact) return &start<ExactSums<>>;
  if (kernel == gradient) return &start<WeightsGradient<real>>;
  if (kernel == Kernel::border_adjoint) return &start<BorderAdjoint<real>>;
  if (kernel == box && variant.stage == kSurvey) return &start<Boxes<real, kSurvey>>;
  if (kernel == box)
    return variant.rows == 1 ? &start<Boxes<real, kWhole, 1>> : &start<Boxes<real, kWhole>>;
  if (kernel != missing) return &start_sums;
  return variant.stage == kMask ? &start<MissingPixels<real, kMask>>
                                : &start<MissingPixels<real, kUnmask>>;
}

}  // namespace shared_kernels

void CudaBackend::launch_filter(const gpu::Launch& launch, Context& context) {
  visit_real(launch.variant.real, [&]<class T>(T) {
    shared_kernels::starter_of<T>(launch.variant)(launch, *this, context);
  });
}

}  // namespace hl::cuda
