#include "ops/distance/default_scales.hpp"

#include <cfloat>
#include <utility>
#include <vector>

#include "core/box.hpp"
#include "core/error.hpp"
#include "runtime/devices.hpp"

namespace hl {
namespace {

i64 rows_of(std::span<const View> tables) {
  i64 rows = 0;
  for (const View& table : tables) rows += table.count() / table.last_extent();
  return rows;
}

// Some features of the tables' rows, as a matrix of rows by features that is dense along the rows.
View stacked(std::span<const View> tables, i64 first, i64 features, hl_dtype dtype,
             hl_device device, Context& context) {
  const View all =
      temporary(std::array{features, rows_of(tables)}, dtype, device, context).moved_to_end(0);
  Address next = all.address;
  for (const View& whole : tables) {
    const View table = whole.sliced(whole.ndim - 1, first, features);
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

// Calls visit(values, rows) with dense float64 copies, on the host, that cover the tables' rows.
void for_each_block(std::span<const View> tables, Context& context,
                    const std::function<void(double*, i64)>& visit) {
  const i64 features = tables[0].last_extent();
  const auto bytes = [&](const Box& box) { return box.count() * features * size_of(HL_F64); };
  for (const View& table : tables) {
    if (table.count() == 0) continue;
    const Shape rows = table.shape().first(table.ndim - 1);
    for_each_box(rows, shrunk(Box(rows), bytes, copy_budget(kHost, context)), [&](const Box& box) {
      const Context::Scope scope(context);
      visit(copy_of(box.of(table, 1), HL_F64, kHost, context).address.as<double>(), box.count());
      context.poll();
    });
  }
}

// What takes a feature's values to their deviations from its mean. They are scaled by a power of
// two, so that no product is out of range. The mean is relative to the first row, so that a large
// offset costs no digits and a constant feature becomes exactly 0.
struct Centring {
  std::vector<double> scales, origins, means;

  Centring(std::span<const View> tables, Context& context)
      : scales(tables[0].last_extent()), means(scales.size()) {
    const i64 features = std::ssize(scales);
    std::vector<double> largest(features, DBL_MIN);
    for_each_block(tables, context, [&](const double* values, i64 rows) {
      if (origins.empty()) origins.assign(values, values + features);
      for (i64 row = 0; row < rows; ++row, values += features) {
        for (i64 k = 0; k < features; ++k) largest[k] = std::max(largest[k], std::abs(values[k]));
      }
    });
    for (i64 k = 0; k < features; ++k) {
      scales[k] = std::ldexp(1.0, -std::min(std::ilogb(largest[k]), DBL_MAX_EXP - 2));
      origins[k] *= scales[k];
    }
    for_each_block(tables, context, [&](const double* values, i64 rows) {
      for (i64 row = 0; row < rows; ++row, values += features) {
        for (i64 k = 0; k < features; ++k) means[k] += values[k] * scales[k] - origins[k];
      }
    });
    for (double& mean : means) mean /= static_cast<double>(rows_of(tables));
  }

  void apply(double* values, i64 rows) const {
    const i64 features = std::ssize(scales);
    for (i64 row = 0; row < rows; ++row, values += features) {
      for (i64 k = 0; k < features; ++k)
        values[k] = (values[k] * scales[k] - origins[k]) - means[k];
    }
  }
};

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
  const i64 rows = rows_of(tables);
  const i64 together = std::max<i64>(copy_budget(device, context) / (rows * size_of(real)), 1);
  for (i64 first = 0; first < features; first += together) {
    const Context::Scope scope(context);
    const i64 count = std::min(together, features - first);
    const View all = stacked(tables, first, count, real, device, context);
    const Runs runs = {
        {count, 1, {count}, {{all.strides[1], size_of(real)}}}, rows, {size_of(real)}};
    backend_of(device).prepare({all.address,
                                spreads.address + first * size_of(real),
                                runs,
                                kInverseSpread,
                                real,
                                real,
                                {}},
                               context);
  }
  return spreads;
}

InverseCovariance inverse_covariance(std::span<const View> tables, Context& context) {
  const i64 features = tables[0].last_extent();
  const i64 rows = rows_of(tables);
  if (rows <= features) {
    fail(HL_ERROR_VALUE, rows, " rows are too few for the covariance of ", features,
         " features, which is then singular; at least ", features + 1, " are needed, or pass VI");
  }
  const View result = temporary(std::array{features, features}, HL_F64, kHost, context);
  auto* matrix = result.address.as<double>();
  std::fill_n(matrix, features * features, 0.0);
  const Centring centring(tables, context);
  for_each_block(tables, context, [&](double* values, i64 count) {
    centring.apply(values, count);
    add_outer_products(values, count, features, matrix, context);
  });
  for (i64 i = 0; i < features; ++i) {
    for (i64 j = i; j < features; ++j) {
      matrix[j * features + i] = matrix[i * features + j] /= static_cast<double>(rows - 1);
    }
  }
  invert(matrix, features, context);
  return {result, centring.scales};
}

}  // namespace hl
