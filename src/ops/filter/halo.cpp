#include "ops/filter/halo.hpp"

namespace hl {
namespace {

// Positions from `to` on in a chunk that hold the image's from `from` on, `step` apart. A `from` of
// -1 is the constant border.
struct Stretch {
  i64 to, from, step, length;
};

// Positions `begin` to `end` of an axis that goes on by a border.
std::vector<Stretch> stretches_of(int border, i64 begin, i64 end, i64 length) {
  std::vector<Stretch> stretches;
  for (i64 position = begin; position < end; position += stretches.back().length) {
    const auto source = [&](i64 ahead) { return border_index(border, position + ahead, length); };
    Stretch next = {position - begin, source(0), 1, std::min(end, length) - position};
    if (position < 0 || position >= length) {
      const i64 limit = position < 0 ? std::min<i64>(end, 0) : end;
      next.step = std::clamp<i64>(source(1) - source(0), -1, 1);
      next.length = 1;
      while (position + next.length < limit &&
             source(next.length) == next.from + next.length * next.step) {
        ++next.length;
      }
    }
    stretches.push_back(next);
  }
  return stretches;
}

// Copies every combination of the stretches of the axes from `axis` on.
void assemble(const View& from, const View& to, std::span<const std::vector<Stretch>> stretches,
              int axis, double cval, Context& context) {
  if (axis == from.ndim) return transfer(from, to, context);
  for (const Stretch& stretch : stretches[axis]) {
    if (stretch.from < 0) {
      fill(to.sliced(axis, stretch.to, stretch.length), cval, context);
      continue;
    }
    View part = from.sliced(axis, stretch.from, stretch.length);
    part.strides[axis] *= stretch.step;
    assemble(part, to.sliced(axis, stretch.to, stretch.length), stretches, axis + 1, cval, context);
  }
}

}  // namespace

std::array<i64, kMaxAxes> halos_of(const Filtering& filtering) {
  std::array<i64, kMaxAxes> halos{};
  for (const Pass& pass : filtering.passes) {
    for_each_axis(pass, [&](const Axis& axis) { halos[axis.index] += axis.taps - 1; });
  }
  return halos;
}

void copy_with_border(const View& image, Shape first, int border, double cval, const View& to,
                      Context& context) {
  std::vector<std::vector<Stretch>> stretches(image.ndim);
  for (int axis = 0; axis < image.ndim; ++axis)
    stretches[axis] =
        stretches_of(border, first[axis], first[axis] + to.extents[axis], image.extents[axis]);
  assemble(image, to, stretches, 0, cval, context);
}

// Along an axis that is cut, the chunk brings its own border, unless that is the constant one.
HaloedChunk chunk_with_halo(const Filtering& filtering, Shape result, const Box& box, Call& call) {
  const View& image = filtering.image;
  const std::array halos = halos_of(filtering);
  std::vector<Pass> passes = filtering.passes;
  std::vector<std::vector<Stretch>> stretches(image.ndim);
  View inside = image;
  for (int index = 0; index < image.ndim; ++index) {
    const i64 length = image.extents[index];
    i64 begin = 0;
    i64 end = length;
    const bool is_broadcast = length == 1 && halos[index] == 0;
    if (box.extents[index] < result[index] && !is_broadcast) {
      begin = box.first[index];
      const bool is_clipped = filtering.border == HL_BORDER_CONSTANT;
      for (Pass& pass : passes) {
        for_each_axis(pass, [&](Axis& axis) {
          if (axis.index != index) return;
          begin -= axis.before;
          axis.before = is_clipped && axis.taps > 1 ? std::max<i64>(-begin, 0) : 0;
          axis.outputs = box.extents[index];
        });
      }
      end = begin + box.extents[index] + halos[index];
      if (is_clipped)
        std::tie(begin, end) = std::pair(std::max<i64>(begin, 0), std::min(end, length));
    }
    stretches[index] = stretches_of(filtering.border, begin, end, length);
    inside = inside.sliced(index, begin, end - begin);
  }
  const View chunk = temporary(inside.shape(), image.dtype, call.device(), call.context());
  assemble(image, chunk, stretches, 0, 0, call.context());
  return {chunk, std::move(passes)};
}

}  // namespace hl
