#include "ops/filter/adjoint.hpp"

namespace hl {
namespace {

// Adds the border of `padded` along an axis to the pixels that it is a copy of.
void fold_border(const View& padded, const Axis& axis, i64 length, int border, Call& call) {
  const i64 after = padded.extents[axis.index] - length - axis.before;
  const BorderShape shape = {count_of(padded.shape().first(axis.index)),
                             length,
                             count_of(padded.shape().subspan(axis.index + 1)),
                             axis.before,
                             after,
                             std::min(2 * (std::max(axis.before, after) + 1), length),
                             border};
  call.backend().border_adjoint({padded.address, shape, padded.dtype}, call.context());
}

}  // namespace

void check_no_missing(const Missing& missing) {
  if (!missing.is_plain())
    fail(HL_ERROR_UNSUPPORTED, "the gradient takes neither nan_policy nor nodata");
}

void spread_upstream(std::vector<Axis> axes, int border, const Spread& spread, const View& out,
                     Call& call) {
  const Context::Scope scope(call.context());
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
  if (!bordered.empty()) padded = temporary(padded.shape(), out.dtype, out.device, call.context());
  const hl_array array = to_array(padded);
  const hl_options options = call.inner_options();
  spread(std::move(axes), &array, &options);
  View pixels = padded;
  for (const Axis& axis : bordered) {
    fold_border(padded, axis, out.extents[axis.index], border, call);
    pixels = pixels.sliced(axis.index, axis.before, out.extents[axis.index]);
  }
  if (!bordered.empty()) transfer(pixels, out, call.context());
}

}  // namespace hl
