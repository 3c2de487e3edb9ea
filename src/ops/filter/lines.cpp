#include "ops/filter/lines.hpp"

#include "ops/filter/adjoint.hpp"

namespace hl {
namespace {

// From the innermost axis out, without those that change nothing. One is always left.
void put_in_order(std::vector<Line>& lines, const View& image) {
  std::erase_if(lines,
                [](const Line& line) { return line.is_average && line.weights.size() == 1; });
  if (lines.empty()) lines.push_back({image.ndim - 1, 0, {1}});
  std::ranges::sort(lines, std::greater(), &Line::index);
}

// The lines of one pass, which has one or two.
std::span<const Line> pass_from(std::span<const Line> lines, std::size_t first) {
  return lines.subspan(first, std::min<std::size_t>(lines.size() - first, 2));
}

std::vector<Axis> axes_of(std::span<const Line> lines, const View& image) {
  std::vector<Axis> axes;
  for (const Line& line : lines)
    axes.push_back({line.index, std::ssize(line.weights), line.before, image.extents[line.index]});
  return axes;
}

Pass pass_of(std::span<const Line> lines, std::span<const Axis> axes, const View& image) {
  if (lines.size() == 1) return pass_for(axes[0], {}, image.shape(), {lines[0].weights, {1}}, 0);
  return pass_for(axes[1], axes[0], image.shape(), {lines[1].weights, lines[0].weights}, 0);
}

bool is_symmetric(const Line& line) {
  return 2 * line.before + 1 == std::ssize(line.weights) &&
         std::equal(line.weights.begin(), line.weights.end(), line.weights.rbegin());
}

}  // namespace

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

void filter_by_lines(Filtering filtering, std::vector<Line> lines, double cval, const hl_array* out,
                     const hl_options* options) {
  const View& image = filtering.image;
  put_in_order(lines, image);
  std::vector<Pass>& passes = filtering.passes;
  for (std::size_t k = 0; k < lines.size(); k += 2)
    passes.push_back(pass_of(pass_from(lines, k), axes_of(pass_from(lines, k), image), image));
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

void gradient_by_lines(Filtering filtering, std::vector<Line> lines, double /*cval*/,
                       const hl_array* out, const hl_options* options) {
  check_no_missing(filtering.missing);
  const Argument& upstream = filtering.image;
  const int border = filtering.border;
  put_in_order(lines, upstream);
  for (Line& line : lines) std::ranges::reverse(line.weights);
  // Under these borders, the gradient is a filter of the same kind.
  if (border == HL_BORDER_CONSTANT || border == HL_BORDER_WRAP ||
      (border == HL_BORDER_REFLECT && std::ranges::all_of(lines, is_symmetric))) {
    for (Line& line : lines) line.before = std::ssize(line.weights) - 1 - line.before;
    return filter_by_lines(std::move(filtering), std::move(lines), 0, out, options);
  }
  const hl_dtype real = fits_float32(upstream.dtype) ? HL_F32 : HL_F64;
  const View result =
      View::dense(upstream.shape(), is_float(upstream.dtype) ? upstream.dtype : real);
  Call call({{&upstream}, {out, result, "out", true}, "gradient"}, options);
  if (!call.has_work()) return;
  hl_array given = to_array(upstream);
  for (std::size_t k = 0; k < lines.size(); k += 2) {
    const Argument from(&given, upstream.name);
    const View to = k + 2 < lines.size()
                        ? temporary(upstream.shape(), real, call.device(), call.context())
                        : call.dense_output(real);
    const auto spread = [&](const std::vector<Axis>& axes, const hl_array* padded,
                            const hl_options* inner) {
      run_filtering({from,
                     nullptr,
                     {pass_of(pass_from(lines, k), axes, from)},
                     HL_BORDER_CONSTANT,
                     filtering.method},
                    padded, inner);
    };
    spread_upstream(axes_of(pass_from(lines, k), from), border, spread, to, call);
    given = to_array(to);
  }
  call.finish();
}

}  // namespace hl
