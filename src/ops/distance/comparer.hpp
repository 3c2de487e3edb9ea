// From a checked metric and its rows to what the engines take.
#pragma once

#include "ops/distance/metric.hpp"

namespace hl {

// What a metric comes to on a device, for the tiles.
struct Recipe {
  Formula formula;
  int kind;       // of preparation
  hl_dtype real;  // what the engine computes in, which may be wider than the result
  View weights;   // dense: the recoded weights or the matrix, with no address if there is neither
  View whitening{};  // if it has an address, each projected row is followed by its whitened form
};

// Brings rows to the call's device, in the form in which an engine compares them.
class Comparer {
 public:
  // Queues what the metric first does to its array.
  Comparer(const MetricRequest& request, Call& call, Shortcut shortcut = Shortcut::none);
  // With the recipe that an earlier call made for the same y.
  Comparer(const MetricRequest& request, const Recipe& recipe, Call& call);

  [[nodiscard]] const Recipe& recipe() const { return recipe_; }
  // The same for the engine that goes pair by pair, where this one is for the tiles.
  [[nodiscard]] Comparer untiled() const;

  // For all or some of the rows of either input. Their prepared form goes to `memory`, if given.
  [[nodiscard]] View rows(const View& given, Address memory = {}) const;
  // The most device memory that `rows` takes for each.
  [[nodiscard]] i64 row_bytes() const;
  // Of that, what its prepared form takes.
  [[nodiscard]] i64 prepared_bytes() const;
  [[nodiscard]] Measure measure(const View& x_rows, const View& y_rows) const;
  // For tables from `rows`, and an output on the device. In a batch, each of the three has the rows
  // of all entries, one entry after another.
  [[nodiscard]] CdistPlan plan(const View& x, const View& y, const View& out = {},
                               i64 entries = 1) const;
  // The rows of such a plan as a shortcut reads them. Nothing if their form suits none.
  [[nodiscard]] std::optional<CdistPlan> for_shortcut(CdistPlan plan) const;
  // The result's dtype.
  [[nodiscard]] hl_dtype real() const { return request_.real(); }

 private:
  [[nodiscard]] std::vector<View> sample() const;
  void check_integers(const Argument& rows) const;
  void prepare_weights();
  void take_graph();
  void prepare_matrix(Shortcut shortcut);
  [[nodiscard]] i64 stored_length() const;

  const MetricRequest& request_;
  Call& call_;
  i64 features_;
  Recipe recipe_;
  std::shared_ptr<const UserMetric> user_;
  Address parameters_;  // of that, for a GPU's tiles
};

}  // namespace hl
