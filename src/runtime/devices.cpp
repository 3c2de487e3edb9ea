#include "runtime/devices.hpp"

#include <pthread.h>

#include <atomic>
#include <charconv>
#include <chrono>
#include <deque>
#include <mutex>
#include <set>

#include "core/process_limits.hpp"
#include "core/thread_pool.hpp"
#include "runtime/abi.hpp"

namespace hl {
namespace {

using Clock = std::chrono::steady_clock;

// Another process may give a card up, but finding that it has not takes up to a second.
constexpr std::chrono::seconds kTimePassedOver(30);

struct Driver {
  const char* name;
  Inventory (*discover)();
  std::unique_ptr<Backend> (*open)(int);
};

// In the order of hl_device_kind.
constexpr Driver kDrivers[] = {{"cpu", cpu::discover, cpu::open},
                               {"cuda", cuda::discover, cuda::open},
                               {"opencl", opencl::discover, opencl::open}};
constexpr int kKinds = std::size(kDrivers);

struct Device {
  std::string name;
  DeviceInfo info;
  std::mutex opening;
  std::atomic<Backend*> backend = nullptr;
  std::atomic<Clock::time_point> passed_over_until = Clock::time_point::min();
  std::mutex noting;
  std::set<std::size_t> kernels_run;
};

struct Kind {
  std::once_flag discovered;
  std::deque<Device> devices;
  std::string problem;
};

std::atomic<bool> gpu_started[kKinds];
std::atomic<bool> opencl_on_host_started = false;
std::atomic<bool> driver_loaded[kKinds];
std::atomic<bool> lost_to_fork[kKinds];

// A GPU driver's threads do not survive fork, and a call into it would hang or fail.
void after_fork() {
  for (const int kind : {HL_DEVICE_CUDA, HL_DEVICE_OPENCL}) {
    lost_to_fork[kind] = driver_loaded[kind].load();
    gpu_started[kind] = false;
  }
  opencl_on_host_started = false;
}
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, after_fork);

// A broken driver is no reason to lose the other kinds of device.
Inventory discover(const Driver& driver) {
  try {
    return driver.discover();
  } catch (const Error& error) {
    if (error.status == HL_ERROR_VALUE) throw;
    return {{}, error.what()};
  }
}

// Every use of a driver begins here.
Kind& kind_of_devices(int code) {
  // Never destroyed: the drivers may be gone by the time that static destructors run.
  static Kind* const kinds = new Kind[kKinds];
  check_code(code, kKinds - 1, "device kind");
  if (code != HL_DEVICE_CPU) begin_driver_use();
  if (lost_to_fork[code]) {
    static Kind* const lost = new Kind{
        {}, {}, "its driver was loaded before this process forked; start workers with 'spawn'"};
    return *lost;
  }
  Kind& kind = kinds[code];
  std::call_once(kind.discovered, [&] {
    driver_loaded[code] = true;
    kind.devices.clear();  // an earlier attempt may have run out of memory
    Inventory inventory = discover(kDrivers[code]);
    if (code != HL_DEVICE_CPU) guard_driver_at_exit();
    kind.problem = std::move(inventory.problem);
    for (DeviceInfo& info : inventory.devices) {
      const int index = static_cast<int>(kind.devices.size());
      Device& device = kind.devices.emplace_back();
      device.name = name_of(hl_device{code, index});
      device.info = std::move(info);
    }
  });
  return kind;
}

Device& device_at(hl_device device) {
  if (device == kHost) {  // the usual case of a tiny call
    static Device& host = kind_of_devices(HL_DEVICE_CPU).devices.front();
    return host;
  }
  Kind& kind = kind_of_devices(device.kind);
  const char* name = kDrivers[device.kind].name;
  if (kind.devices.empty()) fail(HL_ERROR_DEVICE, name, " is not available: ", kind.problem);
  if (device.index < 0 || device.index >= std::ssize(kind.devices)) {
    fail(HL_ERROR_DEVICE, "there is no device ", name, ":", device.index, "; the last is ",
         kind.devices.back().name);
  }
  return kind.devices[device.index];
}

std::optional<hl_device> first_gpu_of(int code) {
  const std::deque<Device>& devices = kind_of_devices(code).devices;
  const auto gpu = std::ranges::find_if(devices, [](const Device& it) { return it.info.is_gpu; });
  if (gpu == devices.end()) return std::nullopt;
  return hl_device{code, static_cast<int>(gpu - devices.begin())};
}

}  // namespace

DeviceName parse_device(std::string_view text, const char* argument) {
  const std::size_t colon = text.find(':');
  for (int kind = 0; kind < kKinds; ++kind) {
    if (text.substr(0, colon) != kDrivers[kind].name) continue;
    if (colon == std::string_view::npos) return {kind, std::nullopt};
    int index = -1;
    const char* end = text.data() + text.size();
    const bool is_number = std::from_chars(text.data() + colon + 1, end, index).ptr == end;
    if (is_number && index >= 0) return {kind, index};
  }
  fail(HL_ERROR_VALUE, argument, " is '", text,
       "'; use 'cpu', 'cuda' or 'opencl', with an index such as 'cuda:1' if there are several");
}

