/* Stands in front of the OpenCL loader, and changes its devices. The variables are read at each
 * call:
 *
 *   MOCK_CARD      "major minor units megahertz" of an NVIDIA GPU, whose kernels do nothing
 *   MOCK_LARGEST   the most bytes in one buffer
 *   MOCK_COMPILER  replaces the strings that name the device and its driver
 *   MOCK_FAIL      "function status count": the function fails once it has been called that often
 *   MOCK_ONCE      if set, it fails only once
 */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(dlopen("libRealOpenCL.so", RTLD_LAZY), #name))

long failures, compilations, launches, most_argument_bytes, calls;
static long argument_bytes;

static cl_int failure_of(const char* function) {
  const char* setting = getenv("MOCK_FAIL");
  if (setting == NULL || strncmp(setting, function, strlen(function)) != 0) return CL_SUCCESS;
  char* rest = NULL;
  const cl_int status = (cl_int)strtol(setting + strlen(function), &rest, 10);
  if (calls++ < strtol(rest, NULL, 10)) return CL_SUCCESS;
  if (failures > 0 && getenv("MOCK_ONCE") != NULL) return CL_SUCCESS;
  ++failures;
  return status;
}

static cl_uint number_of_card(int place) {
  char* rest = getenv("MOCK_CARD");
  long number = 0;
  for (int count = 0; rest != NULL && count <= place; ++count) number = strtol(rest, &rest, 10);
  return (cl_uint)number;
}

static cl_int answer(const char* text, size_t size, void* value, size_t* needed) {
  if (needed != NULL) *needed = strlen(text) + 1;
  for (size_t index = 0; index < size; ++index) ((char*)value)[index] = text[index];
  return CL_SUCCESS;
}

/* It splits a list in the environment, as the loader in CUDA's toolkit does. */
cl_int clGetPlatformIDs(cl_uint room, cl_platform_id* platforms, cl_uint* count) {
  const cl_int status = REAL(clGetPlatformIDs)(room, platforms, count);
  char* drivers = getenv("OCL_ICD_FILENAMES");
  if (room == 0 && drivers != NULL) drivers[strcspn(drivers, ":")] = 0;
  return status;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t size, void* value,
                       size_t* needed) {
  const cl_device_info numbers[] = {0x4000, 0x4001, CL_DEVICE_MAX_COMPUTE_UNITS,
                                    CL_DEVICE_MAX_CLOCK_FREQUENCY};
  const char* compiler = getenv("MOCK_COMPILER");
  const char* largest = getenv("MOCK_LARGEST");
  const int is_card = getenv("MOCK_CARD") != NULL;
  for (int place = 0; is_card && place < 4; ++place) {
    if (name != numbers[place]) continue;
    *(cl_uint*)value = number_of_card(place);
    return CL_SUCCESS;
  }
  if (is_card && name == CL_DEVICE_EXTENSIONS)
    return answer("cl_khr_fp64 cl_nv_device_attribute_query", size, value, needed);
  if (compiler &&
      (name == CL_DEVICE_NAME || name == CL_DEVICE_VERSION || name == CL_DRIVER_VERSION))
    return answer(compiler, size, value, needed);
  const cl_int status = REAL(clGetDeviceInfo)(device, name, size, value, needed);
  if (is_card && name == CL_DEVICE_TYPE) *(cl_device_type*)value = CL_DEVICE_TYPE_GPU;
  if (largest && name == CL_DEVICE_MAX_MEM_ALLOC_SIZE)
    *(cl_ulong*)value = strtoul(largest, NULL, 10);
  if (name == CL_DEVICE_MAX_PARAMETER_SIZE) *(size_t*)value = 1024;
  return status;
}

cl_context clCreateContext(const cl_context_properties* properties, cl_uint count,
                           const cl_device_id* devices,
                           void (*notify)(const char*, const void*, size_t, void*), void* user,
                           cl_int* status) {
  *status = failure_of("clCreateContext");
  return *status ? NULL : REAL(clCreateContext)(properties, count, devices, notify, user, status);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* status) {
  const char* largest = getenv("MOCK_LARGEST");
  *status = largest && size > strtoul(largest, NULL, 10) ? CL_INVALID_BUFFER_SIZE
                                                         : failure_of("clCreateBuffer");
  return *status ? NULL : REAL(clCreateBuffer)(context, flags, size, host, status);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** sources,
                                     const size_t* lengths, cl_int* status) {
  const char* idle = "kernel void enter() {}";
  ++compilations;
  return REAL(clCreateProgramWithSource)(context, count, getenv("MOCK_CARD") ? &idle : sources,
                                         lengths, status);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                      const char* options, void (*notify)(cl_program, void*), void* user) {
  const cl_int status = failure_of("clBuildProgram");
  if (getenv("MOCK_CARD")) options = "";
  return status ? status : REAL(clBuildProgram)(program, count, devices, options, notify, user);
}

cl_kernel clCreateKernel(cl_program program, const char* name, cl_int* status) {
  return REAL(clCreateKernel)(program, getenv("MOCK_CARD") ? "enter" : name, status);
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void* value) {
  argument_bytes = (index > 0 ? argument_bytes : 0) + (long)(value ? size : sizeof(void*));
  if (argument_bytes > most_argument_bytes) most_argument_bytes = argument_bytes;
  return getenv("MOCK_CARD") ? CL_SUCCESS : REAL(clSetKernelArg)(kernel, index, size, value);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                              const size_t* offset, const size_t* global, const size_t* local,
                              cl_uint count, const cl_event* after, cl_event* event) {
  ++launches;
  if (getenv("MOCK_CARD")) return failure_of("clEnqueueNDRangeKernel");
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, global, local, count, after,
                                      event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                           size_t size, void* to, cl_uint count, const cl_event* after,
                           cl_event* event) {
  const cl_int status = failure_of("clEnqueueReadBuffer");
  return status ? status
                : REAL(clEnqueueReadBuffer)(queue, buffer, blocks, offset, size, to, count, after,
                                            event);
}
