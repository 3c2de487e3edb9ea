#include "runtime/placement.hpp"

#include <cstdlib>
#include <map>

#include "runtime/devices.hpp"

namespace hl {
namespace {

// Fitted to `hotloop bench auto` on an H100 and 16 threads of a Xeon. Rates are per second.
constexpr double kShareOfCore = 0.5;  // that a further thread adds, since two often share one
constexpr double kThreadsSeconds = 6e-5;
// malloc gives a result of this size new pages, which slow the CPU's kernels more than a transfer.
constexpr double kLeastNewBytes = 0x1p25;
constexpr double kNewBytes = 6e10;
constexpr double kShareOfGpu = 0.3;       // of its peak rate
constexpr double kUnsharedBytes = 4.5e6;  // up to which more threads do not speed a transfer up
constexpr double kGpuCallSeconds = 3e-5;
constexpr double kLaunchSeconds = 8e-6;
constexpr double kGpuStartSeconds = 0.7;
constexpr double kFormulaSeconds = 0.2;  // to compile one

// A job that would not repay this GPU loads no driver.
constexpr Speed kFastestGpu = {1e14, 2, 1e13, 5e10};

constexpr const char* kNotRepaid = "a GPU would not repay its transfers and start-up";

double cores_for(const HostJob& job) { return 1 + kShareOfCore * (job.threads - 1); }

double seconds_on_cpu(const HostJob& job) {
  const Speed& core = info_of(kHost).speed;
  const double alone =
      std::max(job.cost.operations / core.operations, job.bytes / core.memory_bytes);
  const double serial = job.cost.serial / core.operations;
  return std::min(alone, kThreadsSeconds + serial + (alone - serial) / cores_for(job)) +
         (job.result_bytes >= kLeastNewBytes ? job.result_bytes / kNewBytes : 0);
}

// The host copies each byte to or from a pinned buffer.
double seconds_on_gpu(const HostJob& job, const Speed& gpu, bool is_ready) {
  const double unshared = std::min(job.bytes, kUnsharedBytes);
  const double copying =
      (unshared + (job.bytes - unshared) / cores_for(job)) / info_of(kHost).speed.memory_bytes;
  const double kernels =
      std::max(job.cost.operations / (kShareOfGpu * gpu.operations_in(job.cost.real)),
               job.bytes / gpu.memory_bytes);
  return (is_ready ? kGpuCallSeconds : kGpuStartSeconds) + job.cost.launches * kLaunchSeconds +
         copying + job.bytes / gpu.link_bytes + kernels;
}

double seconds_on(hl_device gpu, const HostJob& job) {
  const Speed& speed = info_of(gpu).speed;
  const double compiling = std::max(job.cost.launches * speed.compile_seconds,
                                    job.cost.is_formula ? kFormulaSeconds : 0);
  return seconds_on_gpu(job, speed, is_started(gpu)) +
         (compiling > 0 && !has_run(gpu, job.cost.kernels) ? compiling : 0);
}

bool can_start(hl_device gpu) {
  try {
    backend_of(gpu);
    return true;
  } catch (const Error& error) {
    if (!gives_way(gpu, error)) throw;
    note_failure(gpu);
    return false;
  }
}

const Argument* resident_of(std::span<const Argument* const> arguments) {
  const Argument* resident = nullptr;
  for (const Argument* argument : arguments) {
    if (argument->on_host()) continue;
    if (resident == nullptr) resident = argument;
    if (argument->device != resident->device) {
      fail(HL_ERROR_VALUE, resident->name, " is on ", name_of(resident->device), " but ",
           argument->name, " is on ", name_of(argument->device), "; move one of them");
    }
  }
  return resident;
}

}  // namespace

hl_device device_of(std::span<const Argument* const> arguments) {
  const Argument* resident = resident_of(arguments);
  return resident != nullptr ? resident->device : kHost;
}

std::optional<Placement> given_place(std::span<const Argument* const> arguments,
                                     const char* requested) {
  if (const Argument* resident = resident_of(arguments)) {
    const hl_device device = resident->device;
    if (requested != nullptr) {
      const DeviceName name = parse_device(requested, "device");
      if (name.kind != device.kind || name.index.value_or(device.index) != device.index) {
        fail(HL_ERROR_VALUE, "device is '", requested, "' but ", resident->name, " is on ",
             name_of(device), "; leave device out, or move the array");
      }
    }
    return Placement{device, "an array is already there"};
  }
  if (requested != nullptr) {
    return Placement{find_device(parse_device(requested, "device")), "the call names it"};
  }
  const char* preferred = std::getenv("HOTLOOP_DEVICE");
  if (preferred != nullptr && *preferred != '\0') {
    return Placement{find_device(parse_device(preferred, "HOTLOOP_DEVICE")),
                     "HOTLOOP_DEVICE names it"};
  }
  return std::nullopt;
}

Placement quickest_place(const HostJob& job, bool starts) {
  const double on_cpu = seconds_on_cpu(job);
  const bool is_any_ready = is_gpu_started(HL_DEVICE_CUDA) || is_gpu_started(HL_DEVICE_OPENCL);
  if (on_cpu <= seconds_on_gpu(job, kFastestGpu, is_any_ready)) return {kHost, kNotRepaid};
  bool has_slower_gpu = false;
  for (const hl_device_kind kind : {HL_DEVICE_CUDA, HL_DEVICE_OPENCL}) {
    // OpenCL would most likely offer the same card again.
    if (has_slower_gpu && !is_gpu_started(kind)) break;
    std::multimap<double, hl_device> by_time;
    for (const hl_device gpu : usable_gpus(kind)) by_time.emplace(seconds_on(gpu, job), gpu);
    for (const auto& [seconds, gpu] : by_time) {
      if (seconds >= on_cpu) {
        has_slower_gpu = true;
      } else if (!starts || can_start(gpu)) {
        return {gpu, "the job is large enough to repay a GPU's transfers and start-up"};
      }
    }
  }
  return {kHost,
          has_slower_gpu ? kNotRepaid : "no GPU with float64 is usable; see `hotloop devices`"};
}

// A lack of memory may be this job's alone.
bool gives_way(hl_device gpu, const Error& error) {
  if (error.status == HL_ERROR_DEVICE) note_failure(gpu);
  return error.status == HL_ERROR_DEVICE || error.status == HL_ERROR_MEMORY;
}

}  // namespace hl
