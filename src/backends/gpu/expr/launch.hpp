// The kernels that are generated for a caller's formula, on either GPU back end.
#pragma once

#include "backends/gpu/expr/printer.hpp"
#include "backends/plans/expr.hpp"

namespace hl::gpu {

constexpr int kGeneratedThreads = 256;

// A kernel's arguments are the number of its first group, its arrays, and then its words. Only
// numbers from the library ever become its text.
struct GeneratedLaunch {
  std::string key;                      // equal only for equal kernels
  std::function<void(Printer&)> write;  // its statements, which are needed only to compile it
  std::vector<void*> arrays;
  std::vector<i64> words;
  // If the words are too many for arguments, they are one more array, which is not yet in the list.
  bool has_words_in_memory;
  i64 groups;
  double thread_operations;
  hl_dtype real;  // HL_F64 if it computes in that at all
};

// Whether a 16-byte load may start there.
using IsAligned = std::function<bool(Address)>;

// In map.cpp and reduce.cpp. A launch refers to its plan.
GeneratedLaunch launch_for(const MapPlan& plan, const IsAligned& is_aligned);
GeneratedLaunch launch_for(const ReducePlan& plan, const IsAligned& is_aligned);

// How many neighbours a thread of a map takes, if the last axis is a multiple of that.
int most_lanes(const MapPlan& plan);

// In tiles.cpp: what distance/kernels/user_formula.h needs. Array 0 holds the parameters. The step
// takes the sums 's' and the channels 'x' and 'y', and gives the sums 't'. The finish takes 's',
// has the two rows' scalars in arrays 1 and 2, and gives 't'.
void write_step(const expr::TiledMetric& metric, Printer& printer);
void write_finish(const expr::TiledMetric& metric, Printer& printer);
int traits_of(const expr::TiledMetric& metric, bool selects);

}  // namespace hl::gpu
