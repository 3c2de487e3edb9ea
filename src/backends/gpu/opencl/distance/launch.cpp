#include "backends/gpu/distance/launch.hpp"

#include "backends/gpu/opencl/backend.hpp"

namespace hl::opencl {
namespace {

std::string common_defines() {
  std::string defines = join("-DTHREADS=", int{gpu::kDistanceThreads});
#define HL_DEFINE(name, ...) defines += join(" -Dmetric_" #name "=", int{metric_##name});
  HL_METRICS(HL_DEFINE)
#undef HL_DEFINE
  return defines;
}

// `parts` and `traits` begin the names of its functions and of its constants.
std::string defines_of(const FormulaInfo& formula, const char* parts, const char* traits) {
  return join(" -D", parts, "STEP=", formula.name, "_step -D", parts, "FINISH=", formula.name,
              "_finish -D", parts, "LOAD=", formula.load, " -D", parts, "MERGE=", formula.merge,
              " -D", traits, "SUMS=", formula.sums, " -D", traits, "WIDTH=", formula.width, " -D",
              traits, "IS_WEIGHTED=", int{formula.has(kWeighted)});
}

std::string defines_of(const FormulaInfo& formula) {
  return join(defines_of(formula, "FORMULA_", ""), " -DIS_SQUARED=", int{formula.has(kSquared)},
              " -DNEVER_ROUNDS=", int{formula.has(kNeverRounds)},
              " -DIS_LONG=", int{formula.is_long()}, " -DIS_CHECKED=", int{formula.has(kChecked)},
              " -DCANCELS=", int{formula.has(kCancels)},
              " -DHAS_LIMITS=", int{formula.has(kHasLimits)},
              " -DREADS_BITS=", int{formula.has(kReadsBits)});
}

KernelSpec spec_for(const gpu::DistanceLaunch& distance) {
  // In the order of gpu::DistanceKernel.
  constexpr const char* kFiles[] = {
      "backends/gpu/distance/kernels/paired.h",      "backends/gpu/distance/kernels/cdist.h",
      "backends/gpu/distance/kernels/scan.h",        "backends/gpu/distance/kernels/normalise.h",
      "backends/gpu/distance/kernels/recode.h",      "backends/gpu/distance/kernels/select.h",
      "backends/gpu/distance/kernels/merge_lists.h", "backends/gpu/distance/kernels/merge_block.h"};
  static const std::string kCommon = common_defines();
  KernelSpec spec = {
      join("backends/gpu/opencl/distance/dialect.cl ", kFiles[static_cast<int>(distance.kernel)],
           " backends/gpu/opencl/distance/entry.cl"),
      "enter", distance.real, kCommon};
  const FormulaInfo& formula = info_of(distance.formula);
  if (distance.kernel == gpu::DistanceKernel::paired) spec.defines += defines_of(formula);
  if (distance.kernel == gpu::DistanceKernel::cdist) {
    const gpu::TileShape tile(formula, size_of(distance.real));
    spec.defines +=
        join(defines_of(formula), defines_of(info_of(formula.exact), "EXACT_", "EXACT_"),
             " -DROWS=", tile.thread_rows, " -DBUFFERS=", tile.buffers);
    spec.registers = std::min(gpu::tuning::kRegisters / (tile.groups * gpu::kDistanceThreads), 255);
  }
  return spec;
}

}  // namespace

void OpenClBackend::launch_distance(const gpu::DistanceLaunch& distance, Context& context) {
  const gpu::DistanceArrays& at = distance.arrays;
  visit_real(distance.real, [&]<class T>(T) {
    launch(spec_for(distance), {distance.groups, gpu::kDistanceThreads, distance.thread_operations},
           context, at.x, at.y, at.weights, at.out, at.indices, at.spare, at.spare_indices,
           at.extreme, distance.job, static_cast<T>(distance.parameter),
           LocalMemory{std::max<i64>(distance.shared_bytes, kPackBytes)});
  });
}

}  // namespace hl::opencl
