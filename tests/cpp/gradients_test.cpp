// The gradients on the device's own memory, in each layout, between guards.
#include <algorithm>
#include <array>
#include <cmath>

#include "support.hpp"

namespace tests {
namespace {

using hotloop::Of;

constexpr const char* kMetrics[] = {"braycurtis", "canberra",  "cityblock",  "cosine",
                                    "euclidean",  "minkowski", "sqeuclidean"};

// For positive rows, and p = 3.
long double distance(const std::string& name, const Row& x, const Row& y) {
  const auto sum = [&](auto term) {
    long double total = 0;
    for (std::size_t k = 0; k < x.size(); ++k) total += term(std::abs(x[k] - y[k]), x[k], y[k]);
    return total;
  };
  if (name == "canberra") return sum([](auto gap, auto a, auto b) { return gap / (a + b); });
  if (name == "minkowski") return std::cbrt(sum([](auto gap, auto...) { return gap * gap * gap; }));
  if (name == "cosine") {
    return 1 - sum([](auto, auto a, auto b) { return a * b; }) /
                   std::sqrt(sum([](auto, auto a, auto) { return a * a; }) *
                             sum([](auto, auto, auto b) { return b * b; }));
  }
  if (name == "cityblock" || name == "braycurtis") {
    const long double gaps = sum([](auto gap, auto...) { return gap; });
    return name == "cityblock" ? gaps : gaps / sum([](auto, auto a, auto b) { return a + b; });
  }
  const long double squares = sum([](auto gap, auto...) { return gap * gap; });
  return name == "euclidean" ? std::sqrt(squares) : squares;
}

// Sums central differences, which are 0 at the kinks that whole numbers are full of.
template <class T>
class Reference {
 public:
  Reference(std::string name, const Matrix<T>& own, const Matrix<T>& others)
      : name_(std::move(name)),
        own_(own),
        others_(others),
        sums_(own.values.size()),
        sizes_(own.view.shape[0]) {}

  void add_pair(i64 row, i64 other, T upstream) {
    constexpr long double kStep = 1e-8L;
    Row x = row_of(own_, row);
    const Row y = row_of(others_, other);
    for (std::size_t k = 0; k < x.size(); ++k) {
      const long double value = x[k];
      x[k] = value + kStep;
      const long double above = distance(name_, x, y);
      x[k] = value - kStep;
      const long double term = upstream * (above - distance(name_, x, y)) / (2 * kStep);
      x[k] = value;
      sums_[row * x.size() + k] += term;
      sizes_[row] += std::abs(term) / static_cast<long double>(x.size());
    }
  }

  void expect(Matrix<T>& gradient) const {
    gradient.fetch();
    for (std::size_t cell = 0; cell < sums_.size(); ++cell) {
      const long double size = sizes_[cell / own_.view.shape[1]];
      ASSERT_NEAR(gradient.values[cell], static_cast<double>(sums_[cell]),
                  static_cast<double>(1e-5 * size + 1e-7))
          << name_ << " at " << cell;
    }
  }

 private:
  std::string name_;
  const Matrix<T>& own_;
  const Matrix<T>& others_;
  Row sums_, sizes_;
};

// Rows of x and of y, their distances, and what flows back to those.
template <class T>
struct Problem {
  Problem(hl_device device, std::mt19937& random, std::array<i64, 3> shape,
          std::array<i64, 2> pairs, Layout layout)
      : x(device, shape[0], shape[2], layout),
        y(device, shape[1], shape[2], layout),
        distances(device, pairs[0], pairs[1], for_output(layout)),
        upstream(device, pairs[0], pairs[1], layout),
        of_x(device, shape[0], shape[2], for_output(layout)),
        of_y(device, shape[1], shape[2], for_output(layout)) {
    x.fill(random, 1, 9);
    y.fill(random, 1, 9);
    upstream.fill(random, -3, 3);
  }

