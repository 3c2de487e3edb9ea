// Turns a program into the interpreter's instructions. A result is stored only if an instruction
// other than the next needs it, and its place is used again after the last of those.
#include "backends/cpu/expr/machine.hpp"
#include "core/recent.hpp"

namespace hl::cpu {
namespace {

using expr::Node;

// With the accumulator as the first argument, and as the second.
std::pair<Code, Code> codes_of(const Node& node, hl_dtype argument) {
  using enum Code;
  const auto either_way = [](Code code) { return std::pair(code, code); };
  switch (node.op) {
    case HL_OP_WHERE:
      return either_way(choose);
    case HL_OP_BITWISE_AND:
      return either_way(both);
    case HL_OP_BITWISE_OR:
      return either_way(either);
    case HL_OP_BITWISE_XOR:
      return either_way(differ);
    case HL_OP_INVERT:
      return either_way(invert);
    case HL_OP_CAST:
      return either_way(is_float(argument) || is_float(node.dtype) ? call : none);
    case HL_OP_ADD:
      return either_way(is_float(argument) ? add : add_whole);
    case HL_OP_SUBTRACT:
      return is_float(argument) ? std::pair(subtract, subtract_reversed)
                                : std::pair(subtract_whole, subtract_whole_reversed);
    default:
      break;
  }
  switch (is_float(argument) ? node.op : 0) {
    case HL_OP_MULTIPLY:
      return either_way(node.args[0] == node.args[1] ? square : multiply);
    case HL_OP_DIVIDE:
      return {divide, divide_reversed};
    case HL_OP_MINIMUM:
      return either_way(minimum);
    case HL_OP_MAXIMUM:
      return either_way(maximum);
    case HL_OP_LESS:
      return {less, less_reversed};
    case HL_OP_LESS_EQUAL:
      return {less_equal, less_equal_reversed};
    case HL_OP_EQUAL:
      return either_way(equal);
    case HL_OP_NOT_EQUAL:
      return either_way(not_equal);
    case HL_OP_ABSOLUTE:
      return either_way(absolute);
    case HL_OP_NEGATIVE:
      return either_way(negative);
    case HL_OP_SQRT:
      return either_way(root);
    default:
      return either_way(call);
  }
}

void fuse_sequences(std::span<Instruction> code) {
  using enum Code;
  const std::pair<Code, std::vector<Code>> sequences[] = {
      {squared_difference, {spread, subtract, square}},
      {add_ratio_to, {divide_reversed, add, keep}},
      {scalar_plus, {spread, add}},
      {scalar_minus, {spread, subtract}},
      {scalar_times, {spread, multiply}},
      {add_to, {add, keep}}};
  while (!code.empty()) {
    const auto* found = std::ranges::find_if(sequences, [&](const auto& sequence) {
      const std::vector<Code>& parts = sequence.second;
      return std::ranges::mismatch(parts, code, {}, {}, &Instruction::code).in1 == parts.end();
    });
    if (found != std::end(sequences)) code[0].code = found->first;
    code = code.subspan(found != std::end(sequences) ? found->second.size() : 1);
  }
}

class Scheduler {
 public:
  Scheduler(const expr::Program& program, const std::string& scalars) : scalars_(scalars) {
    const auto is_wide = [](const Node& node) { return size_of(node.dtype) == 8; };
    made_.is_wide = std::ranges::any_of(program.graph.nodes(), is_wide);
    made_.lane_bytes = made_.is_wide ? 8 : 4;
    made_.block_bytes = block_bytes(made_.is_wide);
    made_.lanes = made_.block_bytes / made_.lane_bytes;
    graph_ = expr::lowered(program.graph, made_.is_wide);
    places_.assign(graph_.size(), -1);
  }

  Schedule run() && {
    const std::vector<int> ids = expr::ancestors(graph_.nodes(), graph_.results);
    place_leaves_and_results(ids);
    for (const int id : ids) {
      if (!expr::is_leaf(graph_[id].op)) add_step(id);
    }
    for (int result = 0; result < made_.results; ++result) {
      const int id = graph_.results[result];
      if (places_[id] != made_.place_of_result(result))
        steps_.push_back({.id = id, .loaded = id, .place = made_.place_of_result(result)});
    }
    place_temporaries();
    fuse_sequences(made_.code);
    return std::move(made_);
  }

 private:
  // An operation, with the load before it and the store after it.
  struct Step {
    int id;
    Code code = Code::none;
    int loaded = -1, b = -1, c = -1;
    int place = -1;
  };

