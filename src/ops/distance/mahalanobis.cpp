#include "ops/distance/mahalanobis.hpp"

#include "formulas/distance/shapes.hpp"

namespace hl {
namespace {

// A larger scale could overflow in the projection, and is lowered as
// formulas/distance/mahalanobis.h has it.
constexpr double kLargestScale = 0x1p1021;
constexpr double kLift = 0x1p128;

// In eight interleaved sums, which the compiler can vectorise.
double dot(const double* a, const double* b, i64 count) {
  double sums[8] = {};
  i64 k = 0;
  for (; k + 8 <= count; k += 8) {
    for (int lane = 0; lane < 8; ++lane) sums[lane] += a[k + lane] * b[k + lane];
  }
  for (; k < count; ++k) sums[0] += a[k] * b[k];
  for (int lane = 0; lane < 4; ++lane) sums[lane] += sums[lane + 4];
  return (sums[0] + sums[2]) + (sums[1] + sums[3]);
}

}  // namespace

void InverseCovariance::balance() {
  const i64 size = matrix.last_extent();
  auto* entries = matrix.address.as<double>();
  std::vector<double> changes(size, 1);
  for (i64 k = 0; k < size; ++k) {
    const double root = std::sqrt(std::abs(entries[k * size + k]));
    if (std::isnormal(root)) changes[k] = std::ldexp(1.0, -std::ilogb(root));
    const double scale = scales[k] / changes[k];
    scales[k] = scale <= kLargestScale ? scale : -scales[k] / kLift / changes[k];
  }
  for (i64 j = 0; j < size; ++j) {
    for (i64 k = 0; k < size; ++k)
      entries[j * size + k] = entries[j * size + k] * changes[j] * changes[k];
  }
}

View InverseCovariance::projection(Context& context) const {
  const i64 size = matrix.last_extent();
  const View result = temporary(std::array{size + kExtraRows, size}, HL_F64, kHost, context);
  const auto* entries = matrix.address.as<double>();
  auto* rows = result.address.as<double>();
  double* bounds = rows + (size + kBoundsRow) * size;
  std::fill_n(bounds, size, 0.0);
  for (i64 j = 0; j < size; ++j) {
    for (i64 k = 0; k < size; ++k) {
      rows[j * size + k] = entries[j * size + k] * scales[j];
      bounds[k] += std::abs(entries[j * size + k]);
    }
  }
  for (i64 j = 0; j < size; ++j) {
    rows[(size + kScalesRow) * size + j] = bounds[j] == 0 ? 0 : scales[j];
    if (bounds[j] != 0) continue;
    // See part_of_limit.
    for (i64 k = 0; k < size; ++k) bounds[j] += std::abs(rows[j * size + k]);
  }
  return result;
}

std::optional<View> InverseCovariance::cholesky_factor(double least_pivot, Context& context) const {
  const i64 size = matrix.last_extent();
  const View result = temporary(std::array{size + 1, size}, HL_F64, kHost, context);
  const auto* entries = matrix.address.as<double>();
  auto* factor = result.address.as<double>();
  // Column by column, since the entries of a column do not wait for each other.
  for (i64 k = 0; k < size; ++k) {
    double* own = factor + k * size;
    const double pivot = entries[k * size + k] - dot(own, own, k);
    if (!(pivot > least_pivot) || std::isinf(pivot)) return std::nullopt;
    own[k] = std::sqrt(pivot);
    std::fill(own + k + 1, own + size, 0.0);
    for (i64 j = k + 1; j < size; ++j) {
      // Only the symmetric part of VI reaches a distance.
      const double entry = (entries[j * size + k] + entries[k * size + j]) / 2;
      factor[j * size + k] = (entry - dot(factor + j * size, own, k)) / own[k];
    }
    context.poll();
  }
  for (i64 j = 0; j < size; ++j) {
    for (i64 k = 0; k <= j; ++k) factor[j * size + k] *= scales[j];
    factor[size * size + j] = std::sqrt(entries[j * size + j]) * scales[j];
  }
  return result;
}

// With entries up to 4, the factor and the formula each move a squared distance by at most
// 2^-51 d^2 / e of itself, where e is the least eigenvalue. The margins have 2^-13 to spare.
std::optional<View> InverseCovariance::factor_for_screen(Context& context) const {
  const i64 size = matrix.last_extent();
  const std::span entries(matrix.address.as<const double>(), size * size);
  if (!std::ranges::all_of(entries, [](double it) { return std::abs(it) <= 4; }) ||
      !std::ranges::all_of(scales, [](double it) { return it > 0x1p-500 && it < 0x1p500; }))
    return std::nullopt;
  {
    const Context::Scope scope(context);
    const InverseCovariance lowered = {copy_of(matrix, HL_F64, kHost, context), scales};
    for (i64 k = 0; k < size; ++k)
      lowered.matrix.address.as<double>()[k * size + k] -=
          0x1p-35 * static_cast<double>(size * size);
    if (!lowered.cholesky_factor(0, context)) return std::nullopt;
  }
  return cholesky_factor(0, context);
}

}  // namespace hl
