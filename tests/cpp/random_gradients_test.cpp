// Random calls of the gradients on each GPU back end, with the CPU as the reference. The data are
// small whole numbers, so they have many zeros, ties and equal rows.
#include <algorithm>
#include <cmath>
#include <functional>

#include "support.hpp"

namespace tests {
namespace {

using hotloop::Of;
using hotloop::Options;

// A dense array on the host.
template <class T>
struct Array {
  explicit Array(const std::vector<i64>& shape) {
    i64 count = 1;
    for (const i64 extent : shape) count *= extent;
    values.resize(count);
    hotloop::check(hl_array_init(&view, values.data(), hotloop::dtype_of<T>(),
                                 static_cast<int>(shape.size()), shape.data()));
  }
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;

  std::vector<T> values;
  hl_array view;
};

class RandomGradients : public OnEachDevice {
 protected:
  i64 between(i64 low, i64 high) { return std::uniform_int_distribution<i64>(low, high)(random); }

  template <class T>
  void fill(Array<T>& array) {
    for (T& value : array.values) value = static_cast<T>(between(-3, 3));
  }

  // The tolerance is relative to the largest value of the gradient, or to 1.
  template <class T>
  void compare(const hl_array& like, double tolerance,
               const std::function<void(const hl_array&, const Options&)>& call) {
    Array<T> expected({like.shape, like.shape + like.ndim});
    Array<T> found({like.shape, like.shape + like.ndim});
    call(expected.view, "cpu");
    call(found.view, GetParam().c_str());
    double largest = 1;
    for (const T value : expected.values) largest = std::max<double>(largest, std::abs(value));
    for (std::size_t cell = 0; cell < found.values.size(); ++cell)
      ASSERT_NEAR(found.values[cell], expected.values[cell], tolerance * largest) << "at " << cell;
  }

  template <class T>
  void check_filter() {
    const i64 planes = between(1, 3);
    const i64 rows = between(1, 70);
    const i64 columns = between(1, 20);
    const i64 down = between(1, 10);
    const i64 across = between(8, 10);  // narrower filters would only compile more forward kernels
    hotloop::FilterOptions filter(static_cast<hl_border>(between(0, HL_BORDER_WRAP)));
    filter.method = HL_METHOD_DIRECT;
    filter.cval = static_cast<double>(between(0, 2));
    filter.num_axes = 2;
    filter.axes[0] = 1;
    filter.axes[1] = 2;
    filter.origin[0] = between(-(down - 1) / 2, (down - 1) / 2);
    SCOPED_TRACE(testing::Message() << planes << "x" << rows << "x" << columns << " with " << down
                                    << "x" << across << ", border " << filter.border);
    Array<T> image({planes, rows, columns});
    Array<T> upstream({planes, rows, columns});
    Array<T> weights({down, across});
    for (Array<T>* array : {&image, &upstream, &weights}) fill(*array);
    if (between(0, 1) == 0) {  // a NaN pixel that only unused outputs see
      image.values[0] = NAN;
      std::fill_n(upstream.values.begin(), rows * columns, T{0});
    }
    for (const Of of : {Of::first, Of::second}) {
      compare<T>((of == Of::first ? image : weights).view, 0, [&](auto& out, auto& options) {
        hotloop::correlate_gradient(image.view, weights.view, upstream.view, of, out, filter,
                                    options);
      });
    }
  }

  template <class T>
  void check_distances(const hotloop::Metric& metric, i64 most_rows) {
    const i64 n = between(2, 70);
    const i64 m = between(1, most_rows);
    const i64 features = between(1, 70);
    const i64 k = between(1, std::min<i64>(m, 9));
    SCOPED_TRACE(testing::Message() << metric.name << ", p " << metric.p << ", " << n << "x" << m
                                    << "x" << features << ", k " << k);
    const double tolerance = sizeof(T) == 4 ? 2e-5 : 1e-12;
    Array<T> x({n, features});
    Array<T> y({m, features});
    fill(x);
    fill(y);
    std::copy_n(x.values.begin(), features, y.values.begin());
    Array<T> matrix({n, m}), of_matrix({n, m});
    Array<T> triangle({n * (n - 1) / 2}), of_triangle({n * (n - 1) / 2});
    Array<T> nearest({n, k}), of_nearest({n, k});
    Array<i64> indices({n, k});
    for (Array<T>* upstream : {&of_matrix, &of_triangle, &of_nearest}) fill(*upstream);
    hotloop::cdist(x.view, y.view, matrix.view, metric, "cpu");
    hotloop::pdist(x.view, triangle.view, metric, "cpu");
    hotloop::knn(x.view, y.view, k, nearest.view, indices.view, metric, "cpu");
    compare<T>(x.view, tolerance, [&](auto& out, auto& options) {
      hotloop::pdist_gradient(x.view, triangle.view, of_triangle.view, out, metric, options);
    });
    for (const Of of : {Of::first, Of::second}) {
      const hl_array& like = (of == Of::first ? x : y).view;
      compare<T>(like, tolerance, [&](auto& out, auto& options) {
        hotloop::cdist_gradient(x.view, y.view, matrix.view, of_matrix.view, of, out, metric,
                                options);
      });
      compare<T>(like, tolerance, [&](auto& out, auto& options) {
        hotloop::knn_gradient(x.view, y.view, nearest.view, indices.view, of_nearest.view, of, out,
                              metric, options);
      });
    }
  }

  template <class T>
  void check_metrics(int calls, i64 most_rows) {
    for (const char* name :
         {"braycurtis", "canberra", "cityblock", "cosine", "euclidean", "sqeuclidean"}) {
      for (int call = 0; call < calls; ++call) check_distances<T>(name, most_rows);
    }
    hotloop::Metric minkowski("minkowski");
    for (const double p : {1.5, 3.0, double{INFINITY}}) {
      minkowski.p = p;
      for (int call = 0; call < calls; ++call) check_distances<T>(minkowski, most_rows);
    }
  }
};

TEST_P(RandomGradients, OfFiltersAgreeWithTheCpu) {
  for (int call = 0; call < 60; ++call) {
    check_filter<float>();
    check_filter<double>();
  }
}

TEST_P(RandomGradients, OfDistancesAgreeWithTheCpu) {
  check_metrics<float>(6, 1500);
  check_metrics<double>(2, 1500);
}

// This reaches each gradient kernel at sizes that a simulator can bear.
TEST_P(RandomGradients, OfSmallCallsAgreeWithTheCpu) {
  for (int call = 0; call < 4; ++call) check_filter<float>();
  check_distances<float>("braycurtis", 40);
}

INSTANTIATE_TEST_SUITE_P(On, RandomGradients, testing::Values("cuda", "opencl"),
                         [](const auto& device) { return device.param; });

}  // namespace
}  // namespace tests
