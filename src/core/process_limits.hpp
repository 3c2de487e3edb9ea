// How much of the machine this process may use. A container or a cluster's scheduler sets that in
// the process's cgroup or in one above it, while the system goes on reporting the whole machine.
#pragma once

#include <string>

#include "core/portable.hpp"

namespace hl {

// Each is the tightest among the cgroups, and INT64_MAX where none sets one.
struct CgroupLimits {
  i64 cores = INT64_MAX;  // the quota, rounded up
  i64 memory = INT64_MAX;
  i64 memory_left = INT64_MAX;  // cached files count as free
};

// `root` is put before every path.
CgroupLimits read_cgroups(const std::string& root = "");

// The cores that affinity and the quota allow.
int usable_cores();

i64 usable_memory();

// What can still be taken without the process being killed.
i64 available_memory();

}  // namespace hl
