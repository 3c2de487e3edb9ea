#include "api/statistics.hpp"

#include <cfloat>
#include <utility>
#include <vector>

#include "api/devices.hpp"
#include "core/error.hpp"

namespace hl {
namespace {

i64 rows_of(const View& table) { return table.count() / table.last_extent(); }

// The tables' rows one after another, as a matrix of rows by features whose dense axis is either.
View stacked(std::span<const View> tables, bool by_feature, hl_dtype dtype, hl_device device,
             Context& context) {
  const i64 features = tables[0].last_extent();
  i64 rows = 0;
  for (const View& table : tables) rows += rows_of(table);
  const View all =
      by_feature ? temporary(std::array{features, rows}, dtype, device, context).moved_to_end(0)
                 : temporary(std::array{rows, features}, dtype, device, context);
  Address next = all.address;
  for (const View& table : tables) {
    View part = View::dense(table.shape(), dtype, device, next);
    part.strides[part.ndim - 1] = all.strides[1];
    i64 step = all.strides[0];
    for (int axis = part.ndim - 2; axis >= 0; step *= part.extents[axis--])
      part.strides[axis] = step;
    transfer(table, part, context);
    next = next + step;
  }
  return all;
}

void centre(double* values, i64 rows, i64 features) {
  std::vector<double> means(features);
  for (i64 row = 0; row < rows; ++row) {
    for (i64 k = 0; k < features; ++k) means[k] += values[row * features + k] - values[k];
  }
  // The last row first, as the first is the origin of the means.
  for (i64 row = rows - 1; row >= 0; --row) {
    for (i64 k = 0; k < features; ++k) {
      double& value = values[row * features + k];
      value = (value - values[k]) - means[k] / static_cast<double>(rows);
    }
  }
}

// The upper triangle of the sum of the rows' outer products, summed in blocks to limit its error.
void add_outer_products(const double* values, i64 rows, i64 features, double* matrix,
                        Context& context) {
  constexpr i64 kBlock = 256;
  std::vector<double> sums(features);
  for (i64 first = 0; first < rows; first += kBlock) {
    for (i64 i = 0; i < features; ++i) {
      std::ranges::fill(sums, 0);
      for (i64 row = first; row < std::min(first + kBlock, rows); ++row) {
        const double* own = values + row * features;
        for (i64 j = i; j < features; ++j) sums[j] += own[i] * own[j];
      }
      for (i64 j = i; j < features; ++j) matrix[i * features + j] += sums[j];
      context.poll();
    }
  }
}

// Gauss-Jordan in place. A positive definite matrix needs no pivoting.
void invert(double* matrix, i64 size, Context& context) {
  std::vector<double> variances(size);
  for (i64 k = 0; k < size; ++k) variances[k] = matrix[k * size + k];
  for (i64 k = 0; k < size; ++k) {
    double* own = matrix + k * size;
    const double pivot = std::exchange(own[k], 1);
    if (pivot <= variances[k] * static_cast<double>(4 * size) * DBL_EPSILON) {
      fail(HL_ERROR_VALUE, "the covariance is singular: feature ", k,
           " is constant, or follows from those before it; drop it, or pass VI");
    }
    for (i64 j = 0; j < size; ++j) own[j] /= pivot;
    for (i64 i = 0; i < size; ++i) {
      if (i == k) continue;
      const double factor = std::exchange(matrix[i * size + k], 0);
      for (i64 j = 0; j < size; ++j) matrix[i * size + j] -= factor * own[j];
    }
    context.poll();
  }
}

}  // namespace

View inverse_spreads(std::span<const View> tables, hl_dtype real, hl_device device,
                     Context& context) {
  const i64 features = tables[0].last_extent();
  const View spreads = temporary(std::array{features}, real, device, context);
  const Context::Scope scope(context);
  const View all = stacked(tables, true, real, device, context);
  const Runs runs = {{features, 1, {features}, {{all.strides[1], size_of(real)}}},
                     all.extents[0],
                     {size_of(real)}};
  backend_of(device).prepare({all.address, spreads.address, runs, kInverseSpread, real, real, {}},
                             context);
  return spreads;
}

View inverse_covariance(std::span<const View> tables, Context& context) {
  const i64 features = tables[0].last_extent();
  const View result = temporary(std::array{features, features}, HL_F64, kHost, context);
  const Context::Scope scope(context);
  const View all = stacked(tables, false, HL_F64, kHost, context);
  const i64 rows = all.extents[0];
  if (rows <= features) {
    fail(HL_ERROR_VALUE, rows, " rows are too few for the covariance of ", features,
         " features, which is then singular; at least ", features + 1, " are needed, or pass VI");
  }
  auto* matrix = result.address.as<double>();
  std::fill_n(matrix, features * features, 0.0);
  centre(all.address.as<double>(), rows, features);
  add_outer_products(all.address.as<double>(), rows, features, matrix, context);
  for (i64 i = 0; i < features; ++i) {
    for (i64 j = i; j < features; ++j) {
      matrix[j * features + i] = matrix[i * features + j] /= static_cast<double>(rows - 1);
    }
  }
  invert(matrix, features, context);
  return result;
}

}  // namespace hl
