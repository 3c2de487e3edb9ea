// The kernels of direct and separable filters.
#include "backends/gpu/cuda/filter/dialect.cuh"

namespace hl::cuda::shared_kernels {

template <class real, int RADIUS, bool DENSE, bool PACKED = false,
          int ROWS = gpu::tuning::kSquareRows[RADIUS - 1],
          int THREADS = gpu::tuning::kSquareThreads>
struct Square {
  HL_KERNEL_TYPES(gpu::tuning::square_groups(sizeof(real), RADIUS, DENSE))
#include "backends/gpu/filter/kernels/small.h"
};

template <class real, int RADIUS, bool DENSE, int ROWS = gpu::tuning::cube_rows(RADIUS),
          int THREADS = gpu::tuning::kSquareThreads>
struct Cube {
  HL_KERNEL_TYPES(gpu::tuning::cube_groups(RADIUS))
#include "backends/gpu/filter/kernels/cube.h"
};

template <int RADIUS, int CHANNELS, class real = float, int THREADS = gpu::tuning::kSquareThreads>
struct Bytes {
  HL_KERNEL_TYPES(gpu::tuning::byte_groups(RADIUS))
#include "backends/gpu/filter/kernels/small_bytes.h"
};

static void start_bytes(const Launch& launch, CudaBackend& backend, Context& context) {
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
  HL_KERNEL_TYPES(gpu::tuning::tile_groups(THREADS))
#include "backends/gpu/filter/kernels/tiled.h"
};

template <class real>
void start_sums_of(const Launch& launch, CudaBackend& backend, Context& context) {
  const Variant& variant = launch.variant;
  if (variant.kernel == Kernel::square) {
    return visit_among<1, 2, 3>(variant.radius, [&](auto radius) {
      constexpr int kRadius = decltype(radius)::value;
      if constexpr (sizeof(real) == 4 || kRadius <= gpu::tuning::kLargestTestedDoubleRadius) {
        if (variant.is_packed)
          return start<Square<real, kRadius, false, true>>(launch, backend, context);
        if (!variant.is_dense) return start<Square<real, kRadius, false>>(launch, backend, context);
      }
      start<Square<real, kRadius, true>>(launch, backend, context);
    });
  }
  if (variant.kernel == Kernel::cube) {
    return visit_among<1, 2, 3>(variant.radius, [&](auto radius) {
      constexpr int kRadius = decltype(radius)::value;
      if constexpr (kRadius <= gpu::tuning::largest_cube_radius(sizeof(real), true)) {
        (variant.is_dense ? start<Cube<real, kRadius, true>>
                          : start<Cube<real, kRadius, false>>)(launch, backend, context);
      }
    });
  }
  visit_among<0, 1>(variant.is_separable, [&](auto separable) {
    constexpr bool kSeparable = decltype(separable)::value;
    (variant.is_long ? start<Tiles<real, kSeparable, true>>
                     : start<Tiles<real, kSeparable, false>>)(launch, backend, context);
  });
}

void start_sums(const Launch& launch, CudaBackend& backend, Context& context) {
  (launch.variant.kernel == Kernel::bytes ? start_bytes
   : launch.variant.real == HL_F32        ? start_sums_of<float>
                                          : start_sums_of<double>)(launch, backend, context);
}

}  // namespace hl::cuda::shared_kernels
