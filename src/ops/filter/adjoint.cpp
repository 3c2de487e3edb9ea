#include "ops/filter/adjoint.hpp"

namespace hl {
namespace {

// Adds the border of `padded` along an axis to the pixels that it is a copy of.
void fold_border(const View& padded, const Axis& axis, int border, const View& out, Call& call) {
  const i64 length = out.extents[axis.index];
  const i64 inner = count_of(out.shape().subspan(axis.index + 1));
  const BorderShape shape = {out.count() / length / inner,
                             length,
                             inner,
                             axis.before,
                             padded.extents[axis.index] - length - axis.before,
                             border};
  call.backend().border_adjoint({padded.address, out.address, shape, out.dtype}, call.context());
}

}  // namespace

void check_no_missing(const Missing& missing) {
  if (!missing.is_plain())
    fail(HL_ERROR_UNSUPPORTED, "the gradient takes neither nan_policy nor nodata");
}

void spread_upstream(std::vector<Axis> axes, int border, const Spread& spread, const View& out,
                     Call& call) {
  const Context::Scope scope(call.context());
  const auto make = [&](const View& shaped) {
    return temporary(shaped.shape(), out.dtype, call.device(), call.context());
  };
  View padded = out;
  std::vector<Axis> bordered;
  for (Axis& axis : axes) {
    const i64 length = out.extents[axis.index];
    const i64 reached = axis.outputs + axis.taps - 1;
    if (border == HL_BORDER_CONSTANT || reached == length) {
      axis = {axis.index, axis.taps, axis.taps - 1 - axis.before, length};
      continue;
    }
    bordered.push_back(axis);
    padded.extents[axis.index] = reached;
    axis = {axis.index, axis.taps, axis.taps - 1, reached};
  }
  if (!bordered.empty()) padded = make(padded);
  const hl_array array = to_array(padded);
  const hl_options options = call.inner_options();
  spread(std::move(axes), &array, &options);
  for (const Axis& axis : bordered) {
    const View folded = &axis == &bordered.back()
                            ? out
                            : make(padded.sliced(axis.index, 0, out.extents[axis.index]));
    fold_border(padded, axis, border, folded, call);
    padded = folded;
  }
}

}  // namespace hl
