#include "runtime/placement.hpp"

#include <cstdlib>

#include "runtime/devices.hpp"

namespace hl {
namespace {

// Fitted to `hotloop bench auto` on an H100 and 16 threads of a Xeon. Rates are per second.
constexpr double kCoreBytes = 1.2e10;
constexpr double kShareOfCore = 0.5;  // that a further thread adds, since two often share one
constexpr double kThreadsSeconds = 6e-5;
// malloc gives a result of this size new pages, which slow the CPU's kernels more than a transfer.
constexpr double kLeastNewBytes = 0x1p25;
constexpr double kNewBytes = 6e10;
constexpr double kGpuOperations = 1e13;
constexpr double kTransferBytes = 5e10;
constexpr double kUnsharedBytes = 4.5e6;  // up to which more threads do not speed a transfer up
constexpr double kGpuCallSeconds = 3e-5;
constexpr double kLaunchSeconds = 8e-6;
constexpr double kGpuStartSeconds = 0.7;

double seconds_on_cpu(const Cost& cost, double bytes, double result_bytes, double cores) {
  const double alone = std::max(cost.operations / kCoreOperations, bytes / kCoreBytes);
  const double serial = cost.serial / kCoreOperations;
  return std::min(alone, kThreadsSeconds + serial + (alone - serial) / cores) +
         (result_bytes >= kLeastNewBytes ? result_bytes / kNewBytes : 0);
}

// The host copies each byte to or from a pinned buffer.
double seconds_on_gpu(const Cost& cost, double bytes, double cores) {
  const double unshared = std::min(bytes, kUnsharedBytes);
  const double copying = (unshared + (bytes - unshared) / cores) / kCoreBytes;
  return (any_gpu_started() ? kGpuCallSeconds : kGpuStartSeconds) + cost.launches * kLaunchSeconds +
         copying + bytes / kTransferBytes + cost.operations / kGpuOperations;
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

Placement quickest_place(const Cost& cost, double bytes, double result_bytes, int threads) {
  const double cores = 1 + kShareOfCore * (threads - 1);
  if (seconds_on_cpu(cost, bytes, result_bytes, cores) <= seconds_on_gpu(cost, bytes, cores))
    return {kHost, "a GPU would not repay its transfers and start-up"};
  const std::optional<hl_device> gpu = first_gpu();
  if (!gpu) return {kHost, "there is no GPU with float64"};
  return {*gpu, "the job is large enough to repay a GPU's transfers and start-up"};
}

}  // namespace hl
