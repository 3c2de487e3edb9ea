// Block shapes for the CUDA kernels, chosen on an H100.
#pragma once

#include "backends/gpu/tuning.hpp"

namespace hl::cuda::tuning {

// A block may have this much on every card from sm_70 on.
constexpr i64 kLeastSharedBytes = 64 << 10;

// Kernels that stream through memory.
constexpr int kStreamThreads = 256;
constexpr int kElementwisePacks = 4;   // of each operand, for a thread
constexpr int kElementwiseBlocks = 4;  // on a multiprocessor, which leaves a thread 64 registers

// What filters cost. Every CUDA device has the shared memory for the FFT's second block size.
constexpr gpu::tuning::Rates kFloatRates = {.sums = {.copy = 2.79,
                                                     .direct = 1.99,
                                                     .direct_row = 0.108,
                                                     .direct_tap = 0.0289,
                                                     .in_pieces = 1.36,
                                                     .separable = 1.75,
                                                     .down_tap = 0.091,
                                                     .across_tap = 0.0425,
                                                     .least_outputs = 2e6},
                                            .block_point = {0, 5.6, 5.7, 6.2},
                                            .block_output = {0, 1.3, 1.45, 1.8},
                                            .pass_point = 9.5,
                                            .transform_start = 3e7,
                                            .pass_start = 2e7,
                                            .least_points = 2e6};
constexpr gpu::tuning::Rates kDoubleRates = {.sums = {.copy = 5.1,
                                                      .direct = 2.37,
                                                      .direct_row = 0.542,
                                                      .direct_tap = 0.0538,
                                                      .in_pieces = 1.1,
                                                      .separable = 3.86,
                                                      .down_tap = 0.22,
                                                      .across_tap = 0.0543,
                                                      .least_outputs = 2e6},
                                             .block_point = {0, 9.3, 9.8, 14.5},
                                             .block_output = {0, 1.5, 1.5, 1.5},
                                             .tallied_point = {0, 3.3, 3.3, 14},
                                             .pass_point = 18.5,
                                             .transform_start = 3e7,
                                             .pass_start = 2e7,
                                             .least_points = 2e6};

}  // namespace hl::cuda::tuning
