// Puts a program into a kernel's graph, and converts between its values and the words in memory.
#pragma once

#include "backends/gpu/expr/printer.hpp"
#include "formulas/expr/program.hpp"

namespace hl::gpu {

class Instances {
 public:
  // With `is_rough`, a float32 quotient that is only scaled and summed may be off by 2 ulp.
  explicit Instances(const expr::Program& program, bool is_rough = false);

  // The program's inputs, with their machine types.
  [[nodiscard]] const std::vector<expr::Node>& inputs() const { return inputs_; }

  // One more copy. `leaf` gives the value of each input and parameter.
  std::vector<Value> make(expr::Graph& kernel,
                          const std::function<Value(const expr::Node&)>& leaf) const;

 private:
  void find_rough_quotients();

  expr::Graph graph_;
  bool reduces_;
  std::vector<expr::Node> inputs_;
  std::vector<bool> is_rough_;
};

// `count` dense elements, which start at a multiple of their size and take at most 16 bytes.
struct Elements {
  int array;
  Value offset;
  hl_dtype dtype;
  int count;

  // Element `which`, as a machine's `type`.
  [[nodiscard]] Value load(int which, hl_dtype type) const;
  void store(Printer& printer, std::span<const Value> values, Value guard) const;
};

}  // namespace hl::gpu
