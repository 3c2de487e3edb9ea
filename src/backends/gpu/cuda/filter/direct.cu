// The kernels of direct and separable filters.
#include "backends/gpu/cuda/filter/dialect.cuh"

namespace hl::cuda {
namespace shared_kernels {

template <class real, int THREADS = gpu::tuning::kStreamThreads>
struct Weights {
  static constexpr int kGroups = 1;
  HL_KERNEL_TYPES
#include "backends/gpu/filter/kernels/scale_weights.h"
};

template <class real, int RADIUS, bool DENSE, int ROWS = gpu::tuning::kSquareRows[RADIUS - 1],
          int THREADS = gpu::tuning::kSquareThreads>
struct Square {
  static constexpr int kGroups = gpu::tuning::square_groups(sizeof(real), RADIUS, DENSE);
  HL_KERNEL_TYPES
#include "backends/gpu/filter/kernels/small.h"
};

template <int RADIUS, int CHANNELS, class real = float, int THREADS = gpu::tuning::kSquareThreads>
struct Bytes {
  static constexpr int kGroups = gpu::tuning::byte_groups(RADIUS);
  HL_KERNEL_TYPES
#include "backends/gpu/filter/kernels/small_bytes.h"
};

void start_bytes(const Launch& launch, CudaBackend& backend, Context& context) {
  visit_among<1, 2, 3>(launch.variant.radius, [&](auto radius) {
    visit_among<1, 3, 4>(launch.variant.channels, [&](auto channels) {
      start<Bytes<decltype(radius)::value, decltype(channels)::value>>(launch, backend, context);
    });
  });
}

template <class real, bool SEPARABLE, bool LONG,
          int ROWS = gpu::tuning::tile_rows(sizeof(real), LONG),
          int THREADS = gpu::tuning::tile_threads(48 << 10, sizeof(real))>
struct Tiles {
  static constexpr int kGroups = gpu::tuning::tile_groups(THREADS);
  HL_KERNEL_TYPES
#include "backends/gpu/filter/kernels/tiled.h"
};

template <class real>
void start_sum(const Launch& launch, CudaBackend& backend, Context& context) {
  const Variant& variant = launch.variant;
  if (variant.kernel == Kernel::weights) return start<Weights<real>>(launch, backend, context);
  if (variant.kernel == Kernel::square) {
    return visit_among<1, 2, 3>(variant.radius, [&](auto radius) {
      constexpr int kRadius = decltype(radius)::value;
      if constexpr (sizeof(real) == 4 || kRadius <= gpu::tuning::kLargestTestedDoubleRadius) {
        if (!variant.is_dense) return start<Square<real, kRadius, false>>(launch, backend, context);
      }
      start<Square<real, kRadius, true>>(launch, backend, context);
    });
  }
  visit_among<0, 1>(variant.is_separable, [&](auto separable) {
    constexpr bool kSeparable = decltype(separable)::value;
    (variant.is_long ? start<Tiles<real, kSeparable, true>>
                     : start<Tiles<real, kSeparable, false>>)(launch, backend, context);
  });
}

}  // namespace shared_kernels

void CudaBackend::launch_filter(const gpu::Launch& launch, Context& context) {
  using namespace shared_kernels;
  const Kernel kernel = launch.variant.kernel;
  if (kernel == Kernel::fft || kernel == Kernel::fft_passes) {
    return start_fourier(launch, *this, context);
  }
  if (kernel == Kernel::verdict || kernel == Kernel::examine || kernel == Kernel::repair)
    return start_check(launch, *this, context);
  if (kernel == Kernel::missing || kernel == Kernel::exact)
    return start_pixelwise(launch, *this, context);
  if (kernel == Kernel::gradient || kernel == Kernel::border_adjoint)
    return start_gradient(launch, *this, context);
  if (kernel == Kernel::bytes) return start_bytes(launch, *this, context);
  (launch.variant.real == HL_F32 ? start_sum<float> : start_sum<double>)(launch, *this, context);
}

}  // namespace hl::cuda
