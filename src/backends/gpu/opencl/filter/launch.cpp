#include "backends/gpu/opencl/backend.hpp"

namespace hl::opencl {

void OpenClBackend::launch_filter(const gpu::Launch& filter, Context& context) {
  // In the order of gpu::Kernel.
  constexpr const char* kFiles[] = {"scale_weights", "small",          "small_bytes", "tiled",
                                    "fft",           "fft_passes",     "fft_check",   "fft_examine",
                                    "fft_repair",    "missing_pixels", "exact_sums",  "gradient",
                                    "border_adjoint"};
  const gpu::Variant& variant = filter.variant;
  // One program serves all the dtypes that its kernel does not convert.
  using enum gpu::Kernel;
  const auto is_among = [](auto value, std::initializer_list<decltype(value)> values) {
    return std::ranges::count(values, value) > 0;
  };
  const bool reads = !is_among(variant.kernel, {weights, missing, gpu::Kernel::border_adjoint}) &&
                     !is_among(filter.job.stage, {gpu::kForward, gpu::kMiddle, gpu::kInverse,
                                                  gpu::kScatter, gpu::kVerdict});
  const bool writes = is_among(variant.kernel, {square, bytes, tiles, examine, repair, exact});
  const auto dtype_for = [&](bool converts, i64 dtype) {
    return !converts || dtype == variant.real ? i64{variant.real} : is_unrolled_ ? dtype : 0;
  };
  const KernelSpec spec = {
      join("backends/gpu/opencl/filter/dialect.cl backends/gpu/filter/kernels/",
           kFiles[static_cast<int>(variant.kernel)], ".h backends/gpu/opencl/filter/entry.cl"),
      "enter", variant.real,
      join("-DTHREADS=", variant.threads, " -DROWS=", variant.rows, " -DRADIUS=", variant.radius,
           " -DRADIX=", variant.radix, " -DSTAGE=", variant.stage, " -DCHANNELS=", variant.channels,
           " -DDENSE=", int{variant.is_dense}, " -DSEPARABLE=", int{variant.is_separable},
           " -DLONG=", int{variant.is_long},
           " -DIMAGE_DTYPE=", dtype_for(reads, filter.job.shape.image.dtype),
           " -DOUT_DTYPE=", dtype_for(writes, filter.job.shape.out.dtype)),
      variant.registers()};
  const gpu::Arrays& at = filter.arrays;
  visit_real(variant.real, [&]<class T>(T) {
    launch(spec, {filter.job.groups, variant.threads, filter.thread_operations}, context, at.image,
           at.out, at.weights, at.flags, at.masks, at.records, at.sums, at.spectrum, at.buffer,
           filter.job, filter.constants_as<T>(), LocalMemory{filter.shared_bytes});
  });
}

}  // namespace hl::opencl