  void place_leaves_and_results(std::span<const int> ids) {
    const auto place_leaves = [&](bool are_inputs, std::vector<Node>& list) {
      for (const int id : ids) {
        if (!expr::is_leaf(graph_[id].op) || (graph_[id].op == HL_OP_INPUT) != are_inputs) continue;
        list.push_back(graph_[id]);
        places_[id] = made_.places++;
      }
    };
    place_leaves(true, made_.inputs);
    for (const int id : graph_.results) {
      if (places_[id] < 0 && !expr::is_leaf(graph_[id].op)) places_[id] = made_.places;
      ++made_.places;
      ++made_.results;
    }
    place_leaves(false, made_.numbers);
  }

  [[nodiscard]] bool is_scalar(int id) const {
    if (id >= graph_.size()) return false;
    const Node& node = graph_[id];
    return node.op == HL_OP_INPUT && node.index >= 0 && scalars_[node.index] != 0;
  }

  // Only the accumulator can take a scalar, so any other use has it spread over a block first.
  int as_block(int id) {
    if (id < 0 || !is_scalar(id)) return id;
    places_.push_back(-1);
    const int block = static_cast<int>(places_.size()) - 1;
    steps_.push_back({.id = block, .loaded = id});
    return block;
  }

  void add_step(int id) {
    const Node& node = graph_[id];
    const auto [first, second, third] = node.args;
    const auto [code, reversed] = codes_of(node, graph_[first].dtype);
    const auto held = [&] { return steps_.empty() ? -1 : steps_.back().id; };
    Step step = {id, code, first};
    if (code == Code::call) {
      step = {id, code, -1, as_block(first), as_block(second)};
    } else if (code == Code::choose) {
      step = {id, code, first, as_block(second), as_block(third)};
    } else if (second >= 0 && code != Code::square) {
      const bool reverses = !is_scalar(first) && (is_scalar(second) || second == held());
      step = {id, reverses ? reversed : code, reverses ? second : first,
              as_block(reverses ? first : second)};
    }
    if (step.loaded == held()) step.loaded = -1;
    steps_.push_back(step);
  }

  void place_temporaries() {
    std::vector<std::size_t> last_reads(places_.size());
    for (std::size_t k = 0; k < steps_.size(); ++k) {
      for (const int id : {steps_[k].loaded, steps_[k].b, steps_[k].c}) {
        if (id >= 0) last_reads[id] = k;
      }
    }
    const int first_temporary = made_.places;
    std::vector<int> unused;
    for (std::size_t k = 0; k < steps_.size(); ++k) {
      const Step& step = steps_[k];
      for (const int id : {step.loaded, step.b, step.c}) {
        if (id < 0 || last_reads[id] != k || places_[id] < first_temporary) continue;
        unused.push_back(places_[id]);
        last_reads[id] = steps_.size();
      }
      if (step.place < 0 && places_[step.id] < 0 &&
          (last_reads[step.id] > k || step.code == Code::call)) {
        if (unused.empty()) unused.push_back(made_.places++);
        places_[step.id] = unused.back();
        if (last_reads[step.id] > k) unused.pop_back();
      }
      add_instructions(step, step.place >= 0 ? step.place : places_[step.id]);
    }
    made_.code.push_back({Code::end});
  }

  void add_instructions(const Step& step, int kept) {
    std::vector<Instruction>& code = made_.code;
    if (step.loaded >= 0)
      code.push_back({is_scalar(step.loaded) ? Code::spread : Code::load, places_[step.loaded]});
    if (step.code != Code::none) code.push_back({step.code, step.b >= 0 ? places_[step.b] : 0});
    if (step.code == Code::call)
      code.back().function = function_for(graph_[step.id], graph_[graph_[step.id].args[0]].dtype);
    if (step.code == Code::call || step.code == Code::choose)
      code.push_back({Code::none, places_[step.c >= 0 ? step.c : step.b]});
    if (kept >= 0) code.push_back({step.code == Code::call ? Code::none : Code::keep, kept});
  }

  const std::string& scalars_;
  expr::Graph graph_;
  std::vector<int> places_;  // of each node, and then of each scalar that is spread
  std::vector<Step> steps_;
  Schedule made_;
};

}  // namespace

std::shared_ptr<const Schedule> schedule_of(const expr::Program& program,
                                            const std::string& scalars) {
  return recent<Schedule>().find(program.key + scalars, [&] {
    return std::make_shared<const Schedule>(Scheduler(program, scalars).run());
  });
}

}  // namespace hl::cpu
