// Interprets a program over blocks of eight vectors, so that an instruction's dispatch is shared by
// many elements. The block that the last instruction gave stays in registers, as the accumulator.
//
// All of a program's lanes have one width: 64 bits if any node needs them, and otherwise 32. A bool
// is a lane of ones or of zeros.
#pragma once

#include "formulas/expr/program.hpp"

namespace hl::cpu {

constexpr int kVectorsInBlock = 8;
// No instruction set has more lanes in a block.
constexpr i64 kMostBlockLanes = 128;

// On the accumulator and the block `b`. The reversed ones have the accumulator on the right.
enum class Code : std::uint8_t {
  none,
  add,
  subtract,
  subtract_reversed,
  multiply,
  divide,
  divide_reversed,
  minimum,
  maximum,
  less,
  less_reversed,
  less_equal,
  less_equal_reversed,
  equal,
  not_equal,
  add_whole,
  subtract_whole,
  subtract_whole_reversed,
  both,
  either,
  differ,
  choose,  // `b` where the accumulator is true, and otherwise `c`
  square,
  absolute,
  negative,
  root,
  invert,
  call  // function(b, c, kept), in memory
};

using BlockFunction = void (*)(const std::byte* a, const std::byte* b, std::byte* out);

// Its operands are numbers of places.
struct Instruction {
  Code code = Code::none;
  enum Load : std::uint8_t { nothing, block, scalar } load = nothing;  // of `a`, beforehand
  int a = 0, b = 0, c = 0;
  int kept = -1;  // where the result is stored, if anywhere
  BlockFunction function = nullptr;
};

// Where an operand is in each iteration.
struct Place {
  std::byte* first = nullptr;
  i64 step = 0;
};

i64 block_bytes(bool is_wide);
void interpret(std::span<const Instruction> code, bool is_wide, const Place* places,
               i64 iterations);

// In functions.cpp. For a node of a lowered graph that has no Code.
BlockFunction function_for(const expr::Node& node, hl_dtype argument);

// These convert between `count` stored elements that lie `step` bytes apart, and lanes of `type`.
void load_lanes(hl_dtype dtype, const std::byte* from, i64 step, i64 count, hl_dtype type,
                bool is_wide, std::byte* to);
void store_lanes(const std::byte* from, bool is_wide, i64 count, hl_dtype dtype, std::byte* to,
                 i64 step);

}  // namespace hl::cpu
