// Spells a kernel's graph in PTX. Each node is a register, and array k's address is in a<k>.
#pragma once

#include <map>

#include "backends/gpu/expr/printer.hpp"
#include "core/error.hpp"

namespace hl::cuda {

class PtxPrinter final : public gpu::Printer {
 public:
  // The definitions of the functions that the text calls, by their names.
  using Functions = std::map<std::string, std::string>;

  // If its arrays `are_constant`, the compiler may share and move the loads.
  PtxPrinter(int generation, bool are_constant, Functions& functions)
      : generation_(generation), are_constant_(are_constant), functions_(functions) {}

 private:
  template <class... Parts>
  void line(const Parts&... parts) {
    text += join(parts..., '\n');
  }

  void print(int id, const expr::Node& node) override;
  void print_variable(const std::string& name, hl_dtype dtype, const std::string& value) override;
  void print_move(const std::string& to, hl_dtype dtype, const std::string& from) override;
  void print_loop_start(int loop) override;
  void print_exit_unless(int loop, const std::string& condition) override;
  void print_loop_end(int loop) override;
  void print_store(int array, gpu::Value offset, i64 bytes, std::span<const gpu::Value> words,
                   gpu::Value guard) override;
  [[nodiscard]] std::string operand(char role, int number) const override;

  void print_load(int id, const expr::Node& node);
  void print_library_call(const std::string& to, const expr::Node& node);
  void print_extreme(const std::string& to, const expr::Node& node);
  void print_exchange(const std::string& to, const expr::Node& node);

  int generation_;
  bool are_constant_;
  Functions& functions_;
};

}  // namespace hl::cuda
