// uniform_filter.
#include "ops/filter/lines.hpp"
#include "ops/filter/missing.hpp"

namespace hl {
namespace {

// How many of the offsets from `first` to `last` are `place` more than a multiple of `period`.
i64 count_congruent(i64 first, i64 last, i64 place, i64 period) {
  const i64 earliest = first + ((place - first) % period + period) % period;
  return earliest > last ? 0 : (last - earliest) / period + 1;
}

// A box that is longer than the axis is shortened, by adding up the taps that meet the same pixel.
Line box_along(int index, i64 size, i64 before, i64 length, int border) {
  const i64 first = -before;
  const i64 last = first + size - 1;
  const i64 period = period_of(border, length);
  const i64 reach = longest_reach(border, length);
  const auto share = [&](i64 count) {
    return static_cast<double>(count) / static_cast<double>(size);
  };
  if (size <= 2 * reach + 1) return {index, -first, std::vector(size, share(1))};
  std::vector<double> weights;
  if (period > 0) {
    for (i64 place = -reach; place < period - reach; ++place)
      weights.push_back(share(count_congruent(first, last, place, period)));
    return {index, reach, std::move(weights)};
  }
  const i64 begin = std::max(first, -reach);
  const i64 end = std::min(last, reach);
  for (i64 place = begin; place <= end; ++place)
    weights.push_back(
        share(1 + (place == begin ? begin - first : 0) + (place == end ? last - end : 0)));
  return {index, -begin, std::move(weights)};
}

void average(ByLines run, const Argument& image, const hl_uniform_options& uniform,
             const hl_array* out, const hl_options* options) {
  check_code(uniform.border, HL_BORDER_WRAP, "border");
  const std::vector<int> axes = read_line_axes(image, uniform.num_axes, uniform.axes);
  const Missing missing = read_missing(uniform.nan_policy, uniform.has_nodata, uniform.nodata);
  std::vector<Line> lines;
  for (int k = 0; k < std::ssize(axes); ++k) {
    const i64 size = uniform.length[k];
    const i64 before = taps_before(size, uniform.origin[k]);
    if (image.count() > 0)
      lines.push_back(box_along(axes[k], size, before, image.extents[axes[k]], uniform.border));
  }
  run({image, nullptr, {}, uniform.border, HL_METHOD_AUTO, missing}, std::move(lines), uniform.cval,
      out, options);
}

}  // namespace
}  // namespace hl

using namespace hl;

void hl_uniform_options_init(hl_uniform_options* uniform, size_t size) {
  init_sized(uniform, size);
}

int hl_uniform_filter(const hl_array* image, const hl_uniform_options* uniform, const hl_array* out,
                      const hl_options* options) {
  return entry("uniform_filter", [&] {
    average(filter_by_lines, {image, "image"}, read_sized(uniform, "uniform"), out, options);
  });
}

int hl_uniform_filter_gradient(const hl_array* upstream, const hl_uniform_options* uniform,
                               const hl_array* out, const hl_options* options) {
  return entry("uniform_filter", [&] {
    average(gradient_by_lines, {upstream, "upstream"}, read_sized(uniform, "uniform"), out,
            options);
  });
}
