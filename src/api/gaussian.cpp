// gaussian_filter. Each pass takes two axes, from the innermost out.
#include <cmath>
#include <utility>

#include "api/passes.hpp"

namespace hl {
namespace {

constexpr double kDefaultTruncate = 4;
constexpr double kLargestRadius = 0x1p31;

struct Bell {
  Axis axis;
  std::vector<double> weights;
};

// Sampled and normalised, as in scipy.ndimage.
std::vector<double> sampled(double sigma, i64 radius) {
  std::vector<double> weights(2 * radius + 1);
  long double total = 0;
  for (i64 k = -radius; k <= radius; ++k) {
    const double deviations = static_cast<double>(k) / sigma;
    total += weights[k + radius] = std::exp(-deviations * deviations / 2);
  }
  for (double& weight : weights) weight /= static_cast<double>(total);
  return weights;
}

i64 radius_of(double sigma, double truncate) {
  if (!(sigma >= 0) || std::isinf(sigma)) {
    fail(HL_ERROR_VALUE, "sigma must be finite and not negative, but is ", sigma);
  }
  if (sigma * truncate >= kLargestRadius) {
    fail(HL_ERROR_VALUE, "sigma times truncate is ", sigma * truncate,
         " pixels, which is past 2^31");
  }
  return static_cast<i64>(std::floor(sigma * truncate + 0.5));
}

// The axes that are blurred at all, innermost first.
std::vector<Bell> read_bells(const View& image, const hl_gaussian_options& gaussian) {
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
  std::vector<Bell> bells;
  std::array<bool, kMaxAxes> is_named{};
  for (int k = 0; k < (gaussian.num_axes > 0 ? gaussian.num_axes : image.ndim); ++k) {
    const int index = gaussian.num_axes > 0 ? axis_index(gaussian.axes[k], image) : k;
    if (std::exchange(is_named[index], true))
      fail(HL_ERROR_VALUE, "axes names axis ", index, " twice");
    const double sigma = gaussian.sigma[k];
    const i64 radius =
        radius_of(sigma, gaussian.truncate > 0 ? gaussian.truncate : kDefaultTruncate);
    if (radius == 0) continue;
    bells.push_back(
        {{index, 2 * radius + 1, radius, image.extents[index]}, sampled(sigma, radius)});
  }
  std::ranges::sort(bells, std::greater(), [](const Bell& bell) { return bell.axis.index; });
  return bells;
}

void blur(const Argument& image, const hl_gaussian_options& gaussian, const hl_array* out,
          const hl_options* options) {
  check_code(gaussian.border, HL_BORDER_WRAP, "border");
  if (image.ndim == 0) fail(HL_ERROR_VALUE, "image has no axes");
  std::vector<Bell> bells = read_bells(image, gaussian);
  if (bells.empty()) bells.push_back({{image.ndim - 1, 1, 0, image.last_extent()}, {1}});

  // Each bell sums to 1, so every pass sees the same constant border.
  const double cval = gaussian.border == HL_BORDER_CONSTANT ? gaussian.cval : 0;
  std::vector<Pass> passes;
  for (std::size_t k = 0; k < bells.size(); k += 2) {
    const Bell& inner = bells[k];
    if (k + 1 == bells.size()) {
      passes.push_back(pass_for(inner.axis, {}, image.shape(), {inner.weights, {1}}, cval));
    } else {
      const Bell& outer = bells[k + 1];
      passes.push_back(
          pass_for(outer.axis, inner.axis, image.shape(), {outer.weights, inner.weights}, cval));
    }
  }
  run_filtering({image, image, std::move(passes), gaussian.border, HL_METHOD_AUTO}, out, options);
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
