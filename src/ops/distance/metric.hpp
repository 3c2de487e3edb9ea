// The caller's metric, checked against its rows.
#pragma once

#include "formulas/distance/metric_list.hpp"
#include "runtime/call.hpp"

namespace hl {

class FormulaMetric;
struct MetricInfo;

// The dtype of the distances between these rows.
hl_dtype real_of_rows(const View& x, const View& y);

// The rows that the default V and VI come from.
enum class Sample { both, y_alone };

// A checked metric for two checked arrays, which are the same object for pdist.
class MetricRequest {
 public:
  MetricRequest(const hl_metric* given, const Argument& x, const Argument& y,
                Sample sample = Sample::both);

  // With Minkowski's p of 1, 2 or infinity, the metric that it equals.
  [[nodiscard]] Metric metric() const;
  [[nodiscard]] std::string_view name() const;
  // Minkowski's p, or 0.
  [[nodiscard]] double power() const { return power_; }
  // The tiles' formula, and what is first done to the rows. A Comparer may change either.
  [[nodiscard]] Formula formula() const { return formula_; }
  [[nodiscard]] int preparation() const { return preparation_; }
  // Whether a shortcut of this trait, kForTrees or kForProducts, is expected to apply.
  [[nodiscard]] bool suits(int trait) const;
  // Whether Mahalanobis's VI is where it can be factorised.
  [[nodiscard]] bool can_whiten() const;
  // Whether V or VI is to come from the rows.
  [[nodiscard]] bool needs_statistics() const;
  // The kernels' gradient without w, V or VI, if there is one.
  [[nodiscard]] Gradient gradient() const;
  [[nodiscard]] Sample sample() const { return sample_; }
  // The result's dtype.
  [[nodiscard]] hl_dtype real() const { return real_; }
  // w, V or VI, or null.
  [[nodiscard]] const Argument* array() const { return array_ ? &*array_ : nullptr; }
  // Null unless the metric is an expression graph.
  [[nodiscard]] const FormulaMetric* graph() const { return graph_.get(); }
  // Those of the call: the rows, and all of the metric's own.
  [[nodiscard]] std::vector<const Argument*> arrays() const;
  // The most values that a row has once it is prepared, or 0.
  [[nodiscard]] i64 prepared_values() const;
  // See Cost.
  void note_kernels(Cost& cost) const;
  [[nodiscard]] double operations_for_pair() const;
  [[nodiscard]] double operations_for_value() const { return preparation_ == kAsGiven ? 5 : 100; }

  // Whether the rows need no preparation if they are compared pair by pair.
  [[nodiscard]] bool has_one_pass_form() const { return preparation_ == kUnitLength; }

 private:
  friend class Comparer;

  void read_array(const hl_metric& given);
  void check_packed() const;
  void choose_formula();
  [[nodiscard]] int operations() const;

  const Argument& x_;
  const Argument& y_;
  Sample sample_;
  const MetricInfo* info_;
  hl_dtype real_;
  double power_ = 0;
  bool is_packed_ = false;
  std::optional<Argument> array_;
  std::shared_ptr<const FormulaMetric> graph_;
  Formula formula_{};
  int preparation_ = kAsGiven;
};

}  // namespace hl
