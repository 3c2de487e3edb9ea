#include "core/process_limits.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <thread>

namespace hl {
namespace {

// A file's number at `place`, unless there is none, or it is the -1 or "max" that means no limit.
std::optional<i64> number_in(const std::string& path, int place = 0) {
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  i64 number = 0;
  for (int count = 0; count <= place; ++count) file >> number;
  return file && number >= 0 ? std::optional(number) : std::nullopt;
}

// The number after a word, or 0.
i64 field_in(const std::string& path, const std::string& name) {
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  std::string word;
  while (file >> word && word != name) {
  }
  i64 number = 0;
  file >> number;
  return number;
}

// The names that the two versions of cgroups give their files and fields.
struct Names {
  const char *quota, *period;
  int period_place;
  const char *limit, *usage, *prefix;
};
constexpr Names kVersion1 = {"/cpu.cfs_quota_us",      "/cpu.cfs_period_us",     0,
                             "/memory.limit_in_bytes", "/memory.usage_in_bytes", "total_"};
constexpr Names kVersion2 = {"/cpu.max", "/cpu.max", 1, "/memory.max", "/memory.current", ""};

void tighten(CgroupLimits& limits, const std::string& folder, const Names& names) {
  if (const std::optional<i64> quota = number_in(folder + names.quota)) {
    const i64 period = number_in(folder + names.period, names.period_place).value_or(0);
    if (period > 0) limits.cores = std::clamp<i64>(ceil_div(*quota, period), 1, limits.cores);
  }
  if (const std::optional<i64> limit = number_in(folder + names.limit)) {
    i64 used = number_in(folder + names.usage).value_or(0);
    for (const char* cached : {"active_file", "inactive_file"})
      used -= field_in(folder + "/memory.stat", std::string(names.prefix) + cached);
    limits.memory = std::min(limits.memory, *limit);
    limits.memory_left = std::min(limits.memory_left, *limit - std::clamp<i64>(used, 0, *limit));
  }
}

}  // namespace

// A line is "number:controllers:path", with no controllers in version 2. A container may be told
// its path on the host while its own cgroup is mounted at the top, so the walk up finds that too.
CgroupLimits read_cgroups(const std::string& root) {
  CgroupLimits limits;
  std::ifstream list(root + "/proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(list, number, ':') &&
                                              std::getline(list, controllers, ':') &&
                                              std::getline(list, path);) {
    const bool is_relevant = controllers.empty() || controllers.find("cpu") != std::string::npos ||
                             controllers.find("memory") != std::string::npos;
    if (!is_relevant) continue;
    std::string mount = root + "/sys/fs/cgroup/";
    mount += controllers;
    for (path += '/'; path.starts_with('/');) {
      path.resize(path.rfind('/'));
      tighten(limits, mount + path, controllers.empty() ? kVersion2 : kVersion1);
    }
  }
  return limits;
}

int usable_cores() {
  cpu_set_t allowed;
  const i64 cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : std::max<i64>(std::thread::hardware_concurrency(), 1);
  return static_cast<int>(std::min(cores, read_cgroups().cores));
}

i64 usable_memory() {
  return std::min(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), read_cgroups().memory);
}

i64 available_memory() {
  const i64 kibibytes =
      field_in("/proc/meminfo", "MemAvailable:") + field_in("/proc/meminfo", "SwapFree:");
  return std::min(kibibytes > 0 ? kibibytes << 10 : usable_memory(), read_cgroups().memory_left);
}

}  // namespace hl
