// The devices of this process: found on first use, and started when first given work.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/backend.hpp"

namespace hl {

// A parsed name. "cuda" has no index.
struct DeviceName {
  int kind;
  std::optional<int> index;
};

DeviceName parse_device(std::string_view text, const char* argument);
hl_device find_device(DeviceName name);
std::string name_of(hl_device device);

// Throws unless the device is there. `argument` is what claims to be on it.
void check_device(hl_device device, const char* argument);

// The GPUs of one kind that can run every call, less those that have failed lately. This loads
// their driver.
std::vector<hl_device> usable_gpus(hl_device_kind kind);
void note_failure(hl_device device);

bool is_started(hl_device device);
bool is_gpu_started(hl_device_kind kind);

// Whether a device has run a job with these kernels (see Cost), and so compiled them.
bool has_run(hl_device device, std::size_t kernels);
void note_run(hl_device device, std::size_t kernels);

// This does not start the device.
const DeviceInfo& info_of(hl_device device);

Backend& backend_of(hl_device device);

// An OpenCL device that is no GPU compiles and runs its queued kernels on threads of this process.
bool has_queues_on_host();
void finish_queues_on_host() noexcept;

}  // namespace hl
