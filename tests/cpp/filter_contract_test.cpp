// The kernels that check and repair a filter, at sizes that a simulator can bear.
#include <algorithm>
#include <cmath>

#include "support.hpp"

namespace tests {
namespace {

constexpr i64 kRows = 40;
constexpr i64 kColumns = 64;

class Contract : public OnEachDevice {
 protected:
  // A mean under a cone, with the border "nearest". Pixels equal to `nodata` are omitted.
  void check(const std::vector<float>& pixels, i64 side, hotloop::FilterOptions filter) {
    std::vector<double> weights(side * side);
    double total = 0;
    for (i64 tap = 0; tap < side * side; ++tap) {
      const i64 steps = std::abs(tap / side - side / 2) + std::abs(tap % side - side / 2);
      total += weights[tap] = 1 / static_cast<double>(1 + steps);
    }
    for (double& weight : weights) weight /= total;
    Matrix<float> out(device, kRows, kColumns, Layout::padded);
    filter.border = HL_BORDER_NEAREST;
    hotloop::correlate(hotloop::view(pixels.data(), {kRows, kColumns}),
                       hotloop::view(weights.data(), {side, side}), out.view, filter);
    out.fetch();
    for (i64 cell = 0; cell < kRows * kColumns; ++cell) {
      double sum = 0, sizes = 0, valid = 0;
      bool is_flat = true;
      for (i64 tap = 0; tap < side * side; ++tap) {
        const i64 y = std::clamp<i64>(cell / kColumns + tap / side - side / 2, 0, kRows - 1);
        const i64 x = std::clamp<i64>(cell % kColumns + tap % side - side / 2, 0, kColumns - 1);
        const float pixel = pixels[y * kColumns + x];
        is_flat = is_flat && pixel == pixels[cell];
        if (filter.has_nodata != 0 && pixel == filter.nodata) continue;
        sum += weights[tap] * pixel;
        sizes += weights[tap] * std::abs(pixel);
        valid += weights[tap];
      }
      if (valid == 0 || is_flat) {
        ASSERT_EQ(out.values[cell], pixels[cell]) << "at " << cell;
      } else {
        ASSERT_NEAR(out.values[cell], sum / valid, 1e-4 * sizes / valid) << "at " << cell;
      }
    }
  }

  // Faint noise, with a square of each value.
  std::vector<float> with_squares(std::initializer_list<float> values, i64 side) {
    std::vector<float> pixels(kRows * kColumns);
    std::uniform_real_distribution<float> noise(0.001F, 0.002F);
    for (float& pixel : pixels) pixel = noise(random);
    i64 corner = 3 * kColumns + 1;
    for (const float value : values) {
      for (i64 row = 0; row < side; ++row)
        std::fill_n(&pixels[corner + row * kColumns], side, value);
      corner += 5 * kColumns + 20;
    }
    return pixels;
  }

  static hotloop::FilterOptions by(hl_method method) {
    hotloop::FilterOptions filter;
    filter.method = method;
    return filter;
  }
};

INSTANTIATE_TEST_SUITE_P(On, Contract, testing::ValuesIn(OnEachDevice::names()),
                         [](const auto& device) { return device.param; });

TEST_P(Contract, SmallSumsKeepFlatSquaresFlat) {
  for (const i64 side : {5, 9})
    check(with_squares({0.7F, 0, -3e38F}, 15), side, by(HL_METHOD_DIRECT));
}

TEST_P(Contract, SmallTransformsAddTheirOutliersAfterwards) {
  check(with_squares({1e6F, -3e38F}, 1), 9, by(HL_METHOD_FFT));
}

TEST_P(Contract, SmallTransformsAreRepairedOrAbandoned) {
  for (const i64 side : {9, 33}) {
    check(with_squares({0}, 15), side, by(HL_METHOD_FFT));
    check(with_squares({0.7F, 0, -9999}, 15), side, by(HL_METHOD_FFT));
  }
}

TEST_P(Contract, SmallFiltersOmitNoData) {
  hotloop::FilterOptions filter;
  filter.nan_policy = HL_NAN_OMIT;
  filter.has_nodata = 1;
  filter.nodata = -9999;
  check(with_squares({0.7F, -9999}, 15), 5, filter);
}

TEST_P(Contract, SmallSumsOfWideIntegersAreExact) {
  const std::vector<i64> times = {(i64{1} << 62) + 1, (i64{1} << 62) + 4, -5};
  const std::vector<i64> weights = {-1, 1};
  Matrix<i64> out(device, 1, 2, Layout::dense);
  hotloop::FilterOptions filter;
  filter.extent = HL_EXTENT_VALID;
  hotloop::correlate(hotloop::view(times.data(), {1, 3}), hotloop::view(weights.data(), {1, 2}),
                     out.view, filter);
  EXPECT_EQ(out.fetch(), (std::vector<i64>{3, -(i64{1} << 62) - 9}));
}

}  // namespace
}  // namespace tests
