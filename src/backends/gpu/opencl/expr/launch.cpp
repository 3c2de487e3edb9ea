#include "backends/gpu/opencl/backend.hpp"
#include "backends/gpu/opencl/expr/source.hpp"

namespace hl::opencl {

void OpenClBackend::launch_generated(const gpu::GeneratedLaunch& generated, Context& context) {
  KernelSpec spec = {std::string(kGeneratedFile), "enter", generated.real, exact_division()};
  spec.key = generated.key;
  spec.generate = [&] { return source_of(generated); };
  std::vector<Bytes> arguments;
  for (void* const& array : generated.arrays) append(arguments, array);
  arguments.push_back({generated.words.data(), generated.words.size() * sizeof(i64)});
  launch_with(spec, {generated.groups, gpu::kGeneratedThreads, generated.thread_operations},
              context, arguments);
}

}  // namespace hl::opencl
