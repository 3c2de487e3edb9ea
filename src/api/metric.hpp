// From the caller's metric and rows to what the engines take.
#pragma once

#include "api/call.hpp"

namespace hl {

struct MetricInfo;

// Two sets of rows on the call's device, and how to compare them.
struct Comparison {
  View x, y;
  Measure measure;
};

// A checked metric for two checked arrays, which are the same object for pdist.
class MetricRequest {
 public:
  MetricRequest(const hl_metric* given, const Argument& x, const Argument& y);

  // The result's dtype.
  [[nodiscard]] hl_dtype real() const { return real_; }
  // w, V or VI, or null.
  [[nodiscard]] const Argument* array() const { return array_ ? &*array_ : nullptr; }
  // See Cost.
  [[nodiscard]] double operations_for_pair() const;

  // Whether going pair by pair spares the rows their preparation.
  [[nodiscard]] bool has_one_pass_form() const { return preparation_ == kUnitLength; }

  // Queues what the metric first does to its rows and its array.
  Comparison prepare(Call& call, bool is_tiled) const;

 private:
  void read_array(const hl_metric& given);
  void choose_formula();
  [[nodiscard]] Address weights_for(Formula formula, Call& call) const;
  [[nodiscard]] View rows_for(const View& given, int kind, Address weights, Call& call) const;

  const Argument& x_;
  const Argument& y_;
  const MetricInfo* info_;
  hl_dtype real_;
  double power_ = 0;
  std::optional<Argument> array_;
  Formula formula_{};
  int preparation_ = kAsGiven;
};

}  // namespace hl
