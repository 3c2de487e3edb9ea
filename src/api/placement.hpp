// Chooses the device for a call.
#pragma once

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

// `requested` is hl_options.device. An argument may be null.
Placement place(std::span<const Argument* const> arguments, const char* requested, Cost cost);

}  // namespace hl
