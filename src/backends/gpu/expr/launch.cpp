// Launches the generated kernels.
#include "backends/gpu/expr/launch.hpp"

#include "backends/gpu/backend.hpp"

namespace hl::gpu {
namespace {

// A shorter run is not worth a second kernel for its last few elements.
constexpr i64 kLeastSplitLength = i64{1} << 20;

template <class Plan>
void launch(GpuBackend& backend, const Plan& plan, Context& context) {
  const Context::Scope scope(context);
  GeneratedLaunch made =
      launch_for(plan, [&](Address address) { return backend.is_aligned(address); });
  if (made.has_words_in_memory) {
    const std::span bytes = std::as_bytes(std::span(made.words));
    const Address words = context.scratch(backend, std::ssize(bytes));
    backend.upload(words, bytes.data(), std::ssize(bytes), context);
    made.arrays.push_back(words.base);
    made.words.resize(1);
  }
  backend.launch_generated(made, context);
}

}  // namespace

void GpuBackend::map(const MapPlan& plan, Context& context) {
  const i64 length = plan.shape().back();
  const i64 rest = length % most_lanes(plan);
  if (plan.ndim() > 1 || plan.window != nullptr || rest == 0 || length < kLeastSplitLength)
    return launch(*this, plan, context);
  for (const auto& [first, count] : {std::pair(i64{0}, length - rest), {length - rest, rest}}) {
    MapPlan part = plan;
    for (View& view : part.arrays) view = view.sliced(0, first, count);
    launch(*this, part, context);
  }
}

void GpuBackend::reduce(const ReducePlan& plan, Context& context) { launch(*this, plan, context); }

}  // namespace hl::gpu
