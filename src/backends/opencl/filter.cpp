#include "backends/opencl/backend.hpp"

namespace hl::opencl {

void OpenClBackend::launch_filter(const gpu::Launch& filter, Context& context) {
  // In the order of gpu::Kernel.
  constexpr const char* kFiles[] = {"prepare.h",
                                    "square.h",
                                    "bytes.h",
                                    "lines.h slide.h tiles.h",
                                    "lines.h pairs.h fft.h",
                                    "lines.h pairs.h fft_passes.h"};
  const gpu::Variant& variant = filter.variant;
  // One program serves all dtypes for the kernels that touch no pixel.
  const bool is_inner = variant.kernel == gpu::Kernel::weights ||
                        filter.job.stage == gpu::kForward || filter.job.stage == gpu::kMiddle ||
                        filter.job.stage == gpu::kInverse;
  const auto dtype_of = [&](const Plane& plane) {
    return is_inner ? i64{variant.real} : plane.dtype;
  };
  const KernelSpec spec = {
      join("job.h filter_prelude.cl work.h ", kFiles[static_cast<int>(variant.kernel)],
           " filter.cl"),
      "enter", variant.real,
      join("-DTHREADS=", variant.threads, " -DROWS=", variant.rows, " -DRADIUS=", variant.radius,
           " -DRADIX=", variant.radix, " -DSTAGE=", variant.stage, " -DCHANNELS=", variant.channels,
           " -DDENSE=", int{variant.is_dense}, " -DSEPARABLE=", int{variant.is_separable},
           " -DLONG=", int{variant.is_long}, " -DIMAGE_DTYPE=", dtype_of(filter.job.shape.image),
           " -DOUT_DTYPE=", dtype_of(filter.job.shape.out)),
      variant.registers()};
  const gpu::Arrays& at = filter.arrays;
  visit_real(variant.real, [&]<class T>(T) {
    launch(spec, {filter.job.groups, variant.threads, filter.thread_operations}, context, at.image,
           at.out, at.weights, at.marks, at.spectrum, at.buffer, filter.job,
           filter.constants_as<T>(), LocalMemory{filter.shared_bytes});
  });
}

}  // namespace hl::opencl
