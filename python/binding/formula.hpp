// A traced formula, as the C interface takes it.
#pragma once

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "call.hpp"

namespace binding {

using Objects = nb::typed<nb::tuple, nb::object, nb::ellipsis>;

// The bytes of its nodes, its results and its arrays. See hotloop/_formulas/graph.py.
using Traced = std::tuple<nb::bytes, std::vector<std::int32_t>, Objects>;

class Formula {
 public:
  // Gives the call the formula's arrays, which follow `own` of its own.
  Formula(Call& call, const Traced& traced, std::size_t own);
  Formula(const Formula&) = delete;
  Formula& operator=(const Formula&) = delete;

  [[nodiscard]] const hl_formula* get() const { return &formula_; }
  // Gives the call the gradients of a loss with respect to the formula's results.
  std::vector<hl_array> take_upstreams(Call& call, const Objects& given) const;

 private:
  std::vector<hl_array> arrays_;
  hl_formula formula_;
};

}  // namespace binding