hl_device find_device(DeviceName name) {
  if (name.kind == HL_DEVICE_CPU && !name.index) return kHost;
  const hl_device device = name.index ? hl_device{name.kind, *name.index}
                                      : first_gpu_of(name.kind).value_or(hl_device{name.kind, 0});
  device_at(device);
  return device;
}

std::string name_of(hl_device device) {
  return device == kHost ? "cpu" : join(kDrivers[device.kind].name, ":", device.index);
}

void check_device(hl_device device, const char* argument) {
  if (device == kHost) return;
  try {
    device_at(device);
  } catch (const Error& error) {
    fail(error.status, "the device of ", argument, ": ", error.what());
  }
}

std::vector<hl_device> usable_gpus(hl_device_kind kind) {
  std::vector<hl_device> usable;
  int index = 0;
  for (const Device& it : kind_of_devices(kind).devices) {
    if (it.info.is_gpu && it.info.has_float64 && Clock::now() >= it.passed_over_until.load())
      usable.push_back({kind, index});
    ++index;
  }
  return usable;
}

void note_failure(hl_device device) {
  device_at(device).passed_over_until = Clock::now() + kTimePassedOver;
}

bool is_started(hl_device device) { return device_at(device).backend != nullptr; }
bool is_gpu_started(hl_device_kind kind) { return gpu_started[kind]; }

bool has_run(hl_device device, std::size_t kernels) {
  Device& found = device_at(device);
  const std::lock_guard lock(found.noting);
  return found.kernels_run.contains(kernels);
}

void note_run(hl_device device, std::size_t kernels) {
  Device& found = device_at(device);
  const std::lock_guard lock(found.noting);
  found.kernels_run.insert(kernels);
}

const DeviceInfo& info_of(hl_device device) { return device_at(device).info; }

Backend& backend_of(hl_device device) {
  Device& found = device_at(device);
  if (found.backend == nullptr) {
    const std::lock_guard lock(found.opening);
    if (found.backend == nullptr)
      found.backend = kDrivers[device.kind].open(device.index).release();
    if (found.info.is_gpu) gpu_started[device.kind] = true;
    if (!found.info.is_gpu && device.kind == HL_DEVICE_OPENCL) opencl_on_host_started = true;
    if (device != kHost) guard_driver_at_exit();
  }
  return *found.backend;
}

bool has_queues_on_host() { return opencl_on_host_started; }

void finish_queues_on_host() noexcept {
  try {
    for (const Device& device : kind_of_devices(HL_DEVICE_OPENCL).devices) {
      Backend* backend = device.backend;
      if (backend != nullptr && !device.info.is_gpu) backend->synchronize(nullptr);
    }
  } catch (const std::exception&) {
    // A failed device runs nothing more.
  }
}

}  // namespace hl

using namespace hl;

int hl_device_count(int kind, int* count) {
  return entry("devices", [&] {
    required(count, "count") = static_cast<int>(kind_of_devices(kind).devices.size());
  });
}

int hl_device_find(const char* name, hl_device* device) {
  return entry("devices", [&] {
    required(device, "device") = find_device(parse_device(&required(name, "name"), "device"));
  });
}

int hl_device_of_cuda_pointer(const void* pointer, hl_device* device) {
  return entry("devices", [&] {
    device_at({HL_DEVICE_CUDA, 0});
    required(device, "device") = {HL_DEVICE_CUDA, cuda::owner_of(pointer)};
  });
}

void hl_device_info_init(hl_device_info* info, size_t size) { init_sized(info, size); }

int hl_device_describe(hl_device device, hl_device_info* info) {
  return entry("devices", [&] {
    const Device& found = device_at(device);
    write_sized(info,
                {0, found.name.c_str(), found.info.model.c_str(), found.info.memory,
                 found.info.is_gpu, found.info.has_float64},
                "info");
  });
}

int hl_set_num_threads(int count) {
  return entry("set_num_threads", [&] {
    if (count < 0) fail(HL_ERROR_VALUE, "the count is negative: ", count);
    set_default_threads(count);
  });
}

int hl_get_num_threads() {
  int count = 0;
  entry("get_num_threads", [&] { count = default_threads(); });
  return count;
}

int hl_available_memory(int64_t* bytes) {
  return entry("available_memory", [&] { required(bytes, "bytes") = available_memory(); });
}

int hl_synchronize(hl_device device, void* stream) {
  return entry("synchronize", [&] { backend_of(device).synchronize(stream); });
}

int hl_stream_wait(hl_device device, void* waiter, void* producer) {
  return entry("stream_wait", [&] {
    if (waiter != producer) backend_of(device).order(waiter, producer);
  });
}
