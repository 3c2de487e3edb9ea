// Memory, queues and launches.
#include "backends/gpu/opencl/backend.hpp"

#include "backends/gpu/opencl/device.hpp"

namespace hl::opencl {
namespace {

// This lets tests run a GPU's unrolled kernels on any device.
bool is_told_to_unroll() {
  const char* setting = std::getenv("HOTLOOP_OPENCL_UNROLLED");
  return setting != nullptr && std::string(setting) == "1";
}

}  // namespace

OpenClBackend::OpenClBackend(cl_device_id device, DeviceInfo info)
    : GpuBackend(std::move(info)),
      device_(device),
      is_unrolled_(info_.is_gpu || is_told_to_unroll()),
      most_argument_bytes_(
          query<std::size_t>(driver().clGetDeviceInfo, device, CL_DEVICE_MAX_PARAMETER_SIZE)),
      can_divide_exactly_((query<cl_device_fp_config>(driver().clGetDeviceInfo, device,
                                                      CL_DEVICE_SINGLE_FP_CONFIG) &
                           CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0),
      context_(create("start the device", driver().clCreateContext, nullptr, 1, &device_, nullptr,
                      nullptr)),
      queue_(create("create a queue", driver().clCreateCommandQueue, context_.get(), device, 0)),
      programs_(device, info_.is_gpu, is_unrolled_),
      spares_(info_.memory) {}

OpenClBackend::Queue OpenClBackend::queue_of(Stream stream) const {
  if (stream == nullptr || stream == HL_ALL_STREAMS) return {queue_.get(), context_.get()};
  auto* queue = static_cast<cl_command_queue>(stream);
  const auto ask = driver().clGetCommandQueueInfo;
  if (query<cl_device_id>(ask, queue, CL_QUEUE_DEVICE) != device_) {
    fail(HL_ERROR_VALUE, "the stream is a queue of another device than ", info_.model);
  }
  const auto properties = query<cl_command_queue_properties>(ask, queue, CL_QUEUE_PROPERTIES);
  if ((properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) != 0) {
    fail(HL_ERROR_VALUE, "the stream must be an in-order queue");
  }
  return {queue, query<cl_context>(ask, queue, CL_QUEUE_CONTEXT)};
}

void* OpenClBackend::allocate(i64 bytes, Stream stream) {
  bytes = std::max<i64>(bytes, 1);
  if (stream == nullptr) {
    if (std::optional<Spare> spare = spares_.take(bytes)) return spare->buffer.release();
  }
  const auto make = [&] {
    // Some drivers allow more than they report, so it is left to them to refuse.
    const std::string action =
        bytes > info_.largest_array
            ? join("allocate ", bytes, " bytes, where one array may have ", info_.largest_array)
            : join("allocate ", bytes, " bytes");
    return create(action.c_str(), driver().clCreateBuffer, queue_of(stream).context,
                  CL_MEM_READ_WRITE, bytes, nullptr)
        .release();
  };
  try {
    return make();
  } catch (const Error& error) {
    if (error.status != HL_ERROR_MEMORY || !spares_.clear()) throw;
  }
  return make();
}

// The driver keeps a released buffer until every queue has finished with it.
void OpenClBackend::release(void* memory, Stream stream) {
  Owned<cl_mem> buffer(static_cast<cl_mem>(memory));
  const auto ask = driver().clGetMemObjectInfo;
  if (stream != nullptr || query<cl_context>(ask, buffer.get(), CL_MEM_CONTEXT) != context_.get()) {
    return;
  }
  const auto bytes = static_cast<i64>(query<std::size_t>(ask, buffer.get(), CL_MEM_SIZE));
  spares_.keep({std::move(buffer), bytes});
}

Owned<cl_mem> OpenClBackend::constant_buffer(Bytes value, Stream stream) const {
  return create("pass a kernel its constants", driver().clCreateBuffer, queue_of(stream).context,
                CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, value.size,
                const_cast<void*>(value.first));
}

void OpenClBackend::synchronize(Stream stream) {
  check(driver().clFinish(queue_of(stream).handle), "finish its work");
}

void OpenClBackend::order(Stream waiter, Stream producer) {
  const Driver& cl = driver();
  cl_command_queue producing = queue_of(producer).handle;
  cl_event event = nullptr;
  check(cl.clEnqueueMarkerWithWaitList(producing, 0, nullptr, &event), "record an event");
  const Owned<cl_event> marker(event);
  check(cl.clFlush(producing), "flush a queue");
  check(cl.clEnqueueBarrierWithWaitList(queue_of(waiter).handle, 1, &event, nullptr),
        "wait for an event");
}

void OpenClBackend::launch_with(const KernelSpec& spec, const Grid& grid, Context& context,
                                std::span<const Bytes> arguments) {
  if (spec.real == HL_F64 && !info_.has_float64) {
    fail(HL_ERROR_DEVICE, info_.model,
         " has no float64, which this call needs; use float32 arrays, or another device");
  }
  const Driver& cl = driver();
  const Queue queue = queue_of(context.stream());
  const std::shared_ptr<Kernel> found = programs_.kernel(queue.context, spec);
  Kernel& kernel = *found;
  const auto launch_slice = [&](i64 first, i64 count) {
    const std::lock_guard lock(kernel.in_use);
    cl_uint index = 0;
    const auto set = [&](Bytes argument) {
      check(cl.clSetKernelArg(kernel.handle.get(), index++, argument.size, argument.first),
            "set a kernel's argument");
    };
    set({&first, sizeof first});
    std::ranges::for_each(arguments, set);
    const std::size_t local = grid.threads;
    const std::size_t global = local * count;
    check(cl.clEnqueueNDRangeKernel(queue.handle, kernel.handle.get(), 1, nullptr, &global, &local,
                                    0, nullptr, nullptr),
          "launch a kernel");
  };
  launch_in_slices(*this, info_, context, grid.groups, grid.thread_operations * grid.threads,
                   spec.real, launch_slice);
  check(cl.clFlush(queue.handle), "flush a queue");
}

Inventory discover() {
  if (!driver().problem.empty()) return {{}, driver().problem};
  Inventory inventory;
  for (cl_device_id device : list_devices()) inventory.devices.push_back(describe(device));
  inventory.problem =
      "the loader found no device; install your GPU's OpenCL driver, or pocl-opencl-icd for the "
      "CPU";
  return inventory;
}

std::unique_ptr<Backend> open(int index) {
  cl_device_id device = list_devices().at(index);
  return std::make_unique<OpenClBackend>(device, describe(device));
}

}  // namespace hl::opencl
