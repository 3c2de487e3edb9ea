// Takes the place of the OpenCL loader under `oclgrind`, whose own library has all other functions.
//   SIMULATE_PLAIN_CPU   if set, the device says that it is a CPU, and has no float64
//   SOURCES_LOG          a file that gets each program's #line directives, which name its files
//   FRESH_BUFFERS        if set, no buffer is freed or used again
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>

// Oclgrind is preloaded, so the default search finds it first.
#define HL_OCLGRINDS(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_DEFAULT, #name))

extern "C" void LLVMParseCommandLineOptions(int count, const char* const* words, const char* about);

// Inlining a function that returns a struct leaves a hint on aliasing, which Oclgrind 21.10 takes
// for a call to an unknown function. Its compiler can be told to leave none.
__attribute__((constructor)) static void drop_aliasing_hints() {
  const char* const words[] = {"oclgrind", "-enable-noalias-to-md-conversion=false"};
  HL_OCLGRINDS(LLVMParseCommandLineOptions)(2, words, "");
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void* value,
                       size_t* needed) {
  const cl_int status = HL_OCLGRINDS(clGetDeviceInfo)(device, name, size, value, needed);
  if (status != CL_SUCCESS || value == nullptr || std::getenv("SIMULATE_PLAIN_CPU") == nullptr)
    return status;
  if (name == CL_DEVICE_TYPE) *static_cast<cl_device_type*>(value) = CL_DEVICE_TYPE_CPU;
  if (name == CL_DEVICE_EXTENSIONS) {
    constexpr const char* kDoubles = "cl_khr_fp64";
    char* found = std::strstr(static_cast<char*>(value), kDoubles);
    if (found != nullptr) std::memset(found, ' ', std::strlen(kDoubles));
  }
  return status;
}

// Oclgrind's record of a buffer's initialised bytes takes the size of the host's last write, and
// passes to the next buffer with the same number. Bytes beyond that size never count as written. So
// these two keep each number in use, and make hotloop take a spare buffer to be too small.
cl_int clReleaseMemObject(cl_mem buffer) {
  if (std::getenv("FRESH_BUFFERS") != nullptr) return CL_SUCCESS;
  return HL_OCLGRINDS(clReleaseMemObject)(buffer);
}

cl_int clGetMemObjectInfo(cl_mem buffer, cl_mem_info name, size_t size, void* value,
                          size_t* needed) {
  const cl_int status = HL_OCLGRINDS(clGetMemObjectInfo)(buffer, name, size, value, needed);
  if (name == CL_MEM_SIZE && value != nullptr && std::getenv("FRESH_BUFFERS") != nullptr)
    *static_cast<size_t*>(value) = 0;
  return status;
}

// hotloop's sources end in a null, and it compiles one only to run it.
cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** sources,
                                     const size_t* lengths, cl_int* status) {
  if (const char* path = std::getenv("SOURCES_LOG")) {
    std::ofstream log(path, std::ios::app);
    for (cl_uint index = 0; index < count; ++index) {
      std::istringstream text(sources[index]);
      for (std::string line; std::getline(text, line);) {
        if (line.starts_with("#line 1 ")) log << line << '\n';
      }
    }
  }
  return HL_OCLGRINDS(clCreateProgramWithSource)(context, count, sources, lengths, status);
}
