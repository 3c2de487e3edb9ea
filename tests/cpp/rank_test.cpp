// The rank filters, with guard bytes round each array, and on each instruction set.
#include <algorithm>

#include "support.hpp"

namespace tests {
namespace {

struct Footprint {
  i64 rows, columns;
  int percentile;
  bool has_holes = false;
};

class Ranks : public OnEachDevice {
 protected:
  // With the border "nearest".
  template <class T>
  void check(i64 rows, i64 columns, Layout layout, const Footprint& it) {
    Matrix<T> image(device, rows, columns, layout), out(device, rows, columns, for_output(layout));
    image.fill(random, -100, 100);
    std::vector<std::uint8_t> taps(it.rows * it.columns, 1);
    for (std::size_t tap = 1; it.has_holes && tap < taps.size(); tap += 4) taps[tap] = 0;
    const hl_array footprint = hotloop::view(taps.data(), {it.rows, it.columns});
    hotloop::percentile_filter(image.view, it.percentile, &footprint, {1, HL_BORDER_NEAREST},
                               out.view);
    out.fetch();
    std::vector<T> pixels;
    for (i64 cell = 0; cell < rows * columns; ++cell, pixels.clear()) {
      for (i64 tap = 0; tap < std::ssize(taps); ++tap) {
        if (taps[tap] == 0) continue;
        pixels.push_back(image.at(
            std::clamp<i64>(cell / columns + tap / it.columns - it.rows / 2, 0, rows - 1),
            std::clamp<i64>(cell % columns + tap % it.columns - it.columns / 2, 0, columns - 1)));
      }
      const auto rank = std::min(std::ssize(pixels) * it.percentile / 100, std::ssize(pixels) - 1);
      std::ranges::nth_element(pixels, pixels.begin() + rank);
      ASSERT_EQ(out.values[cell], pixels[rank]) << it.rows << " x " << it.columns << " at " << cell;
    }
  }
};

INSTANTIATE_TEST_SUITE_P(On, Ranks, testing::ValuesIn(OnEachDevice::names()),
                         [](const auto& device) { return device.param; });

// The image is large enough for a GPU's wide loads.
TEST_P(Ranks, SmallFootprintsStayInsideTheirArrays) {
  for (const Layout layout : kLayouts) {
    for (const Footprint& it : {Footprint{3, 3, 50}, {2, 4, 30, true}, {3, 6, 100}}) {
      check<float>(40, 388, layout, it);
      check<std::int8_t>(19, 35, layout, it);
      check<std::int16_t>(19, 35, layout, it);
    }
  }
}

TEST_P(Ranks, EveryMethodStaysInsideItsArrays) {
  for (const Footprint& it :
       {Footprint{5, 5, 50}, {35, 20, 0}, {7, 6, 0, true}, {6, 7, 60, true}, {37, 40, 50}}) {
    check<float>(21, 50, Layout::padded, it);
    check<std::int8_t>(21, 50, Layout::upside_down, it);
  }
  check<double>(21, 50, Layout::padded, {6, 7, 60, true});
}

TEST(RankInterface, EachFunctionTakesItsOwnRank) {
  const std::int32_t pixels[] = {4, 9, 1};
  std::int32_t result[3] = {};
  const hl_array image = hotloop::view(pixels, {3}), out = hotloop::view(result, {3});
  hotloop::median_filter(image, nullptr, 3, out);
  EXPECT_EQ(result[1], 4);
  hotloop::minimum_filter(image, nullptr, 3, out);
  EXPECT_EQ(result[1], 1);
  hotloop::maximum_filter(image, nullptr, 3, out);
  EXPECT_EQ(result[1], 9);
  EXPECT_EQ(hl_median_filter(&image, nullptr, nullptr, &out, nullptr), HL_ERROR_VALUE);
  EXPECT_STREQ(hl_last_error(), "median_filter: size must be from 1 to 2^56, but is 0");
}

}  // namespace
}  // namespace tests
