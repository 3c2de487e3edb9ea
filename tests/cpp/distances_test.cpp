// The distance calls on the device's own memory, in each layout, between guards.
#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "support.hpp"

namespace tests {
namespace {

long double sum_of(const Row& row) { return std::accumulate(row.begin(), row.end(), 0.0L); }

// Every metric that needs no array, with p = 3.
std::map<std::string, long double> distances(const Row& x, const Row& y) {
  const auto sum = [&](auto term) {
    return std::transform_reduce(x.begin(), x.end(), y.begin(), 0.0L, std::plus(), term);
  };
  const auto count = static_cast<long double>(x.size());
  const long double x_sum = sum_of(x);
  const long double y_sum = sum_of(y);
  const auto angle = [&](long double x_shift, long double y_shift) {
    const long double xx = sum([&](auto a, auto) { return (a - x_shift) * (a - x_shift); });
    const long double yy = sum([&](auto, auto b) { return (b - y_shift) * (b - y_shift); });
    return 1 -
           sum([&](auto a, auto b) { return (a - x_shift) * (b - y_shift); }) / std::sqrt(xx * yy);
  };
  const auto entropy = [](long double p, long double q) {
    return p > 0 ? p * std::log(2 * p / (p + q)) : 0;
  };
  const long double cityblock = sum([](auto a, auto b) { return std::abs(a - b); });
  const long double sqeuclidean = sum([](auto a, auto b) { return (a - b) * (a - b); });
  const long double both = sum([](auto a, auto b) { return a != 0 && b != 0; });
  const long double one = sum([](auto a, auto b) { return (a != 0) != (b != 0); });
  long double largest = 0;
  for (std::size_t k = 0; k < x.size(); ++k) largest = std::max(largest, std::abs(x[k] - y[k]));
  return {{"braycurtis", cityblock / (x_sum + y_sum)},
          {"canberra", sum([](auto a, auto b) { return a == b ? 0 : std::abs(a - b) / (a + b); })},
          {"chebyshev", largest},
          {"cityblock", cityblock},
          {"correlation", angle(x_sum / count, y_sum / count)},
          {"cosine", angle(0, 0)},
          {"euclidean", std::sqrt(sqeuclidean)},
          {"hamming", sum([](auto a, auto b) { return a != b; }) / count},
          {"jaccard", one / (one + both)},
          {"jensenshannon", std::sqrt(sum([&](auto a, auto b) {
             return (entropy(a / x_sum, b / y_sum) + entropy(b / y_sum, a / x_sum)) / 2;
           }))},
          {"mahalanobis", std::sqrt(sqeuclidean)},
          {"minkowski",
           std::cbrt(sum([](auto a, auto b) { return std::abs(a - b) * (a - b) * (a - b); }))},
          {"russellrao", 1 - both / count}};
}

class Distances : public OnEachDevice {
 protected:
  // Weights of 1 and an identity VI change the formula, and not the result.
  template <class T>
  void check_metrics(std::array<i64, 3> shape, Layout layout, bool is_weighted) {
    const auto [n, m, features] = shape;
    Matrix<T> x(device, n, features, layout);
    Matrix<T> y(device, m, features, layout);
    x.fill(random, 0, 5);
    y.fill(random, 0, 7);
    std::vector<std::map<std::string, long double>> expected;
    expected.reserve(n * m);
    for (i64 cell = 0; cell < n * m; ++cell)
      expected.push_back(distances(row_of(x, cell / m), row_of(y, cell % m)));

    const i64 side = features > 1000 ? 0 : features;
    const std::vector<T> ones(features, 1);
    std::vector<T> identity(side * side);
    for (i64 k = 0; k < side; ++k) identity[k * (side + 1)] = 1;
    const hl_array weights = hotloop::view(ones.data(), {features});
    const hl_array inverse = hotloop::view(identity.data(), {side, side});
    for (const auto& [name, unused] : expected[0]) {
      hotloop::Metric metric(name.c_str());
      if (name == "minkowski") metric.p = 3;
      if (name == "mahalanobis" && side == 0) continue;
      if (name == "mahalanobis") {
        metric.VI = &inverse;
      } else if (is_weighted && name != "jensenshannon") {
        metric.w = &weights;
      }
      Matrix<T> out(device, n, m, for_output(layout));
      hotloop::cdist(x.view, y.view, out.view, metric);
      out.fetch();
      for (i64 cell = 0; cell < n * m; ++cell) {
        const auto wanted = static_cast<double>(expected[cell].at(name));
        const double scale = name == "cosine" || name == "correlation" ? 1 : wanted;
        ASSERT_NEAR(out.values[cell], wanted, scale * (sizeof(T) == 4 ? 1e-5 : 1e-12))
            << name << " " << n << "x" << m << "x" << features << ", layout "
            << static_cast<int>(layout);
      }
    }
  }

