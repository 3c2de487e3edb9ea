#include "backends/gpu/distance/launch.hpp"

#include "backends/gpu/opencl/backend.hpp"
#include "backends/gpu/opencl/expr/source.hpp"

namespace hl::opencl {
namespace {

std::string common_defines() {
  std::string defines = join("-DTHREADS=", int{gpu::kDistanceThreads});
#define HL_DEFINE(name, ...) defines += join(" -Dmetric_" #name "=", int{metric_##name});
  HL_METRICS(HL_DEFINE)
#undef HL_DEFINE
#define HL_DEFINE(name) defines += join(" -Dgradient_" #name "=", int{gradient_##name});
  HL_GRADIENTS(HL_DEFINE)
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

KernelSpec spec_for(const char* kernel, const char* entry, hl_dtype real,
                    std::string_view formula = "") {
  static const std::string kCommon = common_defines();
  return {
      join("backends/gpu/opencl/distance/dialect.cl ", formula, " backends/gpu/distance/kernels/",
           kernel, ".h backends/gpu/opencl/distance/", entry),
      "enter", real, kCommon};
}

int registers_for(i64 groups) {
  return std::min(gpu::tuning::kRegisters / (static_cast<int>(groups) * gpu::kDistanceThreads),
                  255);
}

void add_tile_shape(const gpu::DistanceLaunch& distance, KernelSpec& spec) {
  const gpu::TileShape tile(info_of(distance.formula), size_of(distance.real));
  spec.defines += join(" -DROWS=", tile.thread_rows, " -DBUFFERS=", tile.buffers);
  spec.registers = registers_for(tile.groups);
}

KernelSpec spec_for_user(const gpu::DistanceLaunch& distance, const char* options) {
  const expr::TiledMetric& metric = *distance.user->forms->tiled;
  const FormulaInfo& formula = info_of(distance.formula);
  const bool selects = distance.job.kind == gpu::kToNearest;
  KernelSpec spec = spec_for("cdist", "entry.cl", distance.real, kGeneratedFile);
  spec.defines += join(options, " -DHL_USER_FORMULA -DSUMS=", formula.sums,
                       " -DWIDTH=", formula.width, " -DIS_LONG=", int{formula.is_long()});
  add_tile_shape(distance, spec);
  spec.key = metric.key + static_cast<char>(selects);
  spec.generate = [&metric, selects] { return source_of(metric, selects); };
  return spec;
}

KernelSpec spec_for(const gpu::DistanceLaunch& distance) {
#define HL_NAME(name) #name,
  constexpr const char* kFiles[] = {HL_DISTANCE_KERNELS(HL_NAME)};
#undef HL_NAME
  KernelSpec spec = spec_for(kFiles[static_cast<int>(distance.kernel)], "entry.cl", distance.real);
  const FormulaInfo& formula = info_of(distance.formula);
  using enum gpu::DistanceKernel;
  const gpu::DistanceKernel kernel = distance.kernel;
  const bool repairs = kernel == cdist || kernel == pairs || kernel == tree_search;
  if (repairs || kernel == paired) spec.defines += defines_of(formula);
  if (repairs) spec.defines += defines_of(info_of(formula.exact), "EXACT_", "EXACT_");
  if (kernel == cdist) add_tile_shape(distance, spec);
  if (kernel == screen_products) spec.registers = registers_for(gpu::kPlainScreenShape.groups);
  return spec;
}

}  // namespace

void OpenClBackend::launch_distance(const gpu::DistanceLaunch& distance, Context& context) {
  const gpu::DistanceArrays& at = distance.arrays;
  visit_real(distance.real, [&]<class T>(T) {
    launch(
        distance.user != nullptr ? spec_for_user(distance, exact_division()) : spec_for(distance),
        {distance.groups, gpu::kDistanceThreads, distance.thread_operations}, context, at.x, at.y,
        at.weights, at.out, at.indices, at.spare, at.spare_indices, at.extreme, at.table,
        at.queries, at.failed, distance.job, static_cast<T>(distance.parameter),
        LocalMemory{std::max<i64>(distance.shared_bytes, kPackBytes)});
  });
}

gpu::ScreenShape OpenClBackend::screen_shape(i64 /*queries*/) const {
  return gpu::kPlainScreenShape;
}

void OpenClBackend::launch_gradient(const gpu::GradientLaunch& gradient, Context& context) {
  // In the order of gpu::GradientKernel.
  constexpr const char* kFiles[] = {"gradient_tiles", "gradient_rows", "gradient_cityblocks"};
  const DistanceGradientPlan& at = gradient.plan;
  KernelSpec spec =
      spec_for(kFiles[static_cast<int>(gradient.kernel)], "gradient_entry.cl", at.real);
  spec.defines += join(" -DGRADIENT=", is_unrolled_ ? at.shape.gradient : 0);
  spec.registers = registers_for(gpu::gradient_groups(gradient.kernel, size_of(at.real)));
  visit_real(at.real, [&]<class T>(T) {
    launch(spec, {gradient.groups, gpu::kDistanceThreads, gradient.thread_operations}, context,
           at.own, at.others, at.out, at.upstream, at.distances, at.sizes, at.own_sizes, at.indices,
           at.order, at.shape, static_cast<T>(at.power),
           LocalMemory{std::max<i64>(gradient.shared_bytes, kPackBytes)});
  });
}

}  // namespace hl::opencl
