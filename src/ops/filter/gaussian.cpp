// gaussian_filter. Each pass takes two axes, from the innermost out.
#include <cmath>
#include <utility>

#include "ops/filter/gaussian_taps.hpp"
#include "ops/filter/missing.hpp"

namespace hl {
namespace {

constexpr double kDefaultTruncate = 4;
// A wider Gaussian's taps would sum to more than float64 holds.
constexpr double kLargestSigma = 1e300;

struct GaussianTaps {
  Axis axis;
  std::vector<double> weights;
};

// The axes that are blurred at all, innermost first.
std::vector<GaussianTaps> read_gaussians(const View& image, const hl_gaussian_options& gaussian,
                                         Context& context) {
  if (!(gaussian.truncate >= 0) || std::isinf(gaussian.truncate)) {
    fail(HL_ERROR_VALUE, "truncate must be finite and not negative, but is ", gaussian.truncate);
  }
  if (gaussian.num_axes == 0 && image.ndim > 2) {
    fail(HL_ERROR_VALUE, "image of shape ", text_of(image.shape()),
         " has more than two axes, so axes is required: (0, 1) for H x W x C, (-2, -1) for a batch "
         "of images, or (0, 1, 2) for a volume");
  }
  if (gaussian.num_axes < 0 || gaussian.num_axes > image.ndim) {
    fail(HL_ERROR_VALUE, "axes has ", gaussian.num_axes, " values, but image has ", image.ndim,
         " axes");
  }
  std::vector<GaussianTaps> gaussians;
  std::array<bool, kMaxAxes> is_named{};
  for (int k = 0; k < (gaussian.num_axes > 0 ? gaussian.num_axes : image.ndim); ++k) {
    const int index = gaussian.num_axes > 0 ? axis_index(gaussian.axes[k], image) : k;
    if (std::exchange(is_named[index], true))
      fail(HL_ERROR_VALUE, "axes names axis ", index, " twice");
    if (!(gaussian.sigma[k] >= 0) || std::isinf(gaussian.sigma[k])) {
      fail(HL_ERROR_VALUE, "sigma must be finite and not negative, but is ", gaussian.sigma[k]);
    }
    const double sigma = std::min(gaussian.sigma[k], kLargestSigma);
    const double truncate = gaussian.truncate > 0 ? gaussian.truncate : kDefaultTruncate;
    const i64 length = image.extents[index];
    // An empty image needs no taps, however long its other axes are.
    const double radius = image.count() > 0 ? std::floor(sigma * truncate + 0.5) : 0;
    std::vector<double> taps = gaussian_taps(sigma, radius, length, gaussian.border, context);
    const i64 count = std::ssize(taps);
    if (count > 1) gaussians.push_back({{index, count, count / 2, length}, std::move(taps)});
  }
  std::ranges::sort(gaussians, std::greater(),
                    [](const GaussianTaps& gaussian) { return gaussian.axis.index; });
  return gaussians;
}

void blur(const Argument& image, const hl_gaussian_options& gaussian, const hl_array* out,
          const hl_options* options) {
  check_code(gaussian.border, HL_BORDER_WRAP, "border");
  if (image.ndim == 0) fail(HL_ERROR_VALUE, "image has no axes");
  check_code(gaussian.method, HL_METHOD_FFT, "method");
  const Missing missing = read_missing(gaussian.nan_policy, gaussian.has_nodata, gaussian.nodata);
  Context context(read_options(options), true);
  std::vector<GaussianTaps> gaussians = read_gaussians(image, gaussian, context);
  if (gaussians.empty()) gaussians.push_back({{image.ndim - 1, 1, 0, image.last_extent()}, {1}});

  // Each Gaussian sums to 1, so every pass sees the same constant border.
  const double cval = gaussian.border == HL_BORDER_CONSTANT ? gaussian.cval : 0;
  std::vector<Pass> passes;
  for (std::size_t k = 0; k < gaussians.size(); k += 2) {
    const GaussianTaps& inner = gaussians[k];
    if (k + 1 == gaussians.size()) {
      passes.push_back(pass_for(inner.axis, {}, image.shape(), {inner.weights, {1}}, cval));
    } else {
      const GaussianTaps& outer = gaussians[k + 1];
      passes.push_back(
          pass_for(outer.axis, inner.axis, image.shape(), {outer.weights, inner.weights}, cval));
    }
  }
  run_filtering({image, nullptr, std::move(passes), gaussian.border,
                 static_cast<hl_method>(gaussian.method), missing},
                out, options);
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
    blur({image, "image"}, read_sized(gaussian, "gaussian"), out, options);
  });
}
