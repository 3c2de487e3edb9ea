#include "backends/gpu/opencl/backend.hpp"
#include "formulas/elementwise/arithmetic.hpp"

namespace hl::opencl {

void OpenClBackend::elementwise(const ElementwisePlan& plan, Context& context) {
  using arithmetic::Form;
  const ElementwiseOperation& operation = plan.operation;
  const i64 lanes = kPackBytes / size_of(operation.real);
  const int packs = is_unrolled_ ? tuning::kGpuPacks : tuning::kCpuPacks;
  // With a repeated element the kernel loads one pack at a time, so more work-items are quicker.
  const bool repeats = plan.runs.step[0] == 0 || plan.runs.step[1] == 0;
  // Whole warps, so that each of their accesses is aligned. Short runs would leave too many idle.
  const i64 needed = ceil_div(plan.runs.length, lanes * (repeats ? 1 : packs));
  const i64 items = needed > 1024 ? round_up(needed, 32) : needed;
  const cl_int4 dtypes = {{plan.dtypes[0], plan.dtypes[1], plan.dtypes[2], 0}};
  arithmetic::visit_number(operation.real, [&]<class T>(T) {
    std::string files;
    std::string defines;
    arithmetic::visit_formula<T>(operation.formula, [&]<class Kernel>(Kernel) {
      files = join("backends/gpu/opencl/elementwise/dialect.cl ", Kernel::kFile,
                   " backends/gpu/opencl/elementwise/entry.cl");
      defines =
          join("-DFORMULA=", Kernel::kName, " -DIS_WEIGHTED=", int{Kernel::kForm == Form::weighted},
               " -DHAS_ALPHA_RULE=", int{Kernel::kForm == Form::with_alpha},
               " -DTAKES_PIXELS=", int{Kernel::kForm == Form::pixels});
    });
    defines +=
        join(" -DPACKS=", packs, " -DWIDTH=", lanes, " -DIS_FLOAT=", int{is_float(operation.real)},
             " -DIS_SIGNED=", int{std::is_signed_v<T>}, " -DHAS_NO_BARRIERS");
    // A GPU needs constant dtypes to have all loads in flight together. Other devices share one
    // program, which saves compiling.
    if (is_unrolled_)
      defines += join(" -DDTYPES=", dtypes.s[0], ",", dtypes.s[1], ",", dtypes.s[2], ",0");
    if (operation.formula == Arithmetic::divide_floats) defines += exact_division();
    const arithmetic::Weights<T> weights(operation);
    launch({files, "elementwise", operation.real, defines},
           thread_each(plan.runs.loop.count * items), context, plan.a, plan.b, plan.out, plan.runs,
           items, dtypes, weights.of[0], weights.of[1], weights.of[2], operation.alpha_period,
           static_cast<int>(operation.alpha_rule));
  });
}

}  // namespace hl::opencl
