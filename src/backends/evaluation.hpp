// Runs a formula's stages on any back end, as maps and reductions.
#pragma once

#include "backends/backend.hpp"
#include "backends/plans/expr.hpp"

namespace hl {

// The arrays of these functions have the axes of `shape`, with a length of 1 where they repeat, and
// then one more. An output that repeats along an axis gets the sum along it.
struct Evaluator {
  // The arrays' last axis holds their cells. There may be several outputs if none is summed. With a
  // window, input 0 has lengths of its own.
  void run(const expr::Program& program, Shape shape, std::vector<View> arrays, int inputs,
           const Neighbours* window = nullptr) const;

  // Their last axis holds their features, or else their cells. `out` has the features too, before
  // its cells, if the last stage runs for each.
  void run(std::span<const expr::Stage> stages, Shape shape, i64 features,
           std::span<const View> arrays, const View& out, hl_dtype real) const;

  Backend& backend;
  Context& context;
  std::span<const i64> parameters;
};

// Backend::paired, for a formula with kIsUsers.
void measure_by_formula(const PairedPlan& plan, Backend& backend, Context& context);

}  // namespace hl
