#include "gil.hpp"

#include <atomic>
#include <chrono>
#include <thread>

namespace binding {
namespace {

using Clock = std::chrono::steady_clock;

std::atomic<std::thread::id> holder;
std::atomic<Clock::time_point> held_until;

}  // namespace

void hold_other_threads(double seconds) {
  held_until = Clock::now() +
               std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
  holder = std::this_thread::get_id();
}

bool is_thread_held() {
  const std::thread::id id = holder;
  return id != std::thread::id() && id != std::this_thread::get_id();
}

void restore_gil(PyThreadState* thread) {
  if (is_thread_held()) std::this_thread::sleep_until(held_until.load());
  or_hang_at_exit([&] { PyEval_RestoreThread(thread); });
}

}  // namespace binding
