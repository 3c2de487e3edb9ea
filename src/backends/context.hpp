// The state of one call: its stream, limits, temporary memory and cancellation.
#pragma once

#include <hotloop/hotloop.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "backends/plans.hpp"

namespace hl {

class Backend;
using Stream = void*;

class Context {
 public:
  // `blocks` says that the caller waits for the result, as it does for an output on the host.
  Context(const hl_options& options, bool blocks) : options_(options), blocks_(blocks) {}
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  [[nodiscard]] Stream stream() const { return options_.stream; }
  void set_stream(Stream stream) { options_.stream = stream; }
  [[nodiscard]] int threads() const { return options_.threads; }  // 0 for the default
  [[nodiscard]] bool blocks() const { return blocks_; }
  [[nodiscard]] bool is_cancellable() const { return blocks_ && options_.cancel != nullptr; }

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

  // Allows this much scratch memory, in all, off the host.
  void limit_device(i64 bytes) { device_limit_ = bytes; }

  // How much more scratch memory the limits allow, on the call's device.
  [[nodiscard]] i64 scratch_left() const {
    return std::min(memory_left(), device_limit_ - on_device_);
  }

  // Throws if the call is cancelled. Any thread may poll; only the caller's runs the callback.
  void poll();

 private:
  using Clock = std::chrono::steady_clock;
  struct Allocation {
    Backend* backend;
    void* memory;
    i64 bytes;
    Stream stream;
  };

  [[nodiscard]] i64 memory_left() const {
    return options_.memory_limit > 0 ? options_.memory_limit - allocated_ : INT64_MAX;
  }
  void release_beyond(std::size_t kept) noexcept;

  hl_options options_;
  bool blocks_;
  std::vector<Allocation> allocations_;
  i64 allocated_ = 0;
  i64 on_device_ = 0;
  i64 device_limit_ = INT64_MAX;
  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point next_poll_;  // unset until the first poll, which a tiny call never makes
  std::atomic<bool> cancelled_ = false;
};

}  // namespace hl
