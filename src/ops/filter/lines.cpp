#include "ops/filter/lines.hpp"

namespace hl {

std::vector<int> read_line_axes(const View& image, int count, const int32_t* axes) {
  if (image.ndim == 0) fail(HL_ERROR_VALUE, "image has no axes");
  if (count == 0 && image.ndim > 2) {
    fail(HL_ERROR_VALUE, "image of shape ", text_of(image.shape()),
         " has more than two axes, so axes is required: (0, 1) for H x W x C, (-2, -1) for a batch "
         "of images, or (0, 1, 2) for a volume");
  }
  if (count < 0 || count > image.ndim)
    fail(HL_ERROR_VALUE, "axes has ", count, " values, but image has ", image.ndim, " axes");
  std::vector<int> indices;
  for (int k = 0; k < (count > 0 ? count : image.ndim); ++k) {
    const int index = count > 0 ? axis_index(axes[k], image) : k;
    if (std::ranges::count(indices, index) > 0)
      fail(HL_ERROR_VALUE, "axes names axis ", index, " twice");
    indices.push_back(index);
  }
  return indices;
}

i64 period_of(int border, i64 length) {
  return border == HL_BORDER_WRAP      ? length
         : border == HL_BORDER_REFLECT ? 2 * length
         : border == HL_BORDER_MIRROR  ? std::max<i64>(2 * length - 2, 1)
                                       : 0;
}

i64 longest_reach(int border, i64 length) {
  const i64 period = period_of(border, length);
  return period > 0 ? period / 2 : length;
}

// Each pass takes two axes, from the innermost out.
void filter_by_lines(Filtering filtering, std::vector<Line> lines, double cval, const hl_array* out,
                     const hl_options* options) {
  const View& image = filtering.image;
  std::erase_if(lines,
                [](const Line& line) { return line.is_average && line.weights.size() == 1; });
  if (lines.empty()) lines.push_back({image.ndim - 1, 0, {1}});
  std::ranges::sort(lines, std::greater(), &Line::index);
  const auto axis_of = [&](const Line& line) {
    return Axis{line.index, std::ssize(line.weights), line.before, image.extents[line.index]};
  };
  std::vector<Pass>& passes = filtering.passes;
  for (std::size_t k = 0; k < lines.size(); k += 2) {
    const Line& inner = lines[k];
    passes.push_back(k + 1 == lines.size()
                         ? pass_for(axis_of(inner), {}, image.shape(), {inner.weights, {1}}, 0)
                         : pass_for(axis_of(lines[k + 1]), axis_of(inner), image.shape(),
                                    {lines[k + 1].weights, inner.weights}, 0));
  }
  // A difference goes first, while flat regions are still exactly flat.
  const auto difference = std::ranges::find_if(
      passes, [](const Pass& it) { return it.weights->are_difference(HL_F64); });
  if (difference != passes.end()) std::iter_swap(passes.begin(), difference);
  const bool are_averages = std::ranges::all_of(lines, &Line::is_average);
  cval = filtering.border == HL_BORDER_CONSTANT ? cval : 0;
  for (Pass& pass : passes) {
    pass.cval = cval;
    if (!are_averages) cval = border_after(*pass.weights, cval, HL_F64);
  }
  run_filtering(std::move(filtering), out, options);
}

}  // namespace hl
