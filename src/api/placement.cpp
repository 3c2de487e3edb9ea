#include "api/placement.hpp"

#include <cstdlib>

#include "api/devices.hpp"

namespace hl {
namespace {

// Round figures for a current core, and for a GPU fed from pageable memory. Rates are per second.
constexpr double kHostBytes = 2e10;
constexpr double kGpuOperations = 5e12;
constexpr double kTransferBytes = 5e9;
constexpr double kGpuCallSeconds = 1e-4;
constexpr double kGpuStartSeconds = 0.7;

const Argument* resident_of(std::span<const Argument* const> arguments) {
  const Argument* resident = nullptr;
  for (const Argument* argument : arguments) {
    if (argument == nullptr || argument->on_host()) continue;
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

Placement quickest_place(Cost cost) {
  const double on_cpu =
      cost.operations / (kCoreOperations * cpu::default_threads()) + cost.bytes / kHostBytes;
  const double on_gpu = (any_gpu_started() ? kGpuCallSeconds : kGpuStartSeconds) +
                        cost.operations / kGpuOperations + cost.bytes / kTransferBytes;
  if (on_cpu <= on_gpu) return {kHost, "a GPU would not repay its transfers and start-up"};
  const std::optional<hl_device> gpu = first_gpu();
  if (!gpu) return {kHost, "there is no GPU with float64"};
  return {*gpu, "the job is large enough to repay a GPU's transfers and start-up"};
}

}  // namespace hl
