// The elementwise engine, between guard bytes.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "support.hpp"

namespace tests {
namespace {

using Byte = std::uint8_t;

template <class T>
T saturated(double value) {
  if (!std::is_integral_v<T>) return static_cast<T>(value);
  return static_cast<T>(std::clamp<double>(std::nearbyint(value), std::numeric_limits<T>::lowest(),
                                           static_cast<double>(std::numeric_limits<T>::max())));
}

struct Operation {
  std::function<void(const hl_array&, const hl_array&, const hl_array&)> run;
  double (*reference)(double, double);
};

template <auto kFunction>
void saturating(const hl_array& a, const hl_array& b, const hl_array& out) {
  kFunction(a, b, out, hotloop::Overflow::saturate, {});
}

template <auto kFunction>
void plain(const hl_array& a, const hl_array& b, const hl_array& out) {
  kFunction(a, b, out, {});
}

const Operation kOperations[] = {
    {saturating<hotloop::add>, [](double a, double b) { return a + b; }},
    {saturating<hotloop::subtract>, [](double a, double b) { return a - b; }},
    {saturating<hotloop::multiply>, [](double a, double b) { return a * b; }},
    {saturating<hotloop::absdiff>, [](double a, double b) { return std::abs(a - b); }},
    {plain<hotloop::minimum>, [](double a, double b) { return std::min(a, b); }},
    {plain<hotloop::maximum>, [](double a, double b) { return std::max(a, b); }}};

class Arithmetic : public OnEachDevice {
 protected:
  // `b` is a matrix, a row or a column.
  template <class A, class B, class Out>
  void check(const Operation& operation) {
    constexpr i64 kRows = 3;
    for (const Layout layout : kLayouts) {
      for (const i64 columns : widths) {
        const int kind = static_cast<int>(random() % 3);
        Matrix<A> a(device, kRows, columns, layout);
        Matrix<B> b(device, kind == 1 ? 1 : kRows, kind == 2 ? 1 : columns, layout);
        Matrix<Out> out(device, kRows, columns, for_output(layout));
        a.fill(random, std::is_signed_v<A> ? -127 : 0, 127);
        b.fill(random, 1, 127);
        operation.run(a.view, b.view, out.view);
        out.fetch();
        for (i64 cell = 0; cell < kRows * columns; ++cell) {
          const B other = b.at(kind == 1 ? 0 : cell / columns, kind == 2 ? 0 : cell % columns);
          ASSERT_EQ(out.values[cell], saturated<Out>(operation.reference(a.values[cell], other)));
        }
      }
    }
  }

