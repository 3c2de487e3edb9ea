// Each kernel on the device's own memory, in each layout, between guards.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "support.hpp"

namespace tests {
namespace {

class Kernels : public OnEachDevice {
 protected:
  template <class In, class Out>
  void check_filter(i64 rows, i64 columns, i64 taps_down, i64 taps_across, Layout layout,
                    hl_method method = HL_METHOD_DIRECT) {
    SCOPED_TRACE(testing::Message() << rows << "x" << columns << " with " << taps_down << "x"
                                    << taps_across << ", layout " << static_cast<int>(layout));
    Matrix<In> image(device, rows, columns, layout);
    Matrix<float> weights(taps_down % 2 == 0 ? device : hl_device{}, taps_down, taps_across,
                          layout);
    Matrix<Out> out(device, rows, columns, for_output(layout));
    image.fill(random, 0, 9);
    weights.fill(random, taps_down == 5 ? 1 : -3, 3);
    if (method == HL_METHOD_SEPARABLE) weights.make_outer_product();
    hotloop::FilterOptions filter(HL_BORDER_NEAREST);
    filter.method = method;
    hotloop::correlate(image.view, weights.view, out.view, filter);
    out.fetch();
    for (i64 cell = 0; cell < rows * columns; ++cell) {
      double expected = 0;
      for (i64 i = 0; i < taps_down; ++i) {
        for (i64 j = 0; j < taps_across; ++j) {
          const i64 y = std::clamp<i64>(cell / columns + i - taps_down / 2, 0, rows - 1);
          const i64 x = std::clamp<i64>(cell % columns + j - taps_across / 2, 0, columns - 1);
          expected += static_cast<double>(weights.at(i, j)) * image.at(y, x);
        }
      }
      expected = std::clamp<double>(expected, std::numeric_limits<Out>::lowest(),
                                    std::numeric_limits<Out>::max());
      ASSERT_EQ(out.values[cell], expected) << "at " << cell;
    }
  }

