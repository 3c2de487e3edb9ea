#include "backends/gpu/opencl/driver.hpp"

#include <dlfcn.h>

#include "core/error.hpp"

namespace hl::opencl {
namespace {

Driver load() {
  Driver loaded;
  void* library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    loaded.problem =
        "the loader libOpenCL.so.1 was not found; install ocl-icd-libopencl1, and your GPU's "
        "OpenCL driver or pocl-opencl-icd";
    return loaded;
  }
#define HL_FIND(name)                                                       \
  loaded.name = reinterpret_cast<decltype(&::name)>(dlsym(library, #name)); \
  if (loaded.name == nullptr) loaded.problem = "the loader lacks " #name "; install OpenCL 1.2";
  HL_OPENCL_FUNCTIONS(HL_FIND)
#undef HL_FIND
  return loaded;
}

std::string name_of(cl_int status) {
  switch (status) {
#define HL_CASE(code) \
  case code:          \
    return #code;
    HL_CASE(CL_DEVICE_NOT_AVAILABLE)
    HL_CASE(CL_COMPILER_NOT_AVAILABLE)
    HL_CASE(CL_MEM_OBJECT_ALLOCATION_FAILURE)
    HL_CASE(CL_OUT_OF_RESOURCES)
    HL_CASE(CL_OUT_OF_HOST_MEMORY)
    HL_CASE(CL_INVALID_VALUE)
    HL_CASE(CL_INVALID_CONTEXT)
    HL_CASE(CL_INVALID_COMMAND_QUEUE)
    HL_CASE(CL_INVALID_MEM_OBJECT)
    HL_CASE(CL_INVALID_WORK_GROUP_SIZE)
    HL_CASE(CL_INVALID_BUFFER_SIZE)
#undef HL_CASE
    default:
      return join("error ", status);
  }
}

}  // namespace

const Driver& driver() {
  static const Driver* const loaded = new Driver(load());
  return *loaded;
}

void check(cl_int status, const char* action) {
  if (status == CL_SUCCESS) return;
  const bool is_memory = status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                         status == CL_OUT_OF_HOST_MEMORY || status == CL_INVALID_BUFFER_SIZE;
  fail(is_memory ? HL_ERROR_MEMORY : HL_ERROR_DEVICE, "OpenCL could not ", action, ": ",
       name_of(status));
}

}  // namespace hl::opencl