  std::vector<i64> widths = {1, 3, 16, 67, 1029};
};

INSTANTIATE_TEST_SUITE_P(On, Arithmetic, testing::ValuesIn(OnEachDevice::names()),
                         [](const auto& device) { return device.param; });

TEST_P(Arithmetic, OperationsWriteEachOutputAndNothingElse) {
  for (const Operation& operation : kOperations) {
    check<Byte, Byte, Byte>(operation);
    check<std::int8_t, std::int8_t, std::int8_t>(operation);
    check<std::int32_t, std::int32_t, std::int32_t>(operation);
    check<std::int64_t, std::int64_t, std::int64_t>(operation);
    check<float, float, float>(operation);
    check<double, double, double>(operation);
  }
}

// At a size that a simulator can bear.
TEST_P(Arithmetic, ShortRowsOfEachWidthOfElementAreRight) {
  widths = {19};
  for (const Operation& operation : kOperations) {
    check<Byte, Byte, Byte>(operation);
    check<std::int8_t, Byte, std::int16_t>(operation);
    check<std::int64_t, std::int64_t, std::int64_t>(operation);
    check<float, float, float>(operation);
  }
  check<std::int16_t, Byte, double>(
      {plain<hotloop::divide>, [](double a, double b) { return a / b; }});
}

TEST_P(Arithmetic, NarrowInputsAreReadOnlyToTheirEnds) {
  check<std::int8_t, Byte, std::int16_t>(kOperations[1]);
  check<Byte, float, float>(kOperations[2]);
  check<std::int16_t, Byte, double>(
      {plain<hotloop::divide>, [](double a, double b) { return a / b; }});
}

TEST_P(Arithmetic, WeightedSumsRoundIntoAnyDtype) {
  const Operation weighing = {[](const hl_array& a, const hl_array& b, const hl_array& out) {
                                hotloop::weighted_sum(a, b, 2.5, -0.75, 3, out);
                              },
                              [](double a, double b) { return 2.5 * a - 0.75 * b + 3; }};
  check<Byte, Byte, Byte>(weighing);
  check<float, Byte, std::int8_t>(weighing);
  check<Byte, std::int16_t, std::int32_t>(weighing);
}

TEST_P(Arithmetic, BlendAndCompositeWriteEachPixelAndNothingElse) {
  constexpr i64 kRows = 9;
  constexpr i64 kColumns = 4 * i64{71};
  for (const Layout layout : kLayouts) {
    Matrix<Byte> top(device, kRows, kColumns, layout);
    Matrix<Byte> bottom(device, kRows, kColumns, layout);
    Matrix<Byte> mixed(device, kRows, kColumns, layout);
    Matrix<Byte> covered(device, kRows, kColumns, layout);
    top.fill(random, 0, 255);
    bottom.fill(random, 1, 255);
    hotloop::image_blend(as_pixels(top.view), as_pixels(bottom.view), 0.25, as_pixels(mixed.view));
    hotloop::image_composite(as_pixels(top.view), as_pixels(bottom.view), as_pixels(covered.view),
                             2, -1);
    mixed.fetch();
    covered.fetch();
    for (i64 cell = 0; cell < kRows * kColumns; ++cell) {
      const i64 y = cell / kColumns;
      const i64 x = cell % kColumns;
      ASSERT_EQ(mixed.at(y, x), saturated<Byte>(0.75 * top.at(y, x) + 0.25 * bottom.at(y, x)));
      double expected = bottom.at(y, x);
      if (y >= 2 && x + 4 < kColumns) {
        const double cover = top.at(y - 2, (x + 4) | 3);
        const double shown = bottom.at(y, x | 3) * (255 - cover);
        const double total = 255 * cover + shown;
        expected = x % 4 == 3 ? total / 255
                              : (255 * cover * top.at(y - 2, x + 4) + shown * expected) / total;
      }
      ASSERT_EQ(covered.at(y, x), saturated<Byte>(expected));
    }
  }
}

TEST_P(Arithmetic, PaddedFramesAddWithNoTemporary) {
  constexpr i64 kRows = 5;
  constexpr i64 kWidth = 37;
  Matrix<std::uint8_t> a(device, kRows, 4 * kWidth, Layout::padded);
  Matrix<std::uint8_t> b(device, kRows, 4 * kWidth, Layout::dense);
  Matrix<std::uint8_t> out(device, kRows, 4 * kWidth, Layout::padded);
  a.fill(random, 0, 255);
  b.fill(random, 0, 255);
  hotloop::Options options;
  options.memory_limit = 1;
  hotloop::image_add(as_pixels(a.view), as_pixels(b.view), as_pixels(out.view), HL_ALPHA_FIRST,
                     options);
  out.fetch();
  for (std::size_t k = 0; k < out.values.size(); ++k) {
    ASSERT_EQ(out.values[k], k % 4 == 3 ? a.values[k] : std::min(a.values[k] + b.values[k], 255));
  }
}

TEST_P(Arithmetic, AnOutputMayOverlapAnInputOnTheDevice) {
  Matrix<float> x(device, 1, 5000, Layout::dense);
  x.fill(random, 0, 99);
  const std::vector<float> before = x.values;
  hl_array head = x.view;
  head.shape[1] -= 1;
  hl_array tail = head;
  tail.offset += sizeof(float);
  hotloop::add(head, tail, tail);
  x.fetch();
  for (std::size_t k = 1; k < before.size(); ++k) ASSERT_EQ(x.values[k], before[k - 1] + before[k]);
}

}  // namespace
}  // namespace tests
