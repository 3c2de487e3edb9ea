// The CUDA back end's devices and memory, on made-up machines. See cuda_mock.hpp.
#include <gtest/gtest.h>

#include "backends/gpu/cuda/memory.hpp"
#include "cuda_mock.hpp"

namespace tests {
namespace {

using hl::i64;
using hl::cuda::DeviceMemory;

constexpr i64 kMegabyte = 1 << 20;
constexpr i64 kCardBytes = 8000 * kMegabyte;
constexpr Card kRtx3060 = {8, 6, 28, 1777, 7501, 192, 64};
constexpr Card kV100 = {7, 0, 80, 1530, 877, 4096, 2};
constexpr Card kVirtual = {8, 0, 108, 0, 0, 0, 2, false};

cudaStream_t stream(std::uintptr_t number) { return reinterpret_cast<cudaStream_t>(16 * number); }

// The figures on the right are NVIDIA's, with a multiply-add as two operations.
TEST(CudaCards, AreAsFastAsTheirMakerSays) {
  machine = {{kRtx3060, kV100, kVirtual}};
  const std::vector<hl::DeviceInfo> cards = hl::cuda::list_cards().devices;
  EXPECT_NEAR(2 * cards[0].speed.operations / 12.7e12, 1, 0.01);
  EXPECT_NEAR(cards[0].speed.operations_in(HL_F64) / 0.199e12, 1, 0.01);
  EXPECT_NEAR(cards[0].speed.memory_bytes / 360e9, 1, 0.01);
  EXPECT_NEAR(2 * cards[1].speed.operations / 15.7e12, 1, 0.01);
  EXPECT_NEAR(cards[1].speed.operations_in(HL_F64) / 7.8e12, 1, 0.01);
  EXPECT_NEAR(cards[1].speed.memory_bytes / 900e9, 1, 0.01);
  EXPECT_GT(std::min(cards[2].speed.operations, cards[2].speed.memory_bytes), 0);
  EXPECT_TRUE(cards[0].has_half_products && !cards[0].has_double_products);
  EXPECT_FALSE(cards[1].has_half_products);
  EXPECT_TRUE(machine.started.empty());
}

TEST(CudaCards, WorkOnTheSecondLeavesTheFirstAlone) {
  for (const Card& second : {kV100, kVirtual}) {
    machine = {{kV100, second}};
    {
      DeviceMemory memory(1, kCardBytes);
      memory.release(memory.allocate(100, nullptr), HL_ALL_STREAMS);
      const std::unique_ptr<hl::PinnedBuffer> pinned = hl::cuda::pin_for(1, 100);
      pinned->upload({}, 100, nullptr);
      pinned->wait();
      EXPECT_EQ(hl::cuda::owner_of(reinterpret_cast<void*>(1)), 1);
    }
    EXPECT_EQ(machine.started, std::set{1});
    EXPECT_EQ(machine.current, -1);
  }
  machine.current = 0;
  const DeviceMemory memory(1, kCardBytes);
  EXPECT_EQ(machine.current, 0);
}

TEST(CudaCards, OneThatWillNotStartSaysWhy) {
  for (const auto& [refusal, cause] : {std::pair(cudaErrorDevicesUnavailable, "another process"),
                                       std::pair(cudaErrorMemoryAllocation, "out of memory")}) {
    machine = {{kV100}};
    machine.cards[0].refusal = refusal;
    std::string message;
    try {
      const DeviceMemory memory(0, kCardBytes);
    } catch (const hl::Error& error) {
      message = error.what();
    }
    EXPECT_NE(message.find(cause), std::string::npos) << message;
  }
}

TEST(CudaCards, WithoutPoolsMemoryIsReusedInStreamOrder) {
  machine = {{kVirtual}};
  DeviceMemory memory(0, kCardBytes);
  void* first = memory.allocate(100 * kMegabyte, stream(1));
  memory.release(first, stream(1));
  EXPECT_NE(memory.allocate(10, stream(2)), first);
  EXPECT_EQ(memory.allocate(80 * kMegabyte, stream(2)), first);
  EXPECT_EQ(machine.waits, (decltype(machine.waits){{stream(2), stream(1)}}));
  EXPECT_EQ(machine.synchronizations, 0);
}

TEST(CudaCards, SpareMemoryMakesWayForLargerJobsAndOnAFullCard) {
  machine = {{kVirtual}};
  DeviceMemory memory(0, kCardBytes);
  for (const i64 megabytes : {100, 200, 900}) {
    memory.release(memory.allocate(megabytes * kMegabyte, nullptr), nullptr);
    EXPECT_EQ(machine.allocations.size(), 1);
  }
  memory.allocate(300 * kMegabyte, nullptr);
  EXPECT_THROW(memory.allocate(900 * kMegabyte, nullptr), hl::Error);
}

TEST(CudaCards, SharedMemoryIsFreedAfterAllStreamsWithAWaitOnlyOnOldDrivers) {
  for (const int version : {535, 580}) {
    machine = {{kV100}};
    set_driver_version(version);
    DeviceMemory memory(0, kCardBytes);
    memory.release(memory.allocate(100, nullptr), HL_ALL_STREAMS);
    EXPECT_EQ(machine.synchronizations, version == 535 ? 1 : 0);
    EXPECT_EQ(machine.waits.size(), version == 535 ? 0 : 1);
  }
}

}  // namespace
}  // namespace tests
