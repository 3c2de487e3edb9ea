// Cuts an index space into boxes.
#pragma once

#include <functional>

#include "core/view.hpp"

namespace hl {

struct Box {
  // All of `shape`.
  explicit Box(Shape shape);

  [[nodiscard]] Shape shape() const { return {extents.data(), static_cast<std::size_t>(ndim)}; }
  [[nodiscard]] i64 count() const { return count_of(shape()); }

  // The box's part of a view, whose last `kept` axes lie beyond the box's. Its other axes line up
  // as in broadcasting, and those of length 1 stay.
  [[nodiscard]] View of(const View& view, int kept = 0) const;

  int ndim;
  std::array<i64, kMaxAxes> first{};
  std::array<i64, kMaxAxes> extents{};
};

using BytesOfBox = std::function<i64(const Box&)>;

// Halves axes, the outermost first, until the box takes at most `wanted` bytes. No axis is made
// shorter than its entry in `least`, if that has one. With none, such a box of a dense array is
// dense.
Box shrunk(Box box, const BytesOfBox& bytes, i64 wanted, Shape least = {});

// Halves whichever axis saves most, until the box takes at most `allowed` bytes or little is saved.
Box squeezed(Box box, const BytesOfBox& bytes, i64 allowed);

// Covers `shape`, in row-major order, with boxes no larger than `size`.
void for_each_box(Shape shape, const Box& size, const std::function<void(const Box&)>& visit);

}  // namespace hl
