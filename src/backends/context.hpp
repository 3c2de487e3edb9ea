// The state of one call: its stream, limits, temporary memory and cancellation.
#pragma once

#include <algorithm>
#include <vector>

#include "core/call_control.hpp"
#include "core/kernel_types.hpp"

namespace hl {

class Backend;
using Stream = void*;

class Context : public CallControl {
 public:
  using CallControl::CallControl;
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  [[nodiscard]] Stream stream() const { return options_.stream; }
  void set_stream(Stream stream) { options_.stream = stream; }

  // Memory that is released, in stream order, when the call ends. For the calling thread only.
  Address scratch(Backend& backend, i64 bytes);

  // Releases, when it ends, the scratch memory that was taken while it lived.
  class Scope {
   public:
    explicit Scope(Context& context) : context_(context), kept_(context.allocations_.size()) {}
    ~Scope() { context_.release_beyond(kept_); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Context& context_;
    std::size_t kept_;
  };

  // Names the device on which the call runs, and allows this much scratch memory there in all.
  void use_device(hl_device device, i64 limit, i64 largest_array = INT64_MAX) {
    device_ = device;
    device_limit_ = limit;
    largest_array_ = largest_array;
  }

  // How much more scratch memory the limits allow on the call's device, even as one array.
  [[nodiscard]] i64 scratch_left() const {
    return std::min({memory_left(), device_limit_ - on_device_, largest_array_});
  }

 private:
  struct Allocation {
    Backend* backend;
    void* memory;
    i64 bytes;
    Stream stream;
  };

  [[nodiscard]] i64 memory_left() const {
    return options_.memory_limit > 0 ? options_.memory_limit - allocated_ : INT64_MAX;
  }
  [[nodiscard]] bool has_allocator_for(Backend& backend) const;
  void* allocate(Backend& backend, i64 bytes);
  void release_beyond(std::size_t kept) noexcept;

  std::vector<Allocation> allocations_;
  i64 allocated_ = 0;
  i64 on_device_ = 0;
  hl_device device_{};
  i64 device_limit_ = INT64_MAX;
  i64 largest_array_ = INT64_MAX;
};

}  // namespace hl
