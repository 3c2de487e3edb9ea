// Builds kernels from the embedded sources, once for each context and set of defines, and keeps
// their binaries on disk.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "backends/gpu/opencl/driver.hpp"
#include "core/dtype.hpp"
#include "core/recent.hpp"

namespace hl::opencl {

// With a number after it, this names a source that is generated: one of kBuiltIns.
constexpr std::string_view kNetworkFile = "network-";
// This names the source that a KernelSpec generates.
constexpr std::string_view kGeneratedFile = "generated";

// `files` names embedded sources, with spaces between them. Their program begins with dialect.cl
// and the formulas, on `real`.
struct KernelSpec {
  std::string files;
  const char* name;
  hl_dtype real;
  std::string defines;
  int registers = 0;  // a cap for each work-item, where the compiler takes one
  std::function<std::string()> generate{};
  std::string key{};  // equal only for equal generated sources
};

struct Kernel {
  explicit Kernel(Owned<cl_kernel> made) : handle(std::move(made)) {}

  Owned<cl_kernel> handle;
  std::mutex in_use;  // a kernel holds its arguments, so only one thread may launch it at a time
};

class Programs {
 public:
  Programs(cl_device_id device, bool is_gpu, bool is_unrolled);
  std::shared_ptr<Kernel> kernel(cl_context context, const KernelSpec& spec);

 private:
  struct Program {
    Owned<cl_program> handle;  // which keeps its context, and so the key, alive
    std::map<std::string, std::shared_ptr<Kernel>> kernels;
  };

  Owned<cl_program> build(cl_context context, const KernelSpec& spec) const;
  Owned<cl_program> compile(cl_context context, const std::string& source,
                            const std::string& options, const KernelSpec& spec) const;
  Owned<cl_program> load(cl_context context, const std::string& binary,
                         const std::string& options) const;

  cl_device_id device_;
  bool is_nvidia_;
  std::string compiler_;
  std::string common_defines_;
  std::mutex mutex_;
  std::map<std::tuple<cl_context, std::string, hl_dtype, std::string>, Program> programs_;
  Recent<Kernel> generated_;
};

}  // namespace hl::opencl
