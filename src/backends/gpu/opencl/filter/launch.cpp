#include "backends/gpu/opencl/backend.hpp"

namespace hl::opencl {

void OpenClBackend::launch_filter(const gpu::Launch& filter, Context& context) {
  // In the order of gpu::Kernel.
  constexpr const char* kFiles[] = {
      "scale_weights", "small",       "cube",         "small_bytes",
      "tiled",         "box",         "fft",          "fft_passes",
      "fft_check",     "fft_examine", "fft_repair",   "missing_pixels",
      "exact_sums",    "gradient",    "fft_gradient", "border_adjoint"};
  const gpu::Variant& variant = filter.variant;
  // One program serves all the dtypes that its kernel does not convert.
  using enum gpu::Kernel;
  const auto is_among = [](auto value, std::initializer_list<decltype(value)> values) {
    return std::ranges::count(values, value) > 0;
  };
  const bool reads = !is_among(variant.kernel, {weights, missing, gpu::Kernel::border_adjoint}) &&
                     (filter.job.bank > 1 ||
                      !is_among(filter.job.stage, {gpu::kForward, gpu::kMiddle, gpu::kInverse,
                                                   gpu::kScatter, gpu::kVerdict}));
  const bool writes = is_among(variant.kernel, {square, bytes, tiles, box, examine, repair, exact});
  const auto dtype_for = [&](bool converts, i64 dtype) {
    return !converts || dtype == variant.real ? i64{variant.real} : is_unrolled_ ? dtype : 0;
  };
  // The first group's number, local memory and the job, and a buffer and an offset for each array.
  constexpr std::size_t kOtherBytes = 2 * sizeof(i64) + sizeof filter.job + sizeof filter.arrays;
  static_assert(kOtherBytes + sizeof(cl_mem) <= 1024, "OpenCL promises no more for arguments");
  const bool fits =
      kOtherBytes + sizeof filter.constants / sizeof(double) * size_of(variant.real) <=
      most_argument_bytes_;
  const KernelSpec spec = {
      join("backends/gpu/opencl/filter/dialect.cl backends/gpu/filter/kernels/",
           kFiles[static_cast<int>(variant.kernel)], ".h backends/gpu/opencl/filter/entry.cl"),
      "enter", variant.real,
      join("-DTHREADS=", variant.threads, " -DROWS=", variant.rows, " -DRADIUS=", variant.radius,
           " -DRADIX=", variant.radix,
           " -DSTAGE=", variant.kernel == fft && !info_.is_gpu ? filter.job.stage : variant.stage,
           " -DCHANNELS=", variant.channels, " -DDENSE=", int{variant.is_dense},
           " -DSEPARABLE=", int{variant.is_separable}, " -DLONG=", int{variant.is_long},
           " -DPACKED=", int{variant.is_packed}, " -DCONSTANTS_FIT=", int{fits},
           " -DIMAGE_DTYPE=", dtype_for(reads, filter.job.shape.image.dtype),
           " -DOUT_DTYPE=", dtype_for(writes, filter.job.shape.out.dtype)),
      variant.registers()};
  const gpu::Arrays& at = filter.arrays;
  const auto start = [&](const auto& constants) {
    launch(spec, {filter.job.groups, variant.threads, filter.thread_operations}, context, at.image,
           at.out, at.weights, at.flags, at.masks, at.records, at.sums, at.spectrum, at.buffer,
           filter.job, constants, LocalMemory{filter.shared_bytes});
  };
  visit_real(variant.real, [&]<class T>(T) {
    const gpu::Constants<T> constants = filter.constants_as<T>();
    fits ? start(constants)
         : start(constant_buffer({&constants, sizeof constants}, context.stream()).get());
  });
}

}  // namespace hl::opencl
