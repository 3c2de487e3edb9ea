// A filter's weights: their factors if they have rank one, and the form that kernels read.
#pragma once

#include <optional>
#include <vector>

#include "backends/context.hpp"
#include "backends/plans/filter.hpp"
#include "core/view.hpp"

namespace hl {

// `precision` is HL_F32 or HL_F64: the type whose error bounds a call keeps. Its sums may be wider.
class Weights {
 public:
  // A view with a row for each index of its leading axes. One on a GPU stays there unread.
  explicit Weights(const View& view);
  // The outer product, which is formed only if a method needs it.
  Weights(std::vector<double> column, std::vector<double> row);

  [[nodiscard]] i64 rows() const { return rows_; }
  [[nodiscard]] i64 columns() const { return columns_; }
  [[nodiscard]] const std::optional<View>& resident() const { return resident_; }
  [[nodiscard]] Weights transposed() const;
  // The same weights in the same order, in rows of another length.
  [[nodiscard]] Weights reshaped(i64 columns) const;
  // A taller matrix with row k at places[k], and zeros between. Only for a matrix on the host. The
  // zeros are not stored, so the result can be prepared but not rearranged.
  [[nodiscard]] Weights spread_over(std::vector<i64> places) const;

  struct Totals {
    double gain = 0;  // the sum of magnitudes
    double sum = 0;
    double largest = 0;
    double least = INFINITY;  // of the magnitudes that are not zero
    bool has_negatives = false;
    bool are_whole = true;
  };
  [[nodiscard]] const Totals& totals() const { return totals_; }
  [[nodiscard]] bool are_finite() const { return std::isfinite(totals_.gain); }
  [[nodiscard]] bool are_whole() const { return unit_ == 1; }
  // Whether the largest weight is one that float32 arithmetic can hold.
  [[nodiscard]] bool fit_float32() const;
  // Whether the least would lose digits there, beside the largest.
  [[nodiscard]] bool underflow_float32() const;

  // See formulas/filter/flat.h.
  [[nodiscard]] bool are_average(hl_dtype precision) const;
  [[nodiscard]] bool are_difference(hl_dtype precision) const;

  // Whether the factors give the weights back to within rounding, as a fraction of their gain.
  [[nodiscard]] bool have_rank_one(hl_dtype precision) const;
  // Whether they also give back each weight, however small, and keep whole and flat sums exact.
  [[nodiscard]] bool separate_unseen(hl_dtype precision) const;
  [[nodiscard]] bool row_is_difference(hl_dtype precision) const;

  // The row and then the column, each as a filter of one column. The row's gain is at most 1.
  [[nodiscard]] std::pair<Weights, Weights> halves(hl_dtype precision) const;

  // As formulas/filter/shapes.h describes. Not for weights on a GPU. Without `needs_rules`, the
  // kernels skip the work of formulas/filter/flat.h.
  [[nodiscard]] std::vector<std::byte> prepared(const FilterPlan& plan, hl_dtype precision,
                                                bool needs_rules) const;

 private:
  void factorise();
  void move_gain_to_column();
  [[nodiscard]] int kind(hl_dtype precision) const;

  i64 rows_;
  i64 columns_;
  std::optional<View> resident_;
  std::vector<double> values_;  // row by row; empty for an outer product
  std::vector<i64> places_;     // of those rows, if they are spread out
  std::vector<double> column_, row_;
  Totals totals_;
  double misfit_;            // of the factors, as a fraction of the gain
  double worst_misfit_ = 0;  // and as a fraction of any one weight
  // Powers of two, which the weights and their row are multiples of. 0 unless they came whole.
  double unit_ = 0;
  double row_unit_ = 0;
  double pixel_unit_ = 1;  // what whole pixels are multiples of by the time they meet these weights
};

}  // namespace hl
