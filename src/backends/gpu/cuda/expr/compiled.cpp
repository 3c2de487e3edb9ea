#include "backends/gpu/cuda/expr/compiled.hpp"

#include "backends/gpu/cuda/driver.hpp"
#include "core/disk_cache.hpp"

namespace hl::cuda {
namespace {

// The driver and the runtime number their errors alike.
void check_driver(CUresult status, const char* action) {
  check(static_cast<cudaError_t>(status), action);
}

std::string compile(const std::string& text) {
  std::array<char, 2048> log{};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log.data(), same_bits<void*>(log.size() - 1)};
  CUlinkState state = nullptr;
  check_driver(driver().create_link(std::size(options), options, values, &state),
               "compile a formula");
  const std::unique_ptr<CUlinkState_st, CUresult (*)(CUlinkState)> owner(state,
                                                                         driver().destroy_link);
  void* binary = nullptr;
  std::size_t size = 0;
  CUresult status = driver().add_to_link(state, CU_JIT_INPUT_PTX, const_cast<char*>(text.c_str()),
                                         text.size() + 1, "formula", 0, nullptr, nullptr);
  if (status == CUDA_SUCCESS) status = driver().complete_link(state, &binary, &size);
  if (status != CUDA_SUCCESS && log[0] != '\0')
    fail(HL_ERROR_DEVICE, "CUDA could not compile a formula:\n", log.data());
  check_driver(status, "compile a formula");
  return {static_cast<const char*>(binary), size};
}

}  // namespace

// A library belongs to no context, so it serves any that the caller has made current.
class CompiledKernels::Kernel {
 public:
  Kernel(const Module& module, int major, int minor) {
    const BesideCapture allowed;
    int version = 0;
    check(cudaDriverGetVersion(&version), "describe the driver");
    const std::string key = join("CUDA ", version, " sm_", major, minor, '\n', module.text);
    const std::optional<std::string> cached = read_cached(key);
    if (cached && load(*cached, module.entry) == CUDA_SUCCESS) return;
    const std::string binary = compile(module.text);
    check_driver(load(binary, module.entry), "load a formula's kernel");
    write_cached(key, binary);
  }

  [[nodiscard]] CUfunction function() const { return reinterpret_cast<CUfunction>(kernel_); }

 private:
  // The kernel may still be queued, on any stream. Unloading waits for it.
  static void unload(CUlibrary library) { driver().unload_library(library); }

  CUresult load(const std::string& binary, const std::string& entry) {
    CUlibrary library = nullptr;
    CUresult status =
        driver().load_library(&library, binary.data(), nullptr, nullptr, 0, nullptr, nullptr, 0);
    if (status != CUDA_SUCCESS) return status;
    library_.reset(library);
    status = driver().get_kernel(&kernel_, library, entry.c_str());
    // This loads it into the current context now, while a failure can still be mended.
    CUfunction loaded = nullptr;
    return status == CUDA_SUCCESS ? driver().get_function(&loaded, kernel_) : status;
  }

  std::unique_ptr<CUlib_st, void (*)(CUlibrary)> library_{nullptr, unload};
  CUkernel kernel_ = nullptr;
};

CompiledKernels::CompiledKernels(int index) {
  check(cudaDeviceGetAttribute(&major_, cudaDevAttrComputeCapabilityMajor, index),
        "describe a device");
  check(cudaDeviceGetAttribute(&minor_, cudaDevAttrComputeCapabilityMinor, index),
        "describe a device");
}

void CompiledKernels::launch(const Launch& launch, cudaStream_t stream) {
  const bool is_captured = is_capturing(stream);
  // Dropping another kernel would wait for the device, which ends a capture.
  const std::shared_ptr<Kernel> kernel = kernels_.find(
      launch.key, [&] { return std::make_shared<Kernel>(launch.make(major_), major_, minor_); },
      !is_captured);
  if (is_captured) {
    const std::lock_guard lock(mutex_);
    captured_.insert(kernel);
  }
  check_driver(driver().launch(kernel->function(), launch.groups, 1, 1, launch.threads, 1, 1,
                               launch.shared_bytes, stream, launch.arguments, nullptr),
               "launch a kernel");
}

}  // namespace hl::cuda
