#include "formulas/filter/networks/built_in.hpp"

#include "core/error.hpp"
#include "formulas/filter/networks/networks.hpp"

namespace hl {
namespace {

Network network_for(const BuiltIn& it) {
  if (it.kind == BuiltIn::kSort) return sorting_network(it.side);
  const int count = it.layers * it.side * it.side;
  const std::vector<std::uint8_t> box(count, 1);
  return selecting_network({box, it.layers, it.side, it.side, it.patch_rows, it.patch_columns},
                           it.kind == BuiltIn::kMedian ? count / 2 : 0);
}

}  // namespace

std::string text_of_network(int number) {
  const Network network = network_for(kBuiltIns.at(number));
  const auto name = [&](int value) {
    return value < network.inputs ? join("in[", value, "]") : join("v", value);
  };
  std::string text = join("HL_NETWORK(", number, ") {\n");
  int value = network.inputs;
  for (const Network::Step& step : network.steps) {
    text += join("  const real ", name(value++), step.is_max ? " = max(" : " = min(", name(step.a),
                 ", ", name(step.b), ");\n");
  }
  for (std::size_t k = 0; k < network.outputs.size(); ++k)
    text += join("  out[", k, "] = ", name(network.outputs[k]), ";\n");
  return text + "}\n";
}

}  // namespace hl