  // Whole numbers make cityblock exact, and full of ties.
  static std::vector<float> cityblocks(const Matrix<float>& x, i64 row, const Matrix<float>& y) {
    std::vector<float> sums(y.view.shape[0]);
    for (i64 other = 0; other < y.view.shape[0]; ++other) {
      for (i64 k = 0; k < y.view.shape[1]; ++k)
        sums[other] += std::abs(x.at(row, k) - y.at(other, k));
    }
    return sums;
  }

  void check_pdist(i64 n, i64 features, Layout layout) {
    Matrix<float> x(device, n, features, layout);
    Matrix<float> out(device, 1, n * (n - 1) / 2, for_output(layout));
    x.fill(random, -9, 9);
    hotloop::pdist(x.view, vector_of(out.view), "cityblock");
    std::vector<float> expected;
    for (i64 row = 0; row < n; ++row) {
      const std::vector<float> all = cityblocks(x, row, x);
      expected.insert(expected.end(), all.begin() + row + 1, all.end());
    }
    EXPECT_TRUE(out.fetch() == expected) << n << " rows, layout " << static_cast<int>(layout);
  }

  void check_knn(std::array<i64, 4> shape, Layout layout, const hotloop::Options& options = {}) {
    const auto [n, m, features, k] = shape;
    Matrix<float> queries(device, n, features, layout);
    Matrix<float> data(device, m, features, layout);
    Matrix<float> found(device, n, k, for_output(layout));
    Matrix<i64> indices(device, n, k, for_output(layout));
    queries.fill(random, -9, 9);
    data.fill(random, -9, 9);
    hotloop::knn(queries.view, data.view, k, found.view, indices.view, "cityblock", options);
    std::vector<float> nearest;
    std::vector<i64> places;
    for (i64 query = 0; query < n; ++query) {
      const std::vector<float> all = cityblocks(queries, query, data);
      std::vector<i64> order(m);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::stable_sort(order, {}, [&](i64 row) { return all[row]; });
      for (i64 place = 0; place < k; ++place) {
        places.push_back(order[place]);
        nearest.push_back(all[order[place]]);
      }
    }
    EXPECT_TRUE(found.fetch() == nearest && indices.fetch() == places)
        << k << " of " << n << "x" << m << "x" << features << ", layout "
        << static_cast<int>(layout);
  }
};

TEST_P(Distances, EachFormulaWritesEachOutputAndNothingElse) {
  bool is_weighted = false;
  for (const Layout layout : kLayouts) {
    for (const auto shape :
         {std::array<i64, 3>{130, 67, 20}, {6, 13, 261}, {2, 75, 37}, {1, 2, 33001}}) {
      check_metrics<float>(shape, layout, is_weighted);
      if (layout == Layout::dense || layout == Layout::padded)
        check_metrics<double>(shape, layout, is_weighted);
    }
    is_weighted = !is_weighted;
  }
}

// The rows all point one way, and the matrix is large enough for the CPU's method "centred".
TEST_P(Distances, LargeMatricesOfRowsFarFromTheOriginAreRight) {
  constexpr i64 kRows = 1001;
  constexpr i64 kFeatures = 69;
  Matrix<float> x(device, kRows, kFeatures, Layout::padded);
  x.fill(random, 1000, 1050);
  const std::vector<float> ones(kFeatures, 1);
  std::vector<float> identity(kFeatures * kFeatures);
  for (i64 k = 0; k < kFeatures; ++k) identity[k * (kFeatures + 1)] = 1;
  const hl_array weights = hotloop::view(ones.data(), {kFeatures});
  const hl_array inverse = hotloop::view(identity.data(), {kFeatures, kFeatures});
  for (const std::string name : {"cosine", "euclidean", "mahalanobis"}) {
    hotloop::Metric metric(name.c_str());
    (name == "mahalanobis" ? metric.VI : metric.w) = name == "mahalanobis" ? &inverse : &weights;
    Matrix<float> out(device, kRows, kRows, Layout::padded);
    hotloop::cdist(x.view, x.view, out.view, metric);
    out.fetch();
    for (i64 row = 0; row < kRows; row += 25) {
      const i64 column = kRows - 1 - row;
      const auto wanted =
          static_cast<double>(distances(row_of(x, row), row_of(x, column)).at(name));
      EXPECT_NEAR(out.at(row, column), wanted, name == "cosine" ? 4e-8 : 1e-5 * wanted) << name;
      EXPECT_EQ(out.at(row, row), 0) << name;
    }
  }
}

TEST_P(Distances, PdistWritesTheTriangleAndNothingElse) {
  for (const Layout layout : kLayouts) {
    check_pdist(301, 19, layout);
    check_pdist(4, 40, layout);
  }
}

// The small tests reach each of a GPU's kernels at sizes that a simulator can bear.
TEST_P(Distances, SmallCallsOfEachFormulaAreRightInFloat32) {
  check_metrics<float>({6, 7, 20}, Layout::dense, false);
  check_metrics<float>({5, 6, 9}, Layout::padded, true);
  check_metrics<float>({1, 2, 4100}, Layout::dense, false);
}

TEST_P(Distances, SmallCallsOfEachFormulaAreRightInFloat64) {
  check_metrics<double>({6, 7, 20}, Layout::dense, true);
  check_metrics<double>({2, 3, 37}, Layout::padded, false);
}

TEST_P(Distances, SmallTrianglesAndSearchesAreRight) {
  check_pdist(70, 3, Layout::dense);
  check_knn({6, 200, 3, 4}, Layout::dense);
  check_knn({5, 70, 3, 40}, Layout::padded);
  check_knn({1, 1100, 2, 1030}, Layout::dense);
}

// The limit cuts the data into pieces. Every pair is near, and so is computed again.
TEST_P(Distances, SmallCosineSearchesFindEachOfManyNearRows) {
  Matrix<float> data(device, 400, 40, Layout::dense);
  data.fill(random, 10000, 10009);
  for (const i64 count : {1, 6}) {
    hl_array queries = data.view;
    queries.shape[0] = count;
    queries.strides[0] *= 70;
    queries.offset += 30 * data.view.strides[0];
    Matrix<float> found(device, count, 2, Layout::padded);
    Matrix<i64> indices(device, count, 2, Layout::padded);
    hotloop::Options options;
    options.memory_limit = 100000;
    hotloop::knn(queries, data.view, 2, found.view, indices.view, "cosine", options);
    found.fetch();
    indices.fetch();
    for (i64 query = 0; query < count; ++query) {
      EXPECT_EQ(indices.at(query, 0), 30 + 70 * query);
      EXPECT_EQ(found.at(query, 0), 0);
      EXPECT_GT(found.at(query, 1), 1e-9);
    }
  }
}

TEST_P(Distances, SmallMatricesRepairTheSquaresThatAreOutOfRange) {
  const std::vector<float> scales = {1e-30F, 1, 1e30F, 0, 1e-30F, 2};
  std::vector<float> rows;
  for (const float scale : scales) rows.insert(rows.end(), {3 * scale, 4 * scale});
  Matrix<float> out(device, 6, 6, Layout::padded);
  const hl_array x = hotloop::view(rows.data(), {6, 2});
  hotloop::cdist(x, x, out.view, "euclidean");
  const std::vector<float>& found = out.fetch();
  for (std::size_t pair = 0; pair < found.size(); ++pair) {
    EXPECT_FLOAT_EQ(found[pair], 5 * std::abs(scales[pair / 6] - scales[pair % 6]));
  }
}

TEST_P(Distances, HammingComparesIntegersThatOtherMetricsRefuse) {
  std::vector<i64> rows = {i64{1} << 60, 5, (i64{1} << 60) + 1, 5};
  const hl_array x = hotloop::view(rows.data(), {2, 2});
  Matrix<double> out(device, 1, 1, Layout::dense);
  const hl_array distances = vector_of(out.view);
  hotloop::pdist(x, distances, "hamming");
  EXPECT_EQ(out.fetch()[0], 0.5);
  EXPECT_EQ(hl_pdist(&x, nullptr, &distances, nullptr), HL_ERROR_VALUE);
}

TEST_P(Distances, KnnWritesEachOutputAndNothingElse) {
  for (const Layout layout : kLayouts) {
    for (const auto shape : {std::array<i64, 4>{131, 1500, 5, 7},
                             {9, 70, 20, 1},
                             {7, 9000, 3, 50},
                             {2, 9000, 40, 3},
                             {5, 3100, 4, 2500}}) {
      check_knn(shape, layout);
    }
  }
}

TEST_P(Distances, KnnFitsAMemoryLimitFarBelowTheMatrix) {
  hotloop::Options options;
  options.memory_limit = 400000;
  for (const i64 k : {5, 40, 1100}) check_knn({140, 9000, 3, k}, Layout::dense, options);
}

INSTANTIATE_TEST_SUITE_P(On, Distances, testing::ValuesIn(OnEachDevice::names()),
                         [](const auto& device) { return device.param; });

}  // namespace
}  // namespace tests
