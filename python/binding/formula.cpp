// map and its gradient.
#include "formula.hpp"

#include <set>
#include <string>

namespace binding {
namespace {

// A call keeps its operands' names until it ends.
const char* name_of(const char* kind, std::size_t number) {
  static auto* const kNames = new std::set<std::string>;
  return kNames->insert(kind + std::to_string(number)).first->c_str();
}

nb::any map(const Traced& traced, Object out, Object device) {
  Call call("map", out, device);
  call.keep_order();
  call.narrow_all_alike();
  const Formula formula(call, traced, 0);
  return call.run([&](auto... rest) { return hl_map(nullptr, 0, formula.get(), rest...); });
}

nb::any map_gradient(const Traced& traced, const Objects& given_upstreams, int of, Object device) {
  Call call("map", {}, device);
  const Formula formula(call, traced, 0);
  const std::vector<hl_array> upstreams = formula.take_upstreams(call, given_upstreams);
  return call.run([&](auto... rest) {
    return hl_map_gradient(nullptr, 0, formula.get(), upstreams.data(), of, rest...);
  });
}

}  // namespace

Formula::Formula(Call& call, const Traced& traced, std::size_t own) {
  const auto& [nodes, results, arrays] = traced;
  if (own + arrays.size() > HL_MAX_ARRAYS) {
    PyErr_Format(PyExc_ValueError, "the formula has %zu arrays, but may have up to %d",
                 own + arrays.size(), HL_MAX_ARRAYS);
    throw nb::python_error();
  }
  for (const nb::handle array : arrays)
    arrays_.push_back(*call.input(array, name_of("array ", own + arrays_.size())));
  formula_ = {sizeof formula_,
              static_cast<const hl_node*>(nodes.data()),
              results.data(),
              arrays_.data(),
              static_cast<int>(nodes.size() / sizeof(hl_node)),
              static_cast<int>(results.size()),
              static_cast<int>(arrays_.size())};
}

std::vector<hl_array> Formula::take_upstreams(Call& call, const Objects& given) const {
  if (std::ssize(given) != formula_.num_results)
    throw nb::value_error("each result of the formula needs one upstream");
  std::vector<hl_array> upstreams;
  for (const nb::handle upstream : given)
    upstreams.push_back(*call.input(upstream, name_of("upstream ", upstreams.size())));
  return upstreams;
}

void bind_formulas(nb::module_& module) {
  module.def("map", map);
  module.def("map_gradient", map_gradient);
}

}  // namespace binding
