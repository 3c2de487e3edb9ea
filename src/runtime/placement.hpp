// Chooses the device for a call.
#pragma once

#include <optional>
#include <span>

#include "runtime/abi.hpp"

namespace hl {

struct Placement {
  hl_device device;
  const char* reason;
};

// What a job takes, besides moving its arrays.
struct Cost {
  double operations = 0;    // float32 instructions on single elements
  double serial = 0;        // of those, the ones that the CPU's threads cannot share
  int launches = 1;         // on a GPU
  hl_dtype real = HL_F32;   // of most of a GPU's arithmetic
  std::size_t kernels = 0;  // the same for jobs that need the same kernels compiled
  bool is_formula = false;  // then any GPU compiles them

  template <class... Codes>
  void add_to_kernels(Codes... codes) {
    ((kernels = kernels * 257 + static_cast<std::size_t>(codes) + 1), ...);
  }
};

// The device other than the CPU that the arguments are on, or the CPU. Throws if there are two.
hl_device device_of(std::span<const Argument* const> arguments);

// The device that the arguments, `requested` (hl_options.device) or the environment settle, if they
// do.
std::optional<Placement> given_place(std::span<const Argument* const> arguments,
                                     const char* requested);

// A job on host arrays.
struct HostJob {
  Cost cost;
  double bytes;  // the result's included
  double result_bytes;
  int threads;
};

// If `starts`, a GPU is started before it is chosen, and one that will not start is passed over.
Placement quickest_place(const HostJob& job, bool starts);

// Whether the CPU should take over a job from an automatic GPU that has thrown `error`.
bool gives_way(hl_device gpu, const Error& error);

}  // namespace hl