  // Each of a GPU's kernels and its variants, at sizes that a simulator can bear.
  template <class T>
  void check_small_filters() {
    for (const i64 side : {2, 3, 5, 7}) check_filter<T, T>(19, 136, side, side, Layout::dense);
    check_filter<T, T>(9, 21, 3, 3, Layout::padded);
    check_filter<T, T>(35, 21, 4, 9, Layout::upside_down);
    check_filter<T, T>(5, 9, 31, 52, Layout::transposed);
    check_filter<T, T>(1, 4100, 1, 9, Layout::dense);
    check_filter<T, T>(35, 260, 9, 9, Layout::dense, HL_METHOD_SEPARABLE);
    check_filter<T, T>(5, 21, 131, 2, Layout::padded, HL_METHOD_SEPARABLE);
    check_filter<T, T>(40, 70, 4, 5, Layout::dense, HL_METHOD_FFT);
    check_filter<T, T>(5, 7, 66, 65, Layout::padded, HL_METHOD_FFT);
  }
};

INSTANTIATE_TEST_SUITE_P(On, Kernels, testing::ValuesIn(OnEachDevice::names()),
                         [](const auto& device) { return device.param; });

TEST_P(Kernels, FiltersWriteEachOutputAndNothingElse) {
  constexpr std::array<i64, 2> kTaps[] = {{1, 1}, {3, 3}, {2, 4}, {5, 5}, {6, 7}, {7, 7}, {10, 18}};
  for (const Layout layout : kLayouts) {
    for (const auto [down, across] : kTaps) {
      check_filter<float, float>(3, 2, down, across, layout);
      check_filter<float, float>(41, 392, down, across, layout);
      check_filter<double, double>(19, 198, down, across, layout);
      check_filter<std::uint8_t, std::int16_t>(35, 67, down, across, layout);
    }
  }
}

class CpuKernels : public Kernels {
 public:
  static std::vector<std::string> names() {
    std::vector<std::string> all = Kernels::names();
    std::erase_if(all, [](const std::string& name) { return !name.starts_with("cpu"); });
    return all;
  }
};

INSTANTIATE_TEST_SUITE_P(On, CpuKernels, testing::ValuesIn(CpuKernels::names()),
                         [](const auto& device) { return device.param; });

// Each pitch is a whole number of cache lines. The padded rows start within one.
TEST_P(CpuKernels, FiltersThatBypassTheCacheWriteEachOutputAndNothingElse) {
  check_filter<float, float>(35, 1040, 5, 5, Layout::upside_down);  // too small, but aligned
  check_filter<float, float>(1005, 4189, 3, 3, Layout::padded);
  check_filter<double, double>(1005, 2093, 2, 2, Layout::padded);
}

TEST_P(CpuKernels, RowsOfEachWidthAreWrittenWholeAndNoFurther) {
  for (i64 columns = 4; columns <= 232; columns += 4) {
    check_filter<float, float>(6, columns, 3, 3, Layout::padded);
    check_filter<double, double>(6, columns / 2, 2, 5, Layout::dense);
  }
}

TEST_P(Kernels, FiltersOfBytesWriteEachOutputAndNothingElse) {
  for (const Layout layout : kLayouts) {
    for (const i64 side : {3, 5, 7})
      check_filter<std::uint8_t, std::uint8_t>(37, 528, side, side, layout);
  }
}

TEST_P(Kernels, SeparableFiltersWriteEachOutputAndNothingElse) {
  constexpr std::array<i64, 2> kTaps[] = {{2, 3}, {17, 17}, {22, 45}, {131, 2}};
  for (const Layout layout : kLayouts) {
    for (const auto [down, across] : kTaps) {
      check_filter<float, float>(3, 2, down, across, layout, HL_METHOD_SEPARABLE);
      check_filter<float, float>(70, 392, down, across, layout, HL_METHOD_SEPARABLE);
      check_filter<double, double>(19, 198, down, across, layout, HL_METHOD_SEPARABLE);
    }
  }
}

TEST_P(Kernels, TransformsWriteEachOutputAndNothingElse) {
  for (const Layout layout : kLayouts) {
    check_filter<float, float>(3, 2, 2, 3, layout, HL_METHOD_FFT);
    check_filter<float, float>(150, 392, 10, 13, layout, HL_METHOD_FFT);
    check_filter<double, double>(90, 198, 9, 6, layout, HL_METHOD_FFT);
    check_filter<std::uint8_t, std::int16_t>(35, 167, 7, 7, layout, HL_METHOD_FFT);
    // Too large for any GPU's shared memory.
    check_filter<float, float>(20, 21, 140, 150, layout, HL_METHOD_FFT);
    check_filter<double, double>(20, 21, 141, 150, layout, HL_METHOD_FFT);
  }
}

TEST_P(Kernels, SmallFiltersOfEachKindAreRightInFloat32) {
  check_small_filters<float>();
  for (const i64 side : {3, 5, 7})
    check_filter<std::uint8_t, std::uint8_t>(11, 48, side, side, Layout::dense);
  check_filter<std::uint8_t, std::int16_t>(9, 21, 3, 3, Layout::padded);
  check_filter<float, float>(9, 21, 3, 3, Layout::unaligned);
}

TEST_P(Kernels, SmallFiltersOfEachKindAreRightInFloat64) { check_small_filters<double>(); }

TEST_P(Kernels, SmallTransformsKeepANaNWithinItsFootprint) {
  // Whole units of a GPU's tile. A partial one also sums columns that were never loaded, and drops
  // them, which Oclgrind reports.
  constexpr i64 kSide = 48;
  std::vector<float> pixels(kSide * kSide, 2);
  pixels[20 * kSide + 10] = NAN;
  const std::vector<float> ones(15, 1);
  const hl_array image = hotloop::view(pixels.data(), {kSide, kSide});
  Matrix<float> out(device, kSide, kSide, Layout::dense);
  hotloop::FilterOptions filter;
  filter.method = HL_METHOD_FFT;
  hotloop::correlate(image, hotloop::view(ones.data(), {3, 5}), out.view, filter);
  out.fetch();
  for (i64 cell = 0; cell < kSide * kSide; ++cell) {
    const bool is_touched = std::abs(cell / kSide - 20) <= 1 && std::abs(cell % kSide - 10) <= 2;
    ASSERT_TRUE(is_touched ? std::isnan(out.values[cell]) : std::abs(out.values[cell] - 30) < 3e-4)
        << out.values[cell] << " at " << cell;
  }
}

TEST_P(Kernels, SmallFiltersKeepInterleavedChannelsApart) {
  const auto check = [&]<class T>(T, i64 channels) {
    constexpr i64 kRows = 32;  // a whole tile, for Oclgrind as above
    constexpr i64 kWidth = 16;
    Matrix<T> image(device, kRows, kWidth * channels, Layout::dense);
    Matrix<T> out(device, kRows, kWidth * channels, Layout::dense);
    image.fill(random, 0, 9);
    const std::vector<float> ones(9, 1);
    hotloop::FilterOptions filter(HL_BORDER_WRAP);
    filter.method = HL_METHOD_DIRECT;
    filter.num_axes = 2;
    filter.axes[1] = 1;
    hotloop::correlate(as_pixels(image.view, channels), hotloop::view(ones.data(), {3, 3}),
                       as_pixels(out.view, channels), filter);
    out.fetch();
    const i64 pitch = kWidth * channels;
    for (i64 cell = 0; cell < kRows * pitch; ++cell) {
      double sum = 0;
      for (i64 tap = 0; tap < 9; ++tap) {
        sum += image.at((cell / pitch + kRows + tap / 3 - 1) % kRows,
                        (cell + pitch + (tap % 3 - 1) * channels) % pitch);
      }
      ASSERT_EQ(out.values[cell], sum) << channels << " channels, at " << cell;
    }
  };
  for (const i64 channels : {3, 4}) {
    check(std::uint8_t{}, channels);
    check(float{}, channels);
  }
}

TEST_P(Kernels, SmallCallsInFloat64AreRefusedOnlyByADeviceWithoutIt) {
  hl_device_info info;
  hl_device_info_init(&info, sizeof info);
  hotloop::check(hl_device_describe(device, &info));
  Matrix<double> x(device, 1, 1, Layout::dense);
  x.fill(random, 4, 4);
  const int status = hl_add(&x.view, &x.view, 0, &x.view, nullptr);
  EXPECT_EQ(status, info.has_float64 != 0 ? HL_OK : HL_ERROR_DEVICE);
  EXPECT_TRUE(status == HL_OK || std::strstr(hl_last_error(), "has no float64") != nullptr);
  EXPECT_EQ(x.fetch()[0], info.has_float64 != 0 ? 8 : 4);
}

TEST_P(Kernels, GaussianOfAConstantIsThatConstant) {
  Matrix<float> image(device, 40, 70, Layout::padded);
  Matrix<float> out(device, 40, 70, Layout::padded);
  image.fill(random, 7, 7);
  hotloop::gaussian_filter(image.view, 2.5, out.view);
  for (const float value : out.fetch()) ASSERT_NEAR(value, 7, 7e-5);
}

TEST_P(Kernels, AutoTakesAnotherMethodWhenATransformWouldPassTheMemoryLimit) {
  Matrix<float> image(device, 300, 300, Layout::dense);
  Matrix<float> weights({}, 41, 41, Layout::dense);
  Matrix<float> out(device, 300, 300, Layout::dense);
  image.fill(random, 1, 1);
  weights.fill(random, 1, 5);
  hl_plan plan;
  hl_plan_init(&plan, sizeof plan);
  hotloop::Options options(device.kind == HL_DEVICE_CPU ? "cpu" : nullptr);
  const auto method = [&] {
    options.plan = &plan;
    hotloop::correlate(image.view, weights.view, out.view, {}, options);
    options.plan = nullptr;
    return std::string(plan.method);
  };
  EXPECT_EQ(method(), "fft");
  options.memory_limit = 10000;
  EXPECT_EQ(method(), "direct");
  hotloop::correlate(image.view, weights.view, out.view, {}, options);
  EXPECT_EQ(out.fetch()[0], std::accumulate(weights.values.begin(), weights.values.end(), 0.0F));

  hotloop::FilterOptions forced;
  forced.method = HL_METHOD_FFT;
  EXPECT_EQ(hl_correlate(&image.view, &weights.view, &forced, &out.view, &options),
            HL_ERROR_MEMORY);
}

TEST_P(Kernels, CopiesConvertBetweenAnyLayouts) {
  for (const Layout from_layout : kLayouts) {
    for (const Layout to_layout : kLayouts) {
      for (const hl_device target : {device, hl_device{}}) {
        Matrix<std::int32_t> from(device, 9, 21, from_layout);
        Matrix<std::uint8_t> to(target, 9, 21, to_layout);
        from.fill(random, -100, 400);
        hotloop::copy(from.view, to.view);
        to.fetch();
        for (std::size_t k = 0; k < to.values.size(); ++k) {
          ASSERT_EQ(to.values[k], std::clamp(from.values[k], 0, 255));
        }
      }
    }
  }
}

}  // namespace
}  // namespace tests
