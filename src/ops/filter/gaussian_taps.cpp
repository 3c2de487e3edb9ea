#include "ops/filter/gaussian_taps.hpp"

#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

namespace hl {
namespace {

// Further out, a tap is zero in float64.
constexpr double kLastDeviation = 39;
// Samples at least this close, in standard deviations, have a sum that the Euler-Maclaurin formula
// gives to float64's precision. These are its coefficients, B(2k) / (2k)!.
constexpr double kWidestStep = 0.5;
constexpr double kCoefficients[] = {
    8.3333333333333333e-2,   -1.3888888888888889e-3,  3.3068783068783069e-5,
    -8.2671957671957672e-7,  2.0876756987868099e-8,   -5.2841901386874932e-10,
    1.3382536530684679e-11,  -3.3896802963225829e-13, 8.5860620562778446e-15,
    -2.1748686985580619e-16, 5.5090028283602295e-18,  -1.3954464685812523e-19};
constexpr double kFewSamples = 16;
constexpr i64 kTapsBetweenPolls = 4096;

double density(double deviations) { return std::exp(-deviations * deviations / 2); }

// What one end of a sum, at x, adds to the integral. The derivatives are Hermite polynomials.
double end_correction(double x, double step) {
  double correction = 0.5;
  double even = 1;
  double odd = x;
  double power = step;
  for (int k = 0; k < std::ssize(kCoefficients); ++k, power *= step * step) {
    correction -= kCoefficients[k] * power * odd;
    even = x * odd - (2 * k + 1) * even;
    odd = x * even - (2 * k + 2) * odd;
  }
  return correction * density(x);
}

// The sum of the taps at first, first + step, ... up to `radius`. `first` is not negative.
double sum_of_taps(double sigma, double first, double step, double radius) {
  if (first > radius) return 0;
  const double last = radius - std::fmod(radius - first, step);
  if (step > kWidestStep * sigma || last - first < kFewSamples * step) {
    double sum = 0;
    for (auto k = static_cast<i64>((last - first) / step); k >= 0; --k)
      sum += density((first + static_cast<double>(k) * step) / sigma);
    return sum;
  }
  const double from = first / sigma / std::numbers::sqrt2;
  const double to = last / sigma / std::numbers::sqrt2;
  const double area = from > 0.5 ? std::erfc(from) - std::erfc(to) : std::erf(to) - std::erf(from);
  return area * std::sqrt(std::numbers::pi / 2) * (sigma / step) +
         end_correction(-first / sigma, step / sigma) + end_correction(last / sigma, step / sigma);
}

}  // namespace

std::vector<double> gaussian_taps(double sigma, double radius, i64 length, int border,
                                  Context& context) {
  radius = std::min(radius, std::ceil(kLastDeviation * sigma));
  const i64 period = border == HL_BORDER_WRAP      ? length
                     : border == HL_BORDER_REFLECT ? 2 * length
                     : border == HL_BORDER_MIRROR  ? std::max<i64>(2 * length - 2, 1)
                                                   : 0;
  const i64 most = period > 0 ? period / 2 : length;
  const bool is_shortened = radius > static_cast<double>(most);
  const i64 reach = is_shortened ? most : static_cast<i64>(radius);
  if (reach == 0) return {1};

  std::vector<double> taps(2 * reach + 1);
  for (i64 k = 0; k <= reach; ++k) {
    if (k % kTapsBetweenPolls == kTapsBetweenPolls - 1) context.poll();
    const auto place = static_cast<double>(k);
    const auto step = static_cast<double>(period);
    double tap = density(place / sigma);
    if (is_shortened && period > 0) {
      // The two ends of an even period meet the same pixel, so each takes only one side's sum.
      tap = sum_of_taps(sigma, place, step, radius);
      if (2 * k < period) tap += sum_of_taps(sigma, step - place, step, radius);
    } else if (is_shortened && k == reach) {
      tap = sum_of_taps(sigma, place, 1, radius);
    }
    taps[reach - k] = taps[reach + k] = tap;
  }
  const auto total = static_cast<double>(std::accumulate(taps.begin(), taps.end(), 0.0L));
  for (double& tap : taps) tap /= total;
  return taps;
}

}  // namespace hl
