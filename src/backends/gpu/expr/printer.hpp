// Writes a kernel's statements as text. The kernel is built as a graph on machine types, with its
// loads and its index arithmetic, so CUDA and OpenCL share all but the spelling of each node.
#pragma once

#include <string>

#include "formulas/expr/operators.hpp"

namespace hl::gpu {

using expr::Value;

class Printer {
 public:
  virtual ~Printer() = default;

  // Prints the nodes that these need, unless that has been done.
  void compute(std::span<const Value> values);

  // A value that `assign` may change, as the last statement of a loop.
  Value variable(Value initial);
  void assign(std::span<const Value> variables, std::span<const Value> values);
  // Repeats what `body` prints while the condition holds.
  void loop(Value condition, const std::function<void()>& body);
  // Stores the low `bytes` of the words, if `guard` holds.
  void store(int array, Value offset, i64 bytes, std::span<const Value> words, Value guard);

  // For a part of the tiled engine: one of the values that it takes, or gives.
  Value take(char role, int number, hl_dtype dtype);
  void give(char role, std::span<const Value> values);

  expr::Graph graph;
  std::string text;

 protected:
  static std::string name_of(int id) { return std::to_string(id).insert(0, 1, 'v'); }

  virtual void print(int id, const expr::Node& node) = 0;
  virtual void print_variable(const std::string& name, hl_dtype dtype,
                              const std::string& value) = 0;
  virtual void print_move(const std::string& to, hl_dtype dtype, const std::string& from) = 0;
  virtual void print_loop_start(int loop) = 0;
  virtual void print_exit_unless(int loop, const std::string& condition) = 0;
  virtual void print_loop_end(int loop) = 0;
  virtual void print_store(int array, Value offset, i64 bytes, std::span<const Value> words,
                           Value guard) = 0;
  [[nodiscard]] virtual std::string operand(char role, int number) const = 0;

 private:
  Value declare(hl_dtype dtype, const std::string& value);

  std::vector<bool> is_printed_;
  int loops_ = 0;
};

}  // namespace hl::gpu
