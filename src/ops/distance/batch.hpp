// The leading axes of cdist, pdist and knn.
#pragma once

#include "ops/distance/engine.hpp"

namespace hl {

// Throws unless the argument has rows and features, and if `is_alone`, no other axes.
void require_table(const Argument& argument, bool is_alone = false);

// A dense view of the tables' broadcast leading axes, and then `last`.
View batch_result(const Argument& x, const Argument& y, Shape last, hl_dtype dtype);

// The view with all axes but the last as one, if that needs no copy.
std::optional<View> as_table(const View& view);

// Tables with the same leading axes, which may be none, and the outputs for them.
class Batch {
 public:
  using Outputs = std::array<View, 2>;

  // The arguments are checked. The outputs have `output_axes` axes after the batch's.
  Batch(const Argument& x, const Argument& y, std::initializer_list<View> outputs, int output_axes);

  // Of a whole call: those of one entry, or of all together if they share y.
  static Extents extents_of(const View& x, const View& y);

  struct Visitors {
    // For one pair of tables, as given.
    std::function<void(const View& x, const View& y, const Outputs&, const Engine&)> entry;
    // For several entries in one launch. The outputs are tables on the device.
    std::function<void(CdistPlan plan, const Outputs&, const Engine&)> entries;
  };

  // Covers the batch. Each entry has its own default V or VI, as if it were alone.
  void run(const hl_metric* given, const MetricRequest& metric, Method method, Call& call,
           const Visitors& visit);

 private:
  [[nodiscard]] bool as_one_table(const Engine& engine, const Visitors& visit) const;
  void one_by_one(const std::function<void(const View& x, const View& y, const Outputs&)>& visit,
                  Context& context) const;
  void together(const Engine& engine, const Visitors& visit) const;
  [[nodiscard]] i64 entry_bytes(const Engine& engine) const;
  [[nodiscard]] Shape shape() const { return outputs_[0].shape().first(axes_); }

  const Argument& x_;
  const Argument& y_;
  Outputs outputs_;
  int output_count_;
  int axes_;
};

}  // namespace hl
