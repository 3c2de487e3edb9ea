// A selecting network as a program that the CPU interprets, for footprints that have no built-in
// one.
#pragma once

#include <memory>

#include "backends/rank_planning.hpp"

namespace hl::cpu {

// Each place is a slot, which holds a block of vectors, or an input of the network if it is
// negative.
struct Program {
  struct Exchange {
    int a, b;
    int low, high;  // slot 0 takes a result that is not wanted
  };
  std::vector<Exchange> exchanges;
  std::vector<int> outputs;
  int slots;
  int rows;  // of its patch, which is one column

  static int input_at(int place) { return -1 - place; }
};

// Each thread keeps the last few that it made.
std::shared_ptr<const Program> program_for(const RankPlan& plan, int rows);

}  // namespace hl::cpu
