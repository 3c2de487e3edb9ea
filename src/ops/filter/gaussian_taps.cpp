#include "ops/filter/gaussian_taps.hpp"

#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "ops/filter/lines.hpp"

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

// The Hermite polynomial of degree `order` times the density, which is that derivative of it at -x.
double derivative(int order, double x) {
  double before = 0;
  double value = 1;
  for (int k = 0; k < order; ++k) before = std::exchange(value, x * value - k * before);
  return value * std::exp(-x * x / 2);
}

// What the upper end of a sum, at x, adds to the integral.
double end_correction(int order, double x, double step) {
  double correction = derivative(order, x) / 2;
  double power = step;
  for (int k = 0; k < std::ssize(kCoefficients); ++k, power *= step * step)
    correction -= kCoefficients[k] * power * derivative(order + 2 * k + 1, x);
  return correction;
}

double integral(int order, double from, double to) {
  if (order > 0) return derivative(order - 1, from) - derivative(order - 1, to);
  from /= std::numbers::sqrt2;
  to /= std::numbers::sqrt2;
  const double area = from > 0.5 ? std::erfc(from) - std::erfc(to) : std::erf(to) - std::erf(from);
  return area * std::sqrt(std::numbers::pi / 2);
}

double parity_of(int order) { return order % 2 == 0 ? 1 : -1; }

// The sum of the taps at first, first + step, ... up to the radius. `first` is not negative.
double sum_of_taps(const Gaussian& gaussian, double first, double step) {
  const auto [sigma, radius, order] = gaussian;
  if (first > radius) return 0;
  const double last = radius - std::fmod(radius - first, step);
  // A derivative swings faster, and needs closer samples.
  if (step * (1 + order) > kWidestStep * sigma || last - first < kFewSamples * step) {
    double sum = 0;
    for (auto k = static_cast<i64>((last - first) / step); k >= 0; --k)
      sum += derivative(order, (first + static_cast<double>(k) * step) / sigma);
    return sum;
  }
  return integral(order, first / sigma, last / sigma) * (sigma / step) +
         parity_of(order) * end_correction(order, -first / sigma, step / sigma) +
         end_correction(order, last / sigma, step / sigma);
}

// Without their scale.
std::vector<double> raw_taps(const Gaussian& gaussian, i64 length, int border, Context& context) {
  const i64 period = period_of(border, length);
  const i64 most = longest_reach(border, length);
  const bool is_shortened = gaussian.radius > static_cast<double>(most);
  const i64 reach = is_shortened ? most : static_cast<i64>(gaussian.radius);
  const double parity = parity_of(gaussian.order);
  std::vector<double> taps(2 * reach + 1);
  for (i64 k = 0; k <= reach; ++k) {
    if (k % kTapsBetweenPolls == kTapsBetweenPolls - 1) context.poll();
    const auto place = static_cast<double>(k);
    const auto step = static_cast<double>(period);
    double tap = derivative(gaussian.order, place / gaussian.sigma);
    if (is_shortened && period > 0) {
      // The two ends of an even period meet the same pixel, so each takes only one side's sum.
      tap = sum_of_taps(gaussian, place, step);
      if (2 * k < period) tap += parity * sum_of_taps(gaussian, step - place, step);
    } else if (is_shortened && k == reach) {
      tap = sum_of_taps(gaussian, place, 1);
    }
    taps[reach - k] = parity * tap;
    taps[reach + k] = k == 0 && parity < 0 ? 0 : tap;
  }
  return taps;
}

}  // namespace

std::vector<double> gaussian_taps(Gaussian gaussian, i64 length, int border, Context& context) {
  gaussian.radius = std::min(gaussian.radius, std::ceil(kLastDeviation * gaussian.sigma));
  if (gaussian.order == 0 && gaussian.radius == 0) return {1};
  std::vector<double> taps =
      raw_taps({gaussian.sigma, gaussian.radius, 0}, length, border, context);
  const auto total = static_cast<double>(std::accumulate(taps.begin(), taps.end(), 0.0L));
  if (gaussian.order > 0) taps = raw_taps(gaussian, length, border, context);
  const double scale = total * std::pow(gaussian.sigma, gaussian.order);
  for (double& tap : taps) tap = tap == 0 ? 0 : tap / scale;
  return taps;
}

}  // namespace hl
