// Chooses the device for a call.
#pragma once

#include <optional>
#include <span>

#include "api/entry.hpp"

namespace hl {

struct Placement {
  hl_device device;
  const char* reason;
};

// Of those in Cost, a second.
constexpr double kCoreOperations = 4e10;

struct Cost {
  double operations;  // float32 instructions on single elements
  double bytes;       // inputs and output together
};

// The device other than the CPU that the arguments are on, or the CPU. Throws if there are two.
hl_device device_of(std::span<const Argument* const> arguments);

// The device that the arguments, `requested` (hl_options.device) or the environment settle, if they
// do. An argument may be null.
std::optional<Placement> given_place(std::span<const Argument* const> arguments,
                                     const char* requested);

// For host arrays.
Placement quickest_place(Cost cost);

}  // namespace hl
