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

// The operations, as Cost counts them, that one core does in a second.
constexpr double kCoreOperations = 6e10;

// What a job takes, besides moving its arrays.
struct Cost {
  double operations = 0;  // float32 instructions on single elements
  double serial = 0;      // of those, the ones that the CPU's threads cannot share
  int launches = 1;       // on a GPU
};

// The device other than the CPU that the arguments are on, or the CPU. Throws if there are two.
hl_device device_of(std::span<const Argument* const> arguments);

// The device that the arguments, `requested` (hl_options.device) or the environment settle, if they
// do.
std::optional<Placement> given_place(std::span<const Argument* const> arguments,
                                     const char* requested);

// For host arrays. `bytes` includes the result's.
Placement quickest_place(const Cost& cost, double bytes, double result_bytes, int threads);

}  // namespace hl
