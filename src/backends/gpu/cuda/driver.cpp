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
    find(found.create_link, "cuLinkCreate_v2");
    find(found.add_to_link, "cuLinkAddData_v2");
    find(found.complete_link, "cuLinkComplete");
    find(found.destroy_link, "cuLinkDestroy");
    find(found.load_library, "cuLibraryLoadData");
    find(found.unload_library, "cuLibraryUnload");
    find(found.get_kernel, "cuLibraryGetKernel");
    find(found.get_function, "cuKernelGetFunction");
    find(found.launch, "cuLaunchKernel");
    return found;
  }();
  return kLoaded;
}

}  // namespace hl::cuda
