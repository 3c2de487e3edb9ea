// Reads made-up trees of cgroups, since a test cannot count on being allowed real ones.
#include "core/process_limits.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace hl {
namespace {

using Files = std::initializer_list<std::pair<const char*, const char*>>;

// The files' paths start at /sys/fs/cgroup.
std::tuple<i64, i64, i64> limits_of(const char* memberships, Files files) {
  const std::filesystem::path root = testing::TempDir() + "cgroups" + std::to_string(getpid());
  const auto write = [](const std::filesystem::path& path, const char* text) {
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text;
  };
  write(root / "proc/self/cgroup", memberships);
  for (const auto& [path, text] : files) write(root / "sys/fs/cgroup" / path, text);
  const CgroupLimits limits = read_cgroups(root);
  std::filesystem::remove_all(root);
  return {limits.cores, limits.memory, limits.memory_left};
}

TEST(Cgroups, AJobIsBoundByTheTightestAboveIt) {
  EXPECT_EQ(limits_of("0::/slurm/job:7/step\n", {{"slurm/cpu.max", "6400000 100000\n"},
                                                 {"slurm/job:7/cpu.max", "250000 100000\n"},
                                                 {"slurm/job:7/memory.max", "1000\n"},
                                                 {"slurm/job:7/memory.current", "900\n"},
                                                 {"slurm/job:7/memory.stat",
                                                  "anon 600\ninactive_file 200\nactive_file 100\n"},
                                                 {"slurm/job:7/step/cpu.max", "max 100000\n"},
                                                 {"slurm/job:7/step/memory.max", "max\n"},
                                                 {"slurm/job:8/memory.max", "10\n"}}),
            std::tuple(3, 1000, 400));
}

TEST(Cgroups, AContainerOfVersion1HasItsOwnAtTheTop) {
  EXPECT_EQ(limits_of("5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc\n1:name=systemd:/\n",
                      {{"cpu,cpuacct/cpu.cfs_quota_us", "50000\n"},
                       {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
                       {"memory/memory.limit_in_bytes", "4096\n"},
                       {"memory/memory.usage_in_bytes", "5000\n"},
                       {"memory/memory.stat", "inactive_file 1\ntotal_inactive_file 1000\n"}}),
            std::tuple(1, 4096, 96));
}

TEST(Cgroups, MayBeUnlimitedOrAbsent) {
  const std::tuple none = {INT64_MAX, INT64_MAX, INT64_MAX};
  EXPECT_EQ(limits_of("", {}), none);
  EXPECT_EQ(limits_of("0::/\n", {{"cpu.max", "max 100000\n"}, {"memory.max", "max\n"}}), none);
  EXPECT_EQ(limits_of("4:cpu:/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"}}), none);
}

}  // namespace
}  // namespace hl
