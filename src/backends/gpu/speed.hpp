// How fast a GPU is, from what its driver reports, beside the one on which the costs were measured.
#pragma once

#include "backends/backend.hpp"

namespace hl::gpu {

// An H100 SXM.
constexpr i64 kReferenceUnits = 132;
constexpr Speed kReferenceSpeed = {kReferenceUnits * 128 * 1.98e9, 2, 3.352e12, 5e10};

// What PCI Express 3.0 carries over 16 lanes. Each later version doubles it.
constexpr double kOldLinkBytes = 1.25e10;

// Of a card whose compute capability is `major`.`minor`, less the speed of its memory.
constexpr Speed speed_of_nvidia(int major, int minor, i64 units, double hertz) {
  const bool is_for_servers = minor == 0 && major >= 6 && major <= 10;
  const int lanes = major == 7 || (is_for_servers && major < 9) ? 64 : 128;
  const int double_factor = is_for_servers ? 2 : major < 8 ? 32 : 64;
  return {static_cast<double>(units * lanes) * hertz, static_cast<double>(double_factor), 0,
          kOldLinkBytes * (major >= 9   ? 4
                           : major == 8 ? 2
                                        : 1)};
}

}  // namespace hl::gpu
