// The calls of CUDA's driver that its runtime lacks, or would start a device for.
#pragma once

#include <cuda.h>

namespace hl::cuda {

struct Driver {
  CUresult (*get_context)(CUcontext* context);
  CUresult (*set_context)(CUcontext context);
  CUresult (*get_pointer_attribute)(void* value, CUpointer_attribute name, CUdeviceptr pointer);
  CUresult (*record_context)(CUcontext context, CUevent event);  // null before driver 555
  // For kernels that are compiled at run time.
  decltype(&cuLinkCreate) create_link = nullptr;
  decltype(&cuLinkAddData) add_to_link = nullptr;
  decltype(&cuLinkComplete) complete_link = nullptr;
  decltype(&cuLinkDestroy) destroy_link = nullptr;
  decltype(&cuLibraryLoadData) load_library = nullptr;
  decltype(&cuLibraryUnload) unload_library = nullptr;
  decltype(&cuLibraryGetKernel) get_kernel = nullptr;
  decltype(&cuKernelGetFunction) get_function = nullptr;
  decltype(&cuLaunchKernel) launch = nullptr;
};

// Only after the runtime has found a device, and so loaded the driver.
const Driver& driver();

}  // namespace hl::cuda