  // `partner` gives the row of y for a cell of the distances, whose row of x is cell / each.
  template <class Partner>
  void expect(const char* name, i64 each, const Partner& partner) {
    Reference<T> for_x(name, x, y);
    Reference<T> for_y(name, y, x);
    for (i64 cell = 0; cell < std::ssize(upstream.values); ++cell) {
      for_x.add_pair(cell / each, partner(cell), upstream.values[cell]);
      for_y.add_pair(partner(cell), cell / each, upstream.values[cell]);
    }
    for_x.expect(of_x);
    for_y.expect(of_y);
  }

  hl_array& gradient(Of of) { return (of == Of::first ? of_x : of_y).view; }

  Matrix<T> x, y, distances, upstream, of_x, of_y;
};

class Gradients : public OnEachDevice {
 protected:
  // Each metric meets one layout, and each layout some metric.
  template <class Check>
  static void for_each_metric(const Check& check) {
    for (std::size_t index = 0; index < std::size(kMetrics); ++index) {
      hotloop::Metric metric(kMetrics[index]);
      if (metric.name == std::string("minkowski")) metric.p = 3;
      check(metric, kLayouts[index % std::size(kLayouts)]);
    }
  }

  template <class T>
  void check_cdist(std::array<i64, 3> shape) {
    for_each_metric([&](const hotloop::Metric& metric, Layout layout) {
      Problem<T> it(device, random, shape, {shape[0], shape[1]}, layout);
      hotloop::cdist(it.x.view, it.y.view, it.distances.view, metric);
      for (const Of of : {Of::first, Of::second}) {
        hotloop::cdist_gradient(it.x.view, it.y.view, it.distances.view, it.upstream.view, of,
                                it.gradient(of), metric);
      }
      it.expect(metric.name, shape[1], [&](i64 cell) { return cell % shape[1]; });
    });
  }

