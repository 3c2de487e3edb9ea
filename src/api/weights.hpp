// A filter's weights: their factors if they have rank one, and the form that kernels read.
#pragma once

#include <optional>
#include <vector>

#include "api/view.hpp"
#include "backends/context.hpp"

namespace hl {

class Weights {
 public:
  // A 2-D view. One on a GPU stays there unread.
  explicit Weights(const View& view);
  // The outer product, which is formed only if a method needs it.
  Weights(std::vector<double> column, std::vector<double> row);

  [[nodiscard]] i64 rows() const { return rows_; }
  [[nodiscard]] i64 columns() const { return columns_; }
  [[nodiscard]] const std::optional<View>& resident() const { return resident_; }
  [[nodiscard]] Weights transposed() const;

  // Whether the largest weight is one that float32 arithmetic can hold.
  [[nodiscard]] bool fit_float32() const;
  [[nodiscard]] bool are_finite() const;

  // Whether the factors give the weights back to within the rounding of `real`.
  [[nodiscard]] bool have_rank_one(hl_dtype real) const;
  // Whether they also give each weight's sign, or zero, so that infinities and NaN spread alike.
  [[nodiscard]] bool factors_keep_signs() const { return factors_keep_signs_; }
  // The row's magnitudes sum to at most 1.
  [[nodiscard]] const std::vector<double>& column() const { return column_; }
  [[nodiscard]] const std::vector<double>& row() const { return row_; }

  // The least share of one pixel that reaches an output in its footprint: 0 if weights of both
  // signs may cancel, and at most 1. Only for an outer product.
  [[nodiscard]] double least_share() const;

  // As backends/geometry.h describes. Not for weights on a GPU.
  [[nodiscard]] std::vector<std::byte> prepared(const FilterPlan& plan) const;

 private:
  void factorise();
  void move_gain_to_column();

  i64 rows_;
  i64 columns_;
  std::optional<View> resident_;
  std::vector<double> values_;  // row by row; empty for an outer product
  std::vector<double> column_, row_;
  double misfit_;  // of the factors, as a share of the sum of magnitudes
  bool factors_keep_signs_ = true;
  double largest_ = 0;
  double gain_ = 0;  // the sum of magnitudes
};

}  // namespace hl
