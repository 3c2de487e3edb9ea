// Makes whole modules: a generated kernel, or the tiled engine with its holes filled.
#include "backends/gpu/cuda/expr/ptx.hpp"

#include "backends/gpu/cuda/expr/ptx_printer.hpp"

namespace hl::cuda {
namespace {

// A driver refuses a version of PTX that is newer than itself, so nvcc's own header is not kept.
std::string module_of(std::string_view entry, const PtxPrinter::Functions& functions,
                      int generation) {
  std::string text =
      join(".version 7.8\n.target sm_", generation >= 8 ? 80 : 70, "\n.address_size 64\n");
  text += template_declarations();
  for (const auto& [name, definition] : functions) text += definition;
  return text.append(entry);
}

std::string with_arrays(int count, const std::string& statements) {
  std::string text;
  for (int array = 0; array < count; ++array)
    text += join(".reg .b64 a", array, "; cvta.to.global.u64 a", array, ", #a", array, "#;\n");
  return text + statements;
}

// Appends the statements, with each #name# replaced by what follows "name=" in the hole.
void fill(std::string_view hole, std::string_view statements, std::string& text) {
  text += "{\n";
  for (std::size_t start = statements.find('#'); start != std::string_view::npos;
       start = statements.find('#')) {
    const std::size_t end = statements.find('#', start + 1);
    const std::string label =
        ' ' + std::string(statements.substr(start + 1, end - start - 1)) + '=';
    const std::string_view operand = hole.substr(hole.find(label) + label.size());
    text.append(statements.substr(0, start)).append(operand.substr(0, operand.find(' ')));
    statements.remove_prefix(end + 1);
  }
  text.append(statements).append("}\n");
}

}  // namespace

Module ptx_of(const gpu::GeneratedLaunch& launch, int generation) {
  PtxPrinter::Functions functions;
  PtxPrinter printer(generation, false, functions);
  launch.write(printer);
  std::string parameters, loads;
  for (std::size_t array = 0; array < launch.arrays.size(); ++array) {
    parameters += join(".param .u64 array", array, ", ");
    loads += join(".reg .b64 a", array, "; ld.param.u64 a", array, ", [array", array,
                  "]; cvta.to.global.u64 a", array, ", a", array, ";\n");
  }
  const std::string entry = join(
      ".visible .entry formula(.param .u64 first_group, ", parameters, ".param .align 8 .b8 words[",
      8 * launch.words.size(), "])\n.maxntid ", gpu::kGeneratedThreads, ", 1, 1\n{\n", loads,
      ".reg .b64 thread, own; .reg .b32 number;\n"
      "ld.param.u64 thread, [first_group];\n"
      "mov.u32 number, %ctaid.x; cvt.u64.u32 own, number; add.s64 thread, thread, own;\n"
      "mov.u32 number, %tid.x; cvt.u64.u32 own, number; mad.lo.s64 thread, thread, ",
      gpu::kGeneratedThreads, ", own;\n", printer.text, "ret;\n}\n");
  return {module_of(entry, functions, generation), "formula"};
}

Module ptx_of(const expr::TiledMetric& metric, hl_dtype real, bool selects, int generation) {
  PtxPrinter::Functions functions;
  PtxPrinter step(generation, true, functions), finish(generation, true, functions);
  gpu::write_step(metric, step);
  gpu::write_finish(metric, finish);
  const FormulaInfo& formula = info_of(metric.formula);
  for (auto unused = static_cast<int>(metric.step.reductions.size()); unused < formula.sums;
       ++unused)
    step.text += join("mov.b", 8 * size_of(real), " #t", unused, "#, 0;\n");
  const std::map<std::string_view, std::string> parts = {
      {"traits", join("mov.b32 #t0#, ", gpu::traits_of(metric, selects), ";\n")},
      {"step", with_arrays(1, step.text)},
      {"finish", with_arrays(3, finish.text)}};

  constexpr std::string_view kHole = "/*hole ";
  const std::string name = join("tiles_", formula.name, "_f", 8 * size_of(real));
  std::string_view rest = template_entry(name);
  std::string entry;
  for (std::size_t start = rest.find(kHole); start != std::string_view::npos;
       start = rest.find(kHole)) {
    entry += rest.substr(0, start);
    rest.remove_prefix(start + kHole.size());
    const std::string_view hole = rest.substr(0, rest.find("*/"));
    fill(hole, parts.at(hole.substr(0, hole.find(' '))), entry);
    rest.remove_prefix(hole.size() + 2);
  }
  return {module_of(entry.append(rest), functions, generation), name};
}

}  // namespace hl::cuda
