// Devices, memory, queues and launches.
#include "backends/gpu/opencl/backend.hpp"

namespace hl::opencl {
namespace {

// Spare buffers take at most this fraction of the device's memory.
constexpr int kSpareShare = 8;
constexpr std::size_t kMostSpares = 32;

// The devices of all platforms, in the loader's order.
std::vector<cl_device_id> list_devices() {
  const Driver& cl = driver();
  cl_uint count = 0;
  if (cl.clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<cl_platform_id> platforms(count);
  check(cl.clGetPlatformIDs(count, platforms.data(), nullptr), "list the platforms");
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : platforms) {
    if (cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    devices.resize(devices.size() + count);
    check(cl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count,
                            devices.data() + devices.size() - count, nullptr),
          "list the devices");
  }
  return devices;
}

bool is_gpu(cl_device_id device) {
  const auto type = query<cl_device_type>(driver().clGetDeviceInfo, device, CL_DEVICE_TYPE);
  return (type & CL_DEVICE_TYPE_GPU) != 0;
}

// This lets tests run a GPU's unrolled kernels on any device.
bool is_told_to_unroll() {
  const char* setting = std::getenv("HOTLOOP_OPENCL_UNROLLED");
  return setting != nullptr && std::string(setting) == "1";
}

DeviceInfo describe(cl_device_id device) {
  const auto ask = driver().clGetDeviceInfo;
  DeviceInfo info = {
      query_text(ask, device, CL_DEVICE_NAME),
      static_cast<i64>(query<cl_ulong>(ask, device, CL_DEVICE_GLOBAL_MEM_SIZE)), is_gpu(device),
      query_text(ask, device, CL_DEVICE_EXTENSIONS).find("cl_khr_fp64") != std::string::npos};
  const auto local = static_cast<i64>(query<cl_ulong>(ask, device, CL_DEVICE_LOCAL_MEM_SIZE));
  info.shared_bytes =
      gpu::usable_shared_bytes(std::min(local, tuning::kMostLocalBytes), tuning::kLeastLocalBytes) -
      tuning::kReservedLocalBytes;
  info.units = query<cl_uint>(ask, device, CL_DEVICE_MAX_COMPUTE_UNITS);
  info.float_costs = gpu::filter_costs(info.is_gpu ? tuning::kGpuFloatRates : tuning::kCpuRates,
                                       HL_F32, info.shared_bytes);
  info.double_costs = gpu::filter_costs(info.is_gpu ? tuning::kGpuDoubleRates : tuning::kCpuRates,
                                        HL_F64, info.shared_bytes);
  return info;
}

}  // namespace

OpenClBackend::OpenClBackend(cl_device_id device, DeviceInfo info)
    : GpuBackend(std::move(info)),
      device_(device),
      is_unrolled_(info_.is_gpu || is_told_to_unroll()),
      slice_operations_((info_.is_gpu ? tuning::kGpuSliceOperations : tuning::kCpuSliceOperations) *
                        static_cast<double>(info_.units)),
      can_divide_exactly_((query<cl_device_fp_config>(driver().clGetDeviceInfo, device,
                                                      CL_DEVICE_SINGLE_FP_CONFIG) &
                           CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0),
      context_(create("start the device", driver().clCreateContext, nullptr, 1, &device_, nullptr,
                      nullptr)),
      queue_(create("create a queue", driver().clCreateCommandQueue, context_.get(), device, 0)),
      programs_(device, info_.is_gpu, is_unrolled_) {}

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
    const std::lock_guard lock(spares_mutex_);
    const auto spare = std::ranges::find(spares_, bytes, &Spare::bytes);
    if (spare != spares_.end()) {
      cl_mem buffer = spare->buffer.release();
      spares_.erase(spare);
      spare_bytes_ -= bytes;
      return buffer;
    }
  }
  return create(join("allocate ", bytes, " bytes").c_str(), driver().clCreateBuffer,
                queue_of(stream).context, CL_MEM_READ_WRITE, bytes, nullptr)
      .release();
}

void OpenClBackend::release(void* memory, Stream stream) {
  Owned<cl_mem> buffer(static_cast<cl_mem>(memory));
  const auto ask = driver().clGetMemObjectInfo;
  if (stream != nullptr || query<cl_context>(ask, buffer.get(), CL_MEM_CONTEXT) != context_.get()) {
    return;
  }
  const auto bytes = static_cast<i64>(query<std::size_t>(ask, buffer.get(), CL_MEM_SIZE));
  const std::lock_guard lock(spares_mutex_);
  spares_.push_back({std::move(buffer), bytes});
  spare_bytes_ += bytes;
  while (spare_bytes_ > info_.memory / kSpareShare || spares_.size() > kMostSpares) {
    spare_bytes_ -= spares_.front().bytes;
    spares_.pop_front();
  }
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
  Kernel& kernel = programs_.kernel(queue.context, spec);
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
  launch_in_slices(*this, context, grid.groups, grid.thread_operations * grid.threads,
                   slice_operations_, launch_slice);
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
