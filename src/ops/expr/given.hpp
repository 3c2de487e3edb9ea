// A caller's formula, with the arrays that it reads.
#pragma once

#include "formulas/expr/source.hpp"
#include "runtime/call.hpp"

namespace hl {

struct GivenFormula {
  // Its arrays are the operation's `own`, which must outlive it, and then those of the formula.
  GivenFormula(const hl_formula* given, std::vector<const Argument*> own);
  GivenFormula(const GivenFormula&) = delete;
  GivenFormula& operator=(const GivenFormula&) = delete;

  [[nodiscard]] bool is_vector(std::size_t array) const {
    return source.readings[array].op == HL_OP_VECTOR;
  }

  // For an array that is one scalar or one vector for the whole call. Throws if a scalar has more.
  [[nodiscard]] i64 whole_length(std::size_t array) const;

  std::vector<Argument> further;
  std::vector<const Argument*> arrays;
  expr::Source source;
};

// "array 3", which lives as long as the library.
const char* name_of_array(std::size_t number);

// Throws unless `of` is the number of one of the arrays.
void check_differentiable(int of, std::span<const Argument* const> arrays);

}  // namespace hl
