// Work-group shapes for the OpenCL kernels. They follow CUDA's, within what OpenCL 1.2 GPUs can be
// counted on for: 256 work-items a group and 32 KB of local memory.
#pragma once

#include "backends/gpu/tuning.hpp"

namespace hl::opencl::tuning {

constexpr int kStreamThreads = 256;
// The packs of each operand that an elementwise work-item takes. PoCL compiles more too slowly.
constexpr int kGpuPacks = 4;
constexpr int kCpuPacks = 2;

constexpr i64 kLeastLocalBytes = 32 << 10;
// A device that reports more local memory than this emulates it. Drivers keep a few bytes of it.
constexpr i64 kMostLocalBytes = 48 << 10;
constexpr i64 kReservedLocalBytes = 64;

// What filters cost on an H100, and with PoCL on two cores.
constexpr gpu::tuning::Rates kGpuFloatRates = {.sums = {.copy = 2.82,
                                                        .direct = 2.74,
                                                        .direct_row = 0.194,
                                                        .direct_tap = 0.0273,
                                                        .in_pieces = 1.27,
                                                        .separable = 2.92,
                                                        .down_tap = 0.147,
                                                        .across_tap = 0.0338,
                                                        .least_outputs = 2e6},
                                               .block_point = {5.9, 6.2, 0, 0},
                                               .block_output = {1.1, 1.1, 0, 0},
                                               .pass_point = 8.1,
                                               .transform_start = 3e7,
                                               .pass_start = 2e7,
                                               .least_points = 2e6};
constexpr gpu::tuning::Rates kGpuDoubleRates = {.sums = {.copy = 5,
                                                         .direct = 0.194,
                                                         .direct_row = 0.572,
                                                         .direct_tap = 0.0695,
                                                         .in_pieces = 1,
                                                         .separable = 5.67,
                                                         .down_tap = 0.213,
                                                         .across_tap = 0.0202,
                                                         .least_outputs = 2e6},
                                                .block_point = {11.3, 12.3, 0, 0},
                                                .block_output = {2.3, 2.3, 0, 0},
                                                .pass_point = 14.5,
                                                .transform_start = 3e7,
                                                .pass_start = 2e7,
                                                .least_points = 2e6};
constexpr gpu::tuning::Rates kCpuRates = {.sums = {.copy = 6000,
                                                   .direct = 10000,
                                                   .direct_row = 500,
                                                   .direct_tap = 330,
                                                   .in_pieces = 1,
                                                   .separable = 10000,
                                                   .down_tap = 700,
                                                   .across_tap = 450,
                                                   .least_outputs = 1e4},
                                          .block_point = {2.5e4, 2.5e4, 0, 0},
                                          .block_output = {5000, 5000, 0, 0},
                                          .pass_point = 1.5e4,
                                          .transform_start = 2e8,
                                          .pass_start = 2e8,
                                          .least_points = 1e4};

// See Speed.
constexpr double kCompileSeconds = 0.4;
constexpr double kCpuUnitOperations = 2.5e10;

}  // namespace hl::opencl::tuning
