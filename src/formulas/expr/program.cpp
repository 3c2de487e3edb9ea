#include "formulas/expr/program.hpp"

#include <map>

#include "core/recent.hpp"
#include "formulas/expr/operators.hpp"

namespace hl::expr {
namespace {

int number_of(Origin origin, std::vector<Origin>& inputs) {
  const auto number = std::ranges::find(inputs, origin) - inputs.begin();
  if (number == std::ssize(inputs)) inputs.push_back(origin);
  return static_cast<int>(number);
}

// The nodes that earlier stages have stored, each with its array and its cell.
using Stored = std::map<int, Target>;

// Copies the roots to `part`, which reads the arrays that it adds to `inputs`.
std::vector<Value> extract(const Graph& graph, std::span<const int> roots, const Stored& stored,
                           hl_dtype real, Graph& part, std::vector<Origin>& inputs) {
  const auto is_stored = [&](int id) { return stored.contains(id); };
  return rebuild(graph, roots, is_stored, [&](int id, std::span<const Value> arguments) {
    const Node& node = graph[id];
    if (is_stored(id)) {
      const Target place = stored.at(id);
      return cast(part.input(number_of({place.output, false}, inputs), place.cell, real),
                  node.dtype);
    }
    if (node.op != HL_OP_INPUT && node.op != HL_OP_VECTOR) return part.add(node, arguments);
    return part.input(number_of({node.index, node.op == HL_OP_VECTOR}, inputs), node.bits,
                      node.dtype);
  });
}

// Reductions are stored, and so are the scalars that would otherwise be computed for each feature.
std::vector<bool> choose_stored(const Graph& graph, std::span<const int> ids, bool gives_vectors) {
  std::vector<bool> is_stored(graph.size());
  const auto store_scalar = [&](int id) {
    if (!graph.is_vector(id) && !is_leaf(graph[id].op) && graph.traits(id) != 0)
      is_stored[id] = true;
  };
  for (const int id : ids) {
    if (is_reduction(graph[id].op)) is_stored[id] = true;
    if (is_stored[id] || graph.is_vector(id))
      std::ranges::for_each(graph[id].arguments(), store_scalar);
  }
  if (gives_vectors) std::ranges::for_each(graph.results, store_scalar);
  return is_stored;
}

}  // namespace

Program::Program(Graph given, std::vector<Target> given_targets)
    : graph(std::move(given)),
      targets(std::move(given_targets)),
      has_float64(std::ranges::count(graph.nodes(), HL_F64, &Node::dtype) > 0),
      cost(cost_of(graph, graph.results)) {
  while (targets.size() < graph.results.size())
    targets.push_back({0, static_cast<int>(targets.size())});
  add_all_to_key(key, graph.nodes());
  add_all_to_key(key, graph.results);
  add_all_to_key(key, targets);
}

Program Program::reducing(std::vector<int> kinds) const {
  Graph step = graph;
  for (int k = 0; k < std::ssize(kinds); ++k) {
    const Value term = {&step, step.results[k]};
    step.results[k] = apply(combiner_of(kinds[k]), step.input(kTotals, k, term.dtype()), term).id;
  }
  Program program(std::move(step), targets);
  program.reductions = std::move(kinds);
  return program;
}

Stage single_stage(const Graph& graph, std::vector<Target> targets) {
  Stage stage;
  const auto is_first_array = [&](int id) {
    return graph[id].op == HL_OP_INPUT && graph[id].index == 0;
  };
  if (std::ranges::any_of(ancestors(graph.nodes(), graph.results), is_first_array))
    stage.inputs.push_back({0, false});
  Graph part;
  part.set_results(extract(graph, graph.results, {}, {}, part, stage.inputs));
  stage.program = Program(std::move(part), std::move(targets));
  return stage;
}

std::vector<Stage> split_in_stages(const Graph& graph, int arrays, hl_dtype real,
                                   bool gives_vectors, bool separates) {
  const std::vector<int> ids = ancestors(graph.nodes(), graph.results);
  const std::vector<bool> is_stored = choose_stored(graph, ids, gives_vectors);
  std::vector<int> depths(graph.size());
  std::map<std::tuple<int, bool, unsigned>, std::vector<int>> groups;
  for (const int id : ids) {
    for (const int argument : graph[id].arguments())
      depths[id] = std::max(depths[id], depths[argument] + (is_stored[argument] ? 1 : 0));
    const unsigned rows = separates ? graph.traits(id) & kReadsBoth : 0;
    if (is_stored[id]) groups[{depths[id], is_reduction(graph[id].op), rows}].push_back(id);
  }

  std::vector<Stage> stages;
  Stored stored;
  const auto add_stage = [&](std::span<const int> roots, bool has_features) -> Program& {
    Stage& stage = stages.emplace_back(Stage{{}, {}, has_features});
    Graph part;
    for (const Value result : extract(graph, roots, stored, real, part, stage.inputs))
      part.results.push_back(cast(result, real).id);
    return stage.program = Program(std::move(part));
  };
  for (const auto& [key, members] : groups) {
    if (std::get<bool>(key)) {
      std::vector<int> terms, kinds;
      for (const int id : members) {
        terms.push_back(graph[id].args[0]);
        kinds.push_back(graph[id].op);
      }
      Program& program = add_stage(terms, true);
      program = program.reducing(std::move(kinds));
    } else {
      add_stage(members, false);
    }
    for (int cell = 0; cell < std::ssize(members); ++cell)
      stored[members[cell]] = {arrays + static_cast<int>(stages.size()) - 1, cell};
  }
  add_stage(graph.results, gives_vectors);
  return stages;
}

}  // namespace hl::expr
