#include "core/box.hpp"

#include <algorithm>

namespace hl {
namespace {

Box halved(Box box, int axis) {
  box.extents[axis] = ceil_div(box.extents[axis], 2);
  return box;
}

}  // namespace

Box::Box(Shape shape) : ndim(static_cast<int>(shape.size())) {
  std::ranges::copy(shape, extents.begin());
}

View Box::of(const View& view, int kept) const {
  View part = view;
  for (int own = 0; own < view.ndim - kept; ++own) {
    const int axis = own + ndim - (view.ndim - kept);
    if (view.extents[own] > 1) part = part.sliced(own, first[axis], extents[axis]);
  }
  return part;
}

Box shrunk(Box box, const BytesOfBox& bytes, i64 wanted, Shape least) {
  for (int axis = 0; axis < box.ndim; ++axis) {
    const i64 shortest = axis < std::ssize(least) ? std::max<i64>(least[axis], 1) : 1;
    while (box.extents[axis] >= 2 * shortest && bytes(box) > wanted) box = halved(box, axis);
  }
  return box;
}

Box squeezed(Box box, const BytesOfBox& bytes, i64 allowed) {
  for (i64 now = bytes(box); now > allowed; now = bytes(box)) {
    Box best = box;
    for (int axis = 0; axis < box.ndim; ++axis) {
      if (bytes(halved(box, axis)) < bytes(best)) best = halved(box, axis);
    }
    if (now - bytes(best) <= now / 8) break;
    box = best;
  }
  return box;
}

void for_each_box(Shape shape, const Box& size, const std::function<void(const Box&)>& visit) {
  for (Box box = size;;) {
    for (int axis = 0; axis < box.ndim; ++axis) {
      box.extents[axis] = std::min(size.extents[axis], shape[axis] - box.first[axis]);
    }
    visit(box);
    int axis = box.ndim - 1;
    for (; axis >= 0 && (box.first[axis] += size.extents[axis]) >= shape[axis]; --axis) {
      box.first[axis] = 0;
    }
    if (axis < 0) return;
  }
}

}  // namespace hl