  // Each term of the filter sends its gradient back to the pixel and the weight that it multiplied.
  template <class T>
  void check_filter(std::array<i64, 4> shape, bool is_flipped, Layout layout,
                    hl_method method = HL_METHOD_DIRECT) {
    const auto [rows, columns, down, across] = shape;
    Matrix<T> image(device, rows, columns, layout);
    Matrix<T> weights(device, down, across, layout);
    Matrix<T> upstream(device, rows, columns, layout);
    for (Matrix<T>* matrix : {&image, &weights, &upstream}) matrix->fill(random, -3, 3);
    std::vector<T> of_image(image.values.size());
    std::vector<T> of_weights(weights.values.size());
    const i64 sign = is_flipped ? -1 : 1;
    for (i64 cell = 0; cell < rows * columns; ++cell) {
      for (i64 tap = 0; tap < down * across; ++tap) {
        const i64 y = cell / columns + sign * (tap / across - down / 2);
        const i64 x = cell % columns + sign * (tap % across - across / 2);
        const i64 pixel =
            std::clamp<i64>(y, 0, rows - 1) * columns + std::clamp<i64>(x, 0, columns - 1);
        of_image[pixel] += upstream.values[cell] * weights.values[tap];
        of_weights[tap] += upstream.values[cell] * image.values[pixel];
      }
    }
    hotloop::FilterOptions filter(HL_BORDER_NEAREST);
    for (const Of of : {Of::first, Of::second}) {
      filter.method = of == Of::first ? HL_METHOD_DIRECT : method;
      const hl_array& like = (of == Of::first ? image : weights).view;
      Matrix<T> out(device, like.shape[0], like.shape[1], for_output(layout));
      (is_flipped ? hotloop::convolve_gradient : hotloop::correlate_gradient)(
          image.view, weights.view, upstream.view, of, out.view, filter, {});
      out.fetch();
      for (T& value : out.values) value = method == HL_METHOD_FFT ? std::rint(value) : value;
      EXPECT_TRUE(out.values == (of == Of::first ? of_image : of_weights))
          << rows << "x" << columns << " with " << down << "x" << across << ", layout "
          << static_cast<int>(layout) << ", of " << static_cast<int>(of);
    }
  }
};

TEST_P(Gradients, OfFiltersWriteEachOutputAndNothingElse) {
  bool is_flipped = false;
  for (const Layout layout : kLayouts) {
    for (const auto shape : {std::array<i64, 4>{41, 135, 3, 3}, {3, 2, 6, 9}, {70, 33, 18, 21}}) {
      check_filter<float>(shape, is_flipped, layout);
      check_filter<double>(shape, !is_flipped, layout);
    }
    is_flipped = !is_flipped;
  }
}

TEST_P(Gradients, OfSmallFiltersByTransformsWriteEachOutputAndNothingElse) {
  for (const Layout layout : {Layout::upside_down, Layout::transposed})
    check_filter<float>({70, 133, 8, 9}, layout == Layout::transposed, layout, HL_METHOD_FFT);
}

TEST_P(Gradients, OfCdistWriteEachOutputAndNothingElse) {
  check_cdist<float>({9, 131, 11});
  check_cdist<float>({2, 3, 70});
  check_cdist<double>({10, 17, 9});
}

TEST_P(Gradients, OfPairedRowsWriteEachOutputAndNothingElse) {
  for_each_metric([&](const hotloop::Metric& metric, Layout layout) {
    Problem<float> it(device, random, {70, 70, 21}, {1, 70}, layout);
    hotloop::paired_distances(it.x.view, it.y.view, vector_of(it.distances.view), metric);
    for (const Of of : {Of::first, Of::second}) {
      hotloop::paired_distances_gradient(it.x.view, it.y.view, vector_of(it.distances.view),
                                         vector_of(it.upstream.view), of, it.gradient(of), metric);
    }
    it.expect(metric.name, 1, [](i64 cell) { return cell; });
  });
}

TEST_P(Gradients, OfPdistWriteEachOutputAndNothingElse) {
  for_each_metric([&](const hotloop::Metric& metric, Layout layout) {
    for (const i64 n : {3, 67}) {
      Problem<float> it(device, random, {n, 1, 9}, {1, n * (n - 1) / 2}, layout);
      hotloop::pdist(it.x.view, vector_of(it.distances.view), metric);
      hotloop::pdist_gradient(it.x.view, vector_of(it.distances.view), vector_of(it.upstream.view),
                              it.of_x.view, metric);
      Reference<float> reference(metric.name, it.x, it.x);
      auto upstream = it.upstream.values.begin();
      for (i64 row = 0; row < n; ++row) {
        for (i64 other = row + 1; other < n; ++other, ++upstream) {
          reference.add_pair(row, other, *upstream);
          reference.add_pair(other, row, *upstream);
        }
      }
      reference.expect(it.of_x);
    }
  });
}

TEST_P(Gradients, OfKnnWriteEachOutputAndNothingElse) {
  for_each_metric([&](const hotloop::Metric& metric, Layout layout) {
    constexpr i64 kNeighbours = 3;
    Problem<float> it(device, random, {40, 90, 13}, {40, kNeighbours}, layout);
    Matrix<i64> indices(device, 40, kNeighbours, for_output(layout));
    hotloop::knn(it.x.view, it.y.view, kNeighbours, it.distances.view, indices.view, metric);
    for (const Of of : {Of::first, Of::second}) {
      hotloop::knn_gradient(it.x.view, it.y.view, it.distances.view, indices.view, it.upstream.view,
                            of, it.gradient(of), metric);
    }
    indices.fetch();
    it.expect(metric.name, kNeighbours, [&](i64 cell) { return indices.values[cell]; });
  });
}

INSTANTIATE_TEST_SUITE_P(On, Gradients, testing::ValuesIn(OnEachDevice::names()),
                         [](const auto& device) { return device.param; });

}  // namespace
}  // namespace tests
