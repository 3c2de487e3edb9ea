// From the caller's metric and rows to what the engines take.
#pragma once

#include "formulas/distance/metric_list.hpp"
#include "runtime/call.hpp"

namespace hl {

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
  // Throws if the metric has no gradient.
  [[nodiscard]] Gradient gradient() const;
  // The result's dtype.
  [[nodiscard]] hl_dtype real() const { return real_; }
  // w, V or VI, or null.
  [[nodiscard]] const Argument* array() const { return array_ ? &*array_ : nullptr; }
  // See Cost.
  [[nodiscard]] double operations_for_pair() const;
  [[nodiscard]] double operations_for_value() const { return preparation_ == kAsGiven ? 5 : 100; }

  // Whether the rows need no preparation if they are compared pair by pair.
  [[nodiscard]] bool has_one_pass_form() const { return preparation_ == kUnitLength; }

 private:
  friend class Comparer;

  void read_array(const hl_metric& given);
  void choose_formula();

  const Argument& x_;
  const Argument& y_;
  Sample sample_;
  const MetricInfo* info_;
  hl_dtype real_;
  double power_ = 0;
  std::optional<Argument> array_;
  Formula formula_{};
  int preparation_ = kAsGiven;
};

// Brings rows to the call's device, in the form in which an engine compares them.
class Comparer {
 public:
  // Queues what the metric first does to its array.
  Comparer(const MetricRequest& request, bool is_tiled, Call& call);

  // For all or some of the rows of either input.
  [[nodiscard]] View rows(const View& given) const;
  // The most device memory that `rows` takes for each.
  [[nodiscard]] i64 row_bytes() const;
  // Of that, what its prepared form takes.
  [[nodiscard]] i64 prepared_bytes() const;
  [[nodiscard]] Measure measure(const View& x_rows, const View& y_rows) const;

 private:
  [[nodiscard]] std::vector<View> sample() const;
  void prepare_weights();
  void prepare_matrix();

  const MetricRequest& request_;
  Call& call_;
  i64 features_;
  Formula formula_;
  int kind_;
  hl_dtype real_;  // what the engine computes in, which may be wider than the result
  Address weights_;
};

}  // namespace hl
