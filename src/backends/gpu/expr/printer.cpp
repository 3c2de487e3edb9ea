#include "backends/gpu/expr/printer.hpp"

namespace hl::gpu {

void Printer::compute(std::span<const Value> values) {
  is_printed_.resize(graph.size());
  std::vector<int> roots;
  for (const Value value : values) roots.push_back(value.id);
  for (const int id :
       expr::ancestors(graph.nodes(), roots, [&](int it) { return is_printed_[it]; })) {
    if (!is_printed_[id]) print(id, graph[id]);
    is_printed_[id] = true;
  }
}

Value Printer::declare(hl_dtype dtype, const std::string& value) {
  const Value made = graph.add({.op = expr::kVariable, .dtype = dtype, .index = graph.size()});
  print_variable(name_of(made.id), dtype, value);
  is_printed_.resize(graph.size());
  is_printed_[made.id] = true;
  return made;
}

Value Printer::variable(Value initial) {
  compute({&initial, 1});
  return declare(initial.dtype(), name_of(initial.id));
}

void Printer::assign(std::span<const Value> variables, std::span<const Value> values) {
  compute(values);
  for (std::size_t k = 0; k < values.size(); ++k)
    print_move(name_of(variables[k].id), values[k].dtype(), name_of(values[k].id));
}

void Printer::loop(Value condition, const std::function<void()>& body) {
  const std::vector<bool> outside = is_printed_;
  const int number = loops_++;
  print_loop_start(number);
  compute({&condition, 1});
  print_exit_unless(number, name_of(condition.id));
  body();
  print_loop_end(number);
  is_printed_ = outside;
}

void Printer::store(int array, Value offset, i64 bytes, std::span<const Value> words, Value guard) {
  compute(words);
  compute(std::array{offset, guard});
  print_store(array, offset, bytes, words, guard);
}

Value Printer::take(char role, int number, hl_dtype dtype) {
  return declare(dtype, operand(role, number));
}

void Printer::give(char role, std::span<const Value> values) {
  compute(values);
  for (int k = 0; k < std::ssize(values); ++k)
    print_move(operand(role, k), values[k].dtype(), name_of(values[k].id));
}

}  // namespace hl::gpu
