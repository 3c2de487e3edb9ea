// How many threads a call may use, and whether it has been cancelled.
#pragma once

#include <hotloop/hotloop.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "core/error.hpp"

namespace hl {

class CallControl {
 public:
  // `blocks` says that the caller waits for the result, as it does for an output on the host.
  CallControl(const hl_options& options, bool blocks) : options_(options), blocks_(blocks) {}

  [[nodiscard]] int threads() const { return options_.threads; }  // 0 for the default
  [[nodiscard]] bool blocks() const { return blocks_; }
  [[nodiscard]] bool is_cancellable() const { return blocks_ && options_.cancel != nullptr; }

  // Throws if the call is cancelled. Any thread may poll; only the caller's runs the callback.
  void poll() {
    if (!is_cancellable()) return;
    if (!cancelled_ && std::this_thread::get_id() == caller_ && Clock::now() >= next_poll_) {
      cancelled_ =
          next_poll_ != Clock::time_point() && options_.cancel(options_.cancel_context) != 0;
      next_poll_ = Clock::now() + kPollInterval;
    }
    if (cancelled_) fail(HL_ERROR_CANCELLED, "cancelled");
  }

 protected:
  hl_options options_;

 private:
  using Clock = std::chrono::steady_clock;
  // The callback may have to take Python's GIL, so it is not called at every poll.
  static constexpr std::chrono::milliseconds kPollInterval{50};

  bool blocks_;
  std::thread::id caller_ = std::this_thread::get_id();
  Clock::time_point next_poll_;  // unset until the first poll, which a tiny call never makes
  std::atomic<bool> cancelled_ = false;
};

}  // namespace hl
