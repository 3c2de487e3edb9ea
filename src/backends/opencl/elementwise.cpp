#include "backends/opencl/backend.hpp"
#include "formulas/arithmetic.hpp"

namespace hl::opencl {

void OpenClBackend::elementwise(const ElementwisePlan& plan, Context& context) {
  using arithmetic::Form;
  const ElementwiseOperation& operation = plan.operation;
  const i64 packs = ceil_div(plan.runs.length * size_of(operation.real), kPackBytes);
  const cl_int4 dtypes = {{plan.dtypes[0], plan.dtypes[1], plan.dtypes[2], 0}};
  arithmetic::visit_number(operation.real, [&]<class T>(T) {
    std::string files;
    std::string defines;
    arithmetic::visit_formula<T>(operation.formula, [&]<class Kernel>(Kernel) {
      files = join("elementwise_prelude.cl ", Kernel::kFile, " elementwise.cl");
      defines =
          join("-DFORMULA=", Kernel::kName, " -DIS_WEIGHTED=", int{Kernel::kForm == Form::weighted},
               " -DTAKES_PIXELS=", int{Kernel::kForm == Form::pixels});
    });
    defines += join(" -DIS_FLOAT=", int{is_float(operation.real)},
                    " -DIS_SIGNED=", int{std::is_signed_v<T>});
    // A GPU needs constant dtypes to have all loads in flight together. Others are spared programs.
    if (info_.is_gpu)
      defines += join(" -DDTYPES=", dtypes.s[0], ",", dtypes.s[1], ",", dtypes.s[2], ",0");
    if (operation.formula == Arithmetic::divide_floats && can_divide_exactly_)
      defines += " -cl-fp32-correctly-rounded-divide-sqrt";
    const arithmetic::Weights<T> weights(operation);
    launch({files, "elementwise", operation.real, defines},
           thread_each(plan.runs.walk.count * packs), context, plan.a, plan.b, plan.out, plan.runs,
           packs, dtypes, weights.of[0], weights.of[1], weights.of[2], operation.alpha_period,
           static_cast<int>(operation.alpha_rule));
  });
}

}  // namespace hl::opencl
