#pragma once

#include <gtest/gtest.h>

#include <cstring>
#include <hotloop/hotloop.hpp>
#include <random>
#include <string>
#include <vector>

namespace tests {

using i64 = std::int64_t;

// Sets `device`, or else skips the test; or fails it, if HOTLOOP_REQUIRE names the device.
void find_or_skip(const std::string& name, hl_device& device);

// Runs a test on each back end, and on the CPU with each instruction set that it has.
class OnEachDevice : public testing::TestWithParam<std::string> {
 public:
  static std::vector<std::string> names();

 protected:
  void SetUp() override;
  void TearDown() override;

  hl_device device{};
  std::mt19937 random;  // the default seed
};

enum class Layout { dense, padded, upside_down, transposed, unaligned };

constexpr Layout kLayouts[] = {Layout::dense, Layout::padded, Layout::upside_down,
                               Layout::transposed, Layout::unaligned};

// An output has to be aligned.
inline Layout for_output(Layout layout) {
  return layout == Layout::unaligned ? Layout::dense : layout;
}

// A matrix in a device's memory, with guard bytes before, after and between its rows.
template <class T>
class Matrix {
 public:
  Matrix(hl_device device, i64 rows, i64 columns, Layout layout)
      : values(rows * columns), view(hotloop::view<T>(nullptr, {rows, columns}, device)) {
    constexpr i64 kSize = sizeof(T);
    constexpr i64 kGuard = 256;
    view.offset = kGuard + (layout == Layout::padded ? kSize : layout == Layout::unaligned);
    if (layout == Layout::padded) view.strides[0] += 3 * kSize;
    if (layout == Layout::transposed) {
      view.strides[0] = kSize;
      view.strides[1] = (rows + 1) * kSize;
    }
    if (layout == Layout::upside_down) {
      view.offset += (rows - 1) * view.strides[0];
      view.strides[0] = -view.strides[0];
    }
    bytes_.assign(2 * kGuard + (rows + 1) * (columns + 3) * kSize, kPoison);
    whole_ = hotloop::view(bytes_.data(), {static_cast<i64>(bytes_.size())}, device);
    hotloop::check(hl_allocate(&whole_, nullptr));
    view.data = whole_.data;
    hotloop::copy(host_bytes(), whole_);
  }
  ~Matrix() { hl_free(&whole_, nullptr); }
  Matrix(const Matrix&) = delete;
  Matrix& operator=(const Matrix&) = delete;

  // Whole numbers, so that sums are exact in any order.
  void fill(std::mt19937& random, int low, int high) {
    std::uniform_int_distribution<int> numbers(low, high);
    for (std::size_t index = 0; index < values.size(); ++index) {
      values[index] = static_cast<T>(numbers(random));
      std::memcpy(place_of(index), &values[index], sizeof(T));
    }
    hotloop::copy(host_bytes(), whole_);
  }

  // Makes each row a multiple of the first.
  void make_outer_product() {
    const auto columns = static_cast<std::size_t>(view.shape[1]);
    for (std::size_t index = columns; index < values.size(); ++index) {
      const std::size_t multiple = index / columns % 3;
      values[index] = values[index % columns] * static_cast<T>(multiple);
      std::memcpy(place_of(index), &values[index], sizeof(T));
    }
    hotloop::copy(host_bytes(), whole_);
  }

  // Reads `values` back, and checks the guards.
  const std::vector<T>& fetch() {
    hotloop::copy(whole_, host_bytes());
    for (std::size_t index = 0; index < values.size(); ++index) {
      std::memcpy(&values[index], place_of(index), sizeof(T));
      std::memset(place_of(index), kPoison, sizeof(T));
    }
    EXPECT_TRUE(bytes_ == std::vector<std::uint8_t>(bytes_.size(), kPoison)) << "a guard changed";
    return values;
  }

  [[nodiscard]] T at(i64 row, i64 column) const { return values[row * view.shape[1] + column]; }

  std::vector<T> values;
  hl_array view;

 private:
  static constexpr std::uint8_t kPoison = 0xff;  // NaN as a float, so a stray read shows too

  hl_array host_bytes() { return hotloop::view(bytes_.data(), {whole_.shape[0]}); }
  std::uint8_t* place_of(std::size_t index) {
    const i64 row = static_cast<i64>(index) / view.shape[1];
    const i64 column = static_cast<i64>(index) % view.shape[1];
    return &bytes_[view.offset + row * view.strides[0] + column * view.strides[1]];
  }

  std::vector<std::uint8_t> bytes_;
  hl_array whole_{};
};

using Row = std::vector<long double>;

template <class T>
Row row_of(const Matrix<T>& matrix, i64 row) {
  const auto first = matrix.values.begin() + row * matrix.view.shape[1];
  return {first, first + matrix.view.shape[1]};
}

// Rows of pixels, which are RGBA by default.
inline hl_array as_pixels(hl_array rows, i64 channels = 4) {
  rows.ndim = 3;
  rows.shape[1] /= channels;
  rows.shape[2] = channels;
  rows.strides[2] = rows.strides[1];
  rows.strides[1] *= channels;
  return rows;
}

// The one row of a matrix.
inline hl_array vector_of(hl_array matrix) {
  matrix.ndim = 1;
  matrix.shape[0] = matrix.shape[1];
  matrix.strides[0] = matrix.strides[1];
  return matrix;
}

}  // namespace tests
