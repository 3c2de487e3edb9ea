// Makes the arguments of one call, and owns their memory. Every block has just the size that its
// description claims, so that a sanitizer sees any access beyond it.
#pragma once

#include <hotloop/hotloop.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <vector>

#include "choices.hpp"

namespace fuzz {

using Shape = std::vector<i64>;

// Empty for a null array, or one with an impossible number of axes.
Shape shape_of(const hl_array* array);

class Arguments {
 public:
  explicit Arguments(Choices& choices) : choose_(choices) {}

  i64 extent();
  Shape shape(int ndim);
  int dtype() { return choose_.usually(HL_BOOL + (HL_F32 - 1 + choose_.below(HL_F64)) % HL_F64); }
  hl_device device();

  // Usually of this shape and dtype, in some layout. One that `is_read_by_plans` always has its
  // memory, unless no memory could hold it.
  const hl_array* array(const Shape& shape, int dtype, bool is_read_by_plans = false);

  // False once an array is too large to have memory, or to be gone through quickly.
  [[nodiscard]] bool may_run() const { return may_run_; }

  const char* device_name();
  const hl_metric* metric(i64 features);
  const hl_filter_options* filter(int weights_ndim, int image_ndim);
  const hl_gaussian_options* gaussian(int image_ndim);
  const hl_uniform_options* uniform(int image_ndim);
  const hl_rank_options* rank(int image_ndim);
  hl_options options();

  // In formulas.cpp. The formula has one result, and may read an array of the shape `captured`.
  enum class Use { map, stencil, metric };
  const hl_formula* formula(std::span<const hl_array* const> own, const Shape& captured, Use use);
  const hl_stencil_options* stencil(int image_ndim);

  // A copy as an older or newer header has it, or with a size that none has.
  template <class Sized>
  Sized* sized(Sized whole) {
    whole.size = choose_.seldom() ? choose_.below(256) : choose_.usually(sizeof whole);
    constexpr std::size_t kLargest = 1 << 13;
    const std::size_t bytes = std::clamp(whole.size, sizeof whole.size, kLargest);
    return static_cast<Sized*>(std::memcpy(block(bytes), &whole, std::min(bytes, sizeof whole)));
  }

  template <class T>
  T* or_null(T* pointer) {
    return choose_.seldom() ? nullptr : pointer;
  }

  std::byte* block(std::size_t bytes) { return blocks_.emplace_back(bytes).data(); }

 private:
  template <class Options>
  Options box(int image_ndim, int longest);

  const char* keep(const std::string& text);
  void lay_out(hl_array& array);
  void spoil(hl_array& array);
  void give_memory(hl_array& array, bool is_read_by_plans);
  void fill(std::span<std::byte> bytes, int dtype);

  Choices& choose_;
  std::deque<hl_array> arrays_;
  std::deque<std::vector<std::byte>> blocks_;
  std::span<std::byte> last_memory_;
  bool may_run_ = true;
};

}  // namespace fuzz
