// The OpenCL back end. Each family of operations has its launches in the folder of its name.
#pragma once

#include <list>
#include <span>

#include "backends/gpu/backend.hpp"
#include "backends/gpu/opencl/programs.hpp"
#include "backends/gpu/opencl/tuning.hpp"
#include "backends/gpu/spares.hpp"
#include "formulas/scalar.hpp"

namespace hl::opencl {

struct Grid {
  i64 groups;
  int threads;
  double thread_operations;
};

// The argument for a kernel's pointer to local memory.
struct LocalMemory {
  i64 bytes;
};

// A grid with one work-item for each of `items`, for kernels that stream through memory.
inline Grid thread_each(i64 items, double thread_operations = 100) {
  return {ceil_div(items, tuning::kStreamThreads), tuning::kStreamThreads, thread_operations};
}

class OpenClBackend final : public gpu::GpuBackend {
 public:
  OpenClBackend(cl_device_id device, DeviceInfo info);

  void* allocate(i64 bytes, Stream stream) override;
  void release(void* memory, Stream stream) override;
  void synchronize(Stream stream) override;
  void order(Stream waiter, Stream producer) override;

  void upload(Address to, const std::byte* from, i64 bytes, Context& context) override;
  void download(std::byte* to, Address from, i64 bytes, Context& context) override;
  std::unique_ptr<PinnedBuffer> pin(i64 bytes) override;

  void copy(const CopyPlan& plan, Context& context) override;
  void transpose(const TransposePlan& plan, Context& context) override;
  void copy_where(const MaskedCopyPlan& plan, Context& context) override;
  void elementwise(const ElementwisePlan& plan, Context& context) override;
  void launch_distance(const gpu::DistanceLaunch& distance, Context& context) override;
  void launch_generated(const gpu::GeneratedLaunch& generated, Context& context) override;
  void launch_rank(const gpu::RankLaunch& rank, Context& context) override;
  [[nodiscard]] gpu::ScreenShape screen_shape(i64 queries) const override;

  // Grids are 1-D, and every kernel takes the number of its launch's first group, then `arguments`.
  // An Address is two of them: the buffer and the offset.
  template <class... Arguments>
  void launch(const KernelSpec& spec, const Grid& grid, Context& context,
              const Arguments&... arguments) {
    std::vector<Bytes> list;
    (append(list, arguments), ...);
    launch_with(spec, grid, context, list);
  }

 private:
  class Pinned;

  void launch_filter(const gpu::Launch& filter, Context& context) override;
  void launch_gradient(const gpu::GradientLaunch& gradient, Context& context) override;

  [[nodiscard]] bool is_aligned(Address address) const override {
    return address.offset % kPackBytes == 0;
  }

  // The compiler's option for it, where the device has it.
  [[nodiscard]] const char* exact_division() const {
    return can_divide_exactly_ ? " -cl-fp32-correctly-rounded-divide-sqrt" : "";
  }

  struct Bytes {
    const void* first;
    std::size_t size;
  };
  template <class Value>
  static void append(std::vector<Bytes>& list, const Value& value) {
    list.push_back({&value, sizeof value});  // NOLINT(bugprone-sizeof-expression): or a handle
  }
  static void append(std::vector<Bytes>& list, const Address& address) {
    append(list, address.base);
    append(list, address.offset);
  }
  static void append(std::vector<Bytes>& list, const LocalMemory& memory) {
    list.push_back({nullptr, static_cast<std::size_t>(memory.bytes)});
  }
  void launch_with(const KernelSpec& spec, const Grid& grid, Context& context,
                   std::span<const Bytes> arguments);
  [[nodiscard]] Owned<cl_mem> constant_buffer(Bytes value, Stream stream) const;

  // hotloop's own queue for a null stream, else the caller's, checked.
  struct Queue {
    cl_command_queue handle;
    cl_context context;
  };
  [[nodiscard]] Queue queue_of(Stream stream) const;

  // Drivers take milliseconds to make a large buffer, so those freed on our own queue are reused.
  // That queue is in order, so a new use comes after the old ones.
  struct Spare {
    Owned<cl_mem> buffer;
    i64 bytes;
  };

  // Bytes that a queued write has yet to read. Later uploads clear out the finished ones: an event
  // callback could do that sooner, but NVIDIA's driver can deadlock with one set.
  struct Upload {
    std::vector<std::byte> bytes;
    Owned<cl_event> written;
  };

  cl_device_id device_;
  bool is_unrolled_;  // else its kernels are compact, and compile sooner
  std::size_t most_argument_bytes_;
  bool can_divide_exactly_;  // in float32
  Owned<cl_context> context_;
  Owned<cl_command_queue> queue_;
  Programs programs_;
  gpu::Spares<Spare> spares_;
  std::mutex uploads_mutex_;
  std::list<Upload> uploads_;
};

inline cl_mem buffer_of(Address address) { return static_cast<cl_mem>(address.base); }

}  // namespace hl::opencl
