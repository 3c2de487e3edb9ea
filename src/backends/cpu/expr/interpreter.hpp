// Interprets a program over blocks of twelve vectors, so that an instruction's dispatch is shared
// by many elements. The block that the last instruction gave stays in registers, as the
// accumulator.
//
// All of a program's lanes have one width: 64 bits if any node needs them, and otherwise 32. A bool
// is a lane of ones or of zeros.
#pragma once

#include "formulas/expr/program.hpp"

namespace hl::cpu {

constexpr int kVectorsInBlock = 12;
// No instruction set has more lanes in a block.
constexpr i64 kMostBlockLanes = 192;

// On the accumulator and the instruction's place. The reversed ones have the accumulator on the
// right. Some take further places from the instructions after them, and skip those: `choose`,
// `call`, and those on the last line, which each do the work of a common sequence.
// clang-format off
#define HL_CODES(X) \
  X(load) X(spread) X(keep) X(end) X(choose) X(call) \
  X(add) X(subtract) X(subtract_reversed) X(multiply) X(divide) X(divide_reversed) \
  X(minimum) X(maximum) X(less) X(less_reversed) X(less_equal) X(less_equal_reversed) \
  X(equal) X(not_equal) X(add_whole) X(subtract_whole) X(subtract_whole_reversed) \
  X(both) X(either) X(differ) X(square) X(absolute) X(negative) X(root) X(invert) \
  X(scalar_plus) X(scalar_minus) X(scalar_times) X(squared_difference) X(add_to) X(add_ratio_to)
// clang-format on

#define HL_ENUMERATOR(name) name,
enum class Code : std::uint8_t { HL_CODES(HL_ENUMERATOR) none };
#undef HL_ENUMERATOR

using BlockFunction = void (*)(const std::byte* a, const std::byte* b, std::byte* out);

// Where an operand is in each iteration.
struct Place {
  std::byte* first = nullptr;
  i64 step = 0;
};

struct Instruction {
  Code code = Code::none;
  int number = 0;  // of its place
  BlockFunction function = nullptr;
  Place place = {};  // Looking it up in each iteration would take as long as most instructions do.
};

i64 block_bytes(bool is_wide);
// The last instruction is `end`.
void interpret(const Instruction* code, bool is_wide, i64 iterations);

// In functions.cpp. For a node of a lowered graph that has no Code.
BlockFunction function_for(const expr::Node& node, hl_dtype argument);

// These convert between `count` stored elements that lie `step` bytes apart, and lanes of `type`.
void load_lanes(hl_dtype dtype, const std::byte* from, i64 step, i64 count, hl_dtype type,
                bool is_wide, std::byte* to);
void store_lanes(const std::byte* from, bool is_wide, i64 count, hl_dtype dtype, std::byte* to,
                 i64 step);

}  // namespace hl::cpu
