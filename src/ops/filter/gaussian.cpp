// gaussian_filter.
#include <cmath>

#include "ops/filter/gaussian_taps.hpp"
#include "ops/filter/lines.hpp"
#include "ops/filter/missing.hpp"

namespace hl {
namespace {

constexpr double kDefaultTruncate = 4;
// A wider Gaussian's taps would sum to more than float64 holds.
constexpr double kLargestSigma = 1e300;
constexpr int kHighestOrder = 32;

Line read_line(const View& image, const hl_gaussian_options& gaussian, int k, int index,
               Context& context) {
  if (!(gaussian.sigma[k] >= 0) || std::isinf(gaussian.sigma[k]))
    fail(HL_ERROR_VALUE, "sigma must be finite and not negative, but is ", gaussian.sigma[k]);
  if (gaussian.order[k] < 0 || gaussian.order[k] > kHighestOrder)
    fail(HL_ERROR_VALUE, "order must be from 0 to ", kHighestOrder, ", but is ", gaussian.order[k]);
  const int order = gaussian.sigma[k] > 0 ? gaussian.order[k] : 0;
  if (order > 0 && gaussian.nan_policy == HL_NAN_OMIT)
    fail(HL_ERROR_VALUE,
         "nan_policy is 'omit', but a derivative's weights sum to about 0; use 'propagate'");
  const double sigma = std::min(gaussian.sigma[k], kLargestSigma);
  const double truncate = gaussian.truncate > 0 ? gaussian.truncate : kDefaultTruncate;
  // An empty image needs no taps, however long its other axes are.
  const double radius = image.count() > 0 ? std::floor(sigma * truncate + 0.5) : 0;
  std::vector<double> taps =
      gaussian_taps({sigma, radius, order}, image.extents[index], gaussian.border, context);
  return {index, std::ssize(taps) / 2, std::move(taps), order == 0};
}

void blur(ByLines run, const Argument& image, const hl_gaussian_options& gaussian,
          const hl_array* out, const hl_options* options) {
  check_code(gaussian.border, HL_BORDER_WRAP, "border");
  const std::vector<int> axes = read_line_axes(image, gaussian.num_axes, gaussian.axes);
  check_code(gaussian.method, HL_METHOD_FFT, "method");
  const Missing missing = read_missing(gaussian.nan_policy, gaussian.has_nodata, gaussian.nodata);
  if (!(gaussian.truncate >= 0) || std::isinf(gaussian.truncate))
    fail(HL_ERROR_VALUE, "truncate must be finite and not negative, but is ", gaussian.truncate);
  Context context(read_options(options), true);
  std::vector<Line> lines;
  lines.reserve(axes.size());
  for (int k = 0; k < std::ssize(axes); ++k)
    lines.push_back(read_line(image, gaussian, k, axes[k], context));
  run({image, nullptr, {}, gaussian.border, static_cast<hl_method>(gaussian.method), missing},
      std::move(lines), gaussian.cval, out, options);
}

}  // namespace
}  // namespace hl

using namespace hl;

void hl_gaussian_options_init(hl_gaussian_options* gaussian, size_t size) {
  init_sized(gaussian, size);
}

int hl_gaussian_filter(const hl_array* image, const hl_gaussian_options* gaussian,
                       const hl_array* out, const hl_options* options) {
  return entry("gaussian_filter", [&] {
    blur(filter_by_lines, {image, "image"}, read_sized(gaussian, "gaussian"), out, options);
  });
}

int hl_gaussian_filter_gradient(const hl_array* upstream, const hl_gaussian_options* gaussian,
                                const hl_array* out, const hl_options* options) {
  return entry("gaussian_filter", [&] {
    blur(gradient_by_lines, {upstream, "upstream"}, read_sized(gaussian, "gaussian"), out, options);
  });
}
