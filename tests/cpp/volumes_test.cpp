// Filters of volumes and long boxes, between guard cells and at sizes that a simulator can bear.
#include <algorithm>
#include <array>

#include "support.hpp"

namespace tests {
namespace {

using Extents = std::array<i64, 3>;

// Each `rows` rows of a matrix become a layer.
hl_array as_volume(hl_array matrix, i64 rows) {
  matrix.ndim = 3;
  std::copy_backward(matrix.shape, matrix.shape + 2, matrix.shape + 3);
  std::copy_backward(matrix.strides, matrix.strides + 2, matrix.strides + 3);
  matrix.shape[0] /= rows;
  matrix.shape[1] = rows;
  matrix.strides[0] *= rows;
  return matrix;
}

// The sum of weight(tap) times each pixel of an output's footprint, under the nearest border.
template <class Weight>
double sum_at(i64 cell, const std::vector<float>& pixels, Extents shape, Extents taps,
              const Weight& weight) {
  double sum = 0;
  for (i64 tap = 0; tap < taps[0] * taps[1] * taps[2]; ++tap) {
    i64 source = 0, step = 1, tap_step = 1;
    for (int axis = 2; axis >= 0; step *= shape[axis], tap_step *= taps[axis], --axis) {
      const i64 index = cell / step % shape[axis] + tap / tap_step % taps[axis] - taps[axis] / 2;
      source += std::clamp<i64>(index, 0, shape[axis] - 1) * step;
    }
    sum += weight(tap) * pixels[source];
  }
  return sum;
}

class Volumes : public OnEachDevice {
 protected:
  void check_filter(Extents shape, Extents taps, Layout layout, hl_method method) {
    Matrix<float> image(device, shape[0] * shape[1], shape[2], layout);
    Matrix<float> out(device, shape[0] * shape[1], shape[2], for_output(layout));
    Matrix<float> weights({}, taps[0] * taps[1], taps[2], Layout::dense);
    image.fill(random, 0, 9);
    weights.fill(random, 1, 3);
    hotloop::FilterOptions filter(HL_BORDER_NEAREST);
    filter.method = method;
    hotloop::correlate(as_volume(image.view, shape[1]), as_volume(weights.view, taps[1]),
                       as_volume(out.view, shape[1]), filter);
    out.fetch();
    const auto weight = [&](i64 tap) { return weights.values[tap]; };
    for (i64 cell = 0; cell < std::ssize(out.values); ++cell)
      ASSERT_EQ(out.values[cell], sum_at(cell, image.values, shape, taps, weight)) << cell;
  }

  void check_box(Extents shape, Extents taps, Layout layout) {
    Matrix<float> image(device, shape[0] * shape[1], shape[2], layout);
    Matrix<float> out(device, shape[0] * shape[1], shape[2], for_output(layout));
    image.fill(random, 0, 9);
    hotloop::UniformOptions box(1, HL_BORDER_NEAREST);
    box.num_axes = 3;
    for (int axis = 0; axis < 3; ++axis) {
      box.axes[axis] = axis;
      box.length[axis] = taps[axis];
    }
    hotloop::uniform_filter(as_volume(image.view, shape[1]), box, as_volume(out.view, shape[1]));
    out.fetch();
    const auto weight = [&](i64) { return 1 / static_cast<double>(taps[0] * taps[1] * taps[2]); };
    for (i64 cell = 0; cell < std::ssize(out.values); cell += 7)
      ASSERT_NEAR(out.values[cell], sum_at(cell, image.values, shape, taps, weight), 9e-5) << cell;
  }
};

INSTANTIATE_TEST_SUITE_P(On, Volumes, testing::ValuesIn(OnEachDevice::names()),
                         [](const auto& device) { return device.param; });

TEST_P(Volumes, SmallCubesWriteEachOutputAndNothingElse) {
  for (const i64 side : {3, 5})
    check_filter({6, 11, 136}, {side, side, side}, Layout::dense, HL_METHOD_DIRECT);
  check_filter({4, 5, 21}, {2, 3, 9}, Layout::padded, HL_METHOD_DIRECT);
  check_filter({5, 6, 21}, {3, 2, 4}, Layout::upside_down, HL_METHOD_FFT);
}

TEST_P(Volumes, LongBoxesOfSmallPlanesWriteEachOutputAndNothingElse) {
  check_box({2, 37, 70}, {1, 131, 140}, Layout::padded);
  check_box({1, 19, 300}, {1, 1, 301}, Layout::dense);
}

}  // namespace
}  // namespace tests
