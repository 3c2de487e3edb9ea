// The Fourier kernels.
#include "backends/gpu/cuda/filter/dialect.cuh"

namespace hl::cuda::shared_kernels {

template <class real, int THREADS, int RADIX>
struct Fft {
  HL_KERNEL_TYPES(gpu::tuning::fft_groups(sizeof(real), THREADS, RADIX))
#include "backends/gpu/filter/kernels/fft.h"
};

template <class real, int THREADS, int RADIX>
struct FftGradient {
  HL_KERNEL_TYPES(gpu::tuning::fft_groups(sizeof(real), THREADS, RADIX))
#include "backends/gpu/filter/kernels/fft_gradient.h"
};

template <class real, int RADIX, int STAGE, int THREADS = gpu::tuning::kPassThreads>
struct Passes {
  HL_KERNEL_TYPES(gpu::tuning::fft_groups(sizeof(real), THREADS, RADIX))
#include "backends/gpu/filter/kernels/fft_passes.h"
};

template <class real, hl_dtype kDtype>
void start_for(const Launch& launch, CudaBackend& backend, Context& context) {
  const Variant& variant = launch.variant;
  if (variant.kernel == Kernel::fft_passes) {
    constexpr int kWidest = 1 << gpu::tuning::pass_levels(kDtype);
    return visit_among<2, 4, 8, 16, kWidest>(variant.radix, [&](auto radix) {
      visit_among<kGather, kForward, kScatter>(variant.stage, [&](auto stage) {
        start<Passes<real, decltype(radix)::value, decltype(stage)::value>>(launch, backend,
                                                                            context);
      });
    });
  }
  // Every CUDA device has the shared memory for the second block size, so the smallest is not
  // built.
  constexpr int kFirst = gpu::tuning::blocks_of(kDtype)[0].log_points();
  visit_among<1, 2, 3>(static_cast<int>(launch.job.log_block) - kFirst, [&](auto index) {
    constexpr gpu::tuning::Block kBlock = gpu::tuning::blocks_of(kDtype)[decltype(index)::value];
    if (variant.kernel == Kernel::fft_gradient)
      return start<FftGradient<real, kBlock.threads, kBlock.radix>>(launch, backend, context);
    start<Fft<real, kBlock.threads, kBlock.radix>>(launch, backend, context);
  });
}

void start_fourier(const Launch& launch, CudaBackend& backend, Context& context) {
  (launch.variant.real == HL_F32 ? start_for<float, HL_F32>
                                 : start_for<double, HL_F64>)(launch, backend, context);
}

}  // namespace hl::cuda::shared_kernels
