// The OpenCL loader, opened at run time so that hotloop loads where there is none.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <memory>
#include <string>
#include <type_traits>

namespace hl::opencl {

#define HL_OPENCL_FUNCTIONS(X)    \
  X(clBuildProgram)               \
  X(clCreateBuffer)               \
  X(clCreateCommandQueue)         \
  X(clCreateContext)              \
  X(clCreateKernel)               \
  X(clCreateProgramWithBinary)    \
  X(clCreateProgramWithSource)    \
  X(clEnqueueBarrierWithWaitList) \
  X(clEnqueueCopyBuffer)          \
  X(clEnqueueFillBuffer)          \
  X(clEnqueueMapBuffer)           \
  X(clEnqueueMarkerWithWaitList)  \
  X(clEnqueueNDRangeKernel)       \
  X(clEnqueueReadBuffer)          \
  X(clEnqueueUnmapMemObject)      \
  X(clEnqueueWriteBuffer)         \
  X(clFinish)                     \
  X(clFlush)                      \
  X(clGetCommandQueueInfo)        \
  X(clGetDeviceIDs)               \
  X(clGetDeviceInfo)              \
  X(clGetEventInfo)               \
  X(clGetMemObjectInfo)           \
  X(clGetPlatformIDs)             \
  X(clGetProgramBuildInfo)        \
  X(clGetProgramInfo)             \
  X(clReleaseCommandQueue)        \
  X(clReleaseContext)             \
  X(clReleaseEvent)               \
  X(clReleaseKernel)              \
  X(clReleaseMemObject)           \
  X(clReleaseProgram)             \
  X(clSetKernelArg)               \
  X(clWaitForEvents)

struct Driver {
#define HL_MEMBER(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  HL_OPENCL_FUNCTIONS(HL_MEMBER)
#undef HL_MEMBER
  std::string problem;  // empty if every function was found
};

const Driver& driver();

// Throws unless `status` is success. `action` completes "OpenCL could not ...".
void check(cl_int status, const char* action);

struct Releaser {
  void operator()(cl_command_queue queue) const { driver().clReleaseCommandQueue(queue); }
  void operator()(cl_context context) const { driver().clReleaseContext(context); }
  void operator()(cl_event event) const { driver().clReleaseEvent(event); }
  void operator()(cl_kernel kernel) const { driver().clReleaseKernel(kernel); }
  void operator()(cl_mem memory) const { driver().clReleaseMemObject(memory); }
  void operator()(cl_program program) const { driver().clReleaseProgram(program); }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser>;

// Calls a clCreate function, whose last parameter is its status.
template <class Create, class... Arguments>
auto create(const char* action, Create function, Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  auto handle = function(arguments..., &status);
  Owned<decltype(handle)> owned(handle);
  check(status, action);
  return owned;
}

// These call a clGet...Info function for a value of fixed size, or for a string.
template <class Value, class Query, class... Arguments>
Value query(Query function, Arguments... arguments) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): handles are pointers
  check(function(arguments..., sizeof(Value), &value, nullptr), "answer a query");
  return value;
}

template <class Query, class... Arguments>
std::string query_text(Query function, Arguments... arguments) {
  std::size_t size = 0;
  check(function(arguments..., 0, nullptr, &size), "answer a query");
  std::string text(size, '\0');
  check(function(arguments..., size, text.data(), nullptr), "answer a query");
  return text.substr(0, text.find('\0'));
}

}  // namespace hl::opencl
