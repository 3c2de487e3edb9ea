#include "backends/gpu/cuda/driver.hpp"

#include <dlfcn.h>

#include "core/error.hpp"

namespace hl::cuda {

const Driver& driver() {
  static const Driver kLoaded = [] {
    void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (library == nullptr) fail(HL_ERROR_DEVICE, "CUDA's driver, libcuda.so.1, was not found");
    Driver found = {};
    const auto find = [&]<class Function>(Function*& function, const char* name) {
      function = reinterpret_cast<Function*>(dlsym(library, name));
    };
    find(found.get_context, "cuCtxGetCurrent");
    find(found.set_context, "cuCtxSetCurrent");
    find(found.get_pointer_attribute, "cuPointerGetAttribute");
    find(found.record_context, "cuCtxRecordEvent");
    return found;
  }();
  return kLoaded;
}

}  // namespace hl::cuda
