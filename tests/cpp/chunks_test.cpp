// Host arrays that go through a device in chunks, between guards. Whole numbers make the sums
// exact, so the CPU's bits are the reference.
#include <functional>

#include "support.hpp"

namespace tests {
namespace {

constexpr hl_device kHost = {};

class Chunks : public OnEachDevice {
 protected:
  // With a limit far below the arrays' size, and with none.
  void check(i64 rows, i64 columns, Layout layout,
             const std::function<void(const hl_array&, const hotloop::Options&)>& run) {
    Matrix<float> expected(kHost, rows, columns, Layout::dense);
    run(expected.view, "cpu");
    expected.fetch();
    for (const i64 limit : {1 << 20, 0}) {
      hotloop::Options options(GetParam().c_str());
      options.memory_limit = limit;
      Matrix<float> out(kHost, rows, columns, for_output(layout));
      run(out.view, options);
      EXPECT_TRUE(out.fetch() == expected.values)
          << "layout " << static_cast<int>(layout) << ", limit " << limit;
    }
  }
};

TEST_P(Chunks, OfFiltersAndSumsWriteEachOutputAndNothingElse) {
  for (const Layout layout : kLayouts) {
    Matrix<float> image(kHost, 1100, 701, layout);
    Matrix<float> weights(kHost, 5, 4, layout);
    image.fill(random, -9, 9);
    weights.fill(random, -3, 3);
    check(1100, 701, layout, [&](const hl_array& out, const hotloop::Options& options) {
      hotloop::correlate(image.view, weights.view, out, HL_BORDER_WRAP, options);
    });
    check(1100, 701, layout, [&](const hl_array& out, const hotloop::Options& options) {
      hotloop::add(image.view, image.view, out, hotloop::Overflow::wrap, options);
    });
  }
}

TEST_P(Chunks, OfDistancesWriteEachOutputAndNothingElse) {
  for (const Layout layout : {Layout::dense, Layout::transposed}) {
    constexpr i64 kRows = 1500;
    Matrix<float> x(kHost, kRows, 50, layout);
    x.fill(random, -9, 9);
    check(kRows, kRows, layout, [&](const hl_array& out, const hotloop::Options& options) {
      hotloop::cdist(x.view, x.view, out, "cityblock", options);
    });
    check(1, kRows * (kRows - 1) / 2, layout,
          [&](const hl_array& out, const hotloop::Options& options) {
            hotloop::pdist(x.view, vector_of(out), "cityblock", options);
          });
  }
}

INSTANTIATE_TEST_SUITE_P(On, Chunks, testing::Values("cuda", "opencl"),
                         [](const auto& device) { return device.param; });

}  // namespace
}  // namespace tests
