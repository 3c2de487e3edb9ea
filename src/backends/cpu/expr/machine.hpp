// A program as the interpreter's instructions, and one thread's memory for running them.
#pragma once

#include <memory>

#include "backends/cpu/expr/interpreter.hpp"

namespace hl::cpu {

// Its places are those of `inputs`, the results, `numbers`, and then the temporaries.
struct Schedule {
  std::vector<Instruction> code;
  std::vector<expr::Node> inputs;   // with the dtypes of their lanes
  std::vector<expr::Node> numbers;  // constants and parameters
  int results = 0;
  int places = 0;
  bool is_wide = false;
  i64 lane_bytes = 0, block_bytes = 0, lanes = 0;

  [[nodiscard]] int place_of_result(int result) const {
    return static_cast<int>(inputs.size()) + result;
  }
};

// In schedule.cpp. `scalars` has a 1 for each array that gives one value for a whole block.
std::shared_ptr<const Schedule> schedule_of(const expr::Program& program,
                                            const std::string& scalars);

class Machine {
 public:
  // Its memory is one of the thread's buffers, and includes `spare_bytes` for the caller to `take`.
  Machine(const Schedule& schedule, std::span<const i64> parameters, i64 spare_bytes,
          int buffer = 0);

  // Whole blocks of that.
  std::byte* take(i64 bytes);

  // For a reducing program: it reads and writes result k's block of totals at first + k blocks.
  void keep_totals_at(std::byte* first);

  void run(i64 iterations) {
    for (Instruction& instruction : code_) instruction.place = places[instruction.number];
    interpret(code_.data(), schedule_.is_wide, iterations);
  }

  std::vector<Place> places;  // the caller sets those of the inputs and the results

 private:
  const Schedule& schedule_;
  std::vector<Instruction> code_;
  std::byte* free_;
};

// Sets `count` lanes to a constant's bits.
void fill_lanes(const Schedule& schedule, hl_dtype type, i64 bits, i64 count, std::byte* to);

// Sets a block of totals for each of a reducing program's results to what they start from.
void start_totals(const Schedule& schedule, std::span<const int> reductions, std::byte* first);

}  // namespace hl::cpu
