// A metric that is an expression graph: a caller's, or one that is named.
#pragma once

#include "backends/plans/expr.hpp"
#include "ops/expr/given.hpp"

namespace hl {

class FormulaMetric {
 public:
  // With no formula, `metric` names one.
  FormulaMetric(const hl_formula* given, Metric metric, const Argument& x, const Argument& y,
                hl_dtype real);

  // Those after the two rows.
  [[nodiscard]] std::span<const Argument> arrays() const;
  // For the distances' dtype.
  [[nodiscard]] const expr::Metric& forms() const { return *forms_; }
  // Whether float32 would lose one of its numbers altogether.
  [[nodiscard]] bool needs_float64() const;

  // With copies of its arrays on the call's device.
  [[nodiscard]] UserMetric on_device(hl_dtype real, Call& call) const;

  // Equal only for equal graphs.
  [[nodiscard]] const std::string& key() const { return key_; }
  // That of an array, or -1 if it is read as a row, with a value for each feature.
  [[nodiscard]] i64 cells_of(int array) const;

 private:
  [[nodiscard]] std::shared_ptr<const expr::Metric> forms_for(hl_dtype real) const;

  Metric metric_;
  std::optional<GivenFormula> given_;
  std::vector<i64> lengths_;  // of its arrays
  std::vector<i64> parameters_;
  std::string key_;
  std::shared_ptr<const expr::Metric> forms_;
};

// How many values a row has once it is prepared for the tiles, or 0 if it needs no preparation.
i64 prepared_length(const expr::TiledMetric& tiled, i64 features);

// `rows` are on the device, and `prepared` is dense, with that length.
void prepare_rows(const UserMetric& user, const View& rows, const View& prepared, Call& call);

}  // namespace hl
