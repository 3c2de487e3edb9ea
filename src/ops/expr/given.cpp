#include "ops/expr/given.hpp"

namespace hl {

GivenFormula::GivenFormula(const hl_formula* given, std::vector<const Argument*> own)
    : arrays(std::move(own)) {
  const hl_formula formula = read_sized(&required(given, "formula"), "formula");
  const i64 count = std::ssize(arrays) + formula.num_arrays;
  if (formula.num_arrays < 0 || count > HL_MAX_ARRAYS)
    fail(HL_ERROR_VALUE, "the formula has ", count, " arrays, but may have up to ", HL_MAX_ARRAYS);
  further.reserve(formula.num_arrays);
  for (int k = 0; k < formula.num_arrays; ++k) {
    const char* name = name_of_array(arrays.size());
    arrays.push_back(
        &further.emplace_back(&required(formula.arrays, "the formula's arrays") + k, name));
  }
  source = expr::validate(formula, static_cast<int>(count));
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const auto [op, dtype] = source.readings[k];
    if (op == 0 || dtype == arrays[k]->dtype || dtype == HL_F32 || dtype == HL_F64) continue;
    fail(HL_ERROR_TYPE, arrays[k]->name, " has dtype ", name_of(arrays[k]->dtype),
         ", but the formula reads it as ", name_of(dtype));
  }
}

i64 GivenFormula::whole_length(std::size_t array) const {
  const Argument& given = *arrays[array];
  if (source.readings[array].op == HL_OP_INPUT && given.count() != 1)
    fail(HL_ERROR_VALUE, given.name, " has shape ", text_of(given.shape()),
         ", but the formula reads it as one scalar");
  return given.count();
}

const char* name_of_array(std::size_t number) {
  using Names = std::array<std::string, HL_MAX_ARRAYS>;
  static const Names* const kNames = [] {
    Names names;
    for (std::size_t k = 0; k < names.size(); ++k) names[k] = join("array ", k);
    return new Names(names);
  }();
  return (*kNames)[number].c_str();
}

void check_differentiable(int of, std::span<const Argument* const> arrays) {
  if (of < 0 || of >= std::ssize(arrays))
    fail(HL_ERROR_VALUE, "of is ", of, ", but must be from 0 to ", arrays.size() - 1);
}

}  // namespace hl

void hl_formula_init(hl_formula* formula, size_t size) { hl::init_sized(formula, size); }
