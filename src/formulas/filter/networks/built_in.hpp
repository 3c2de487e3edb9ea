// The networks that are compiled into kernels. The build prints them into built_in_networks.h, and
// the OpenCL back end prints the one that a program needs.
#pragma once

#include <array>
#include <string>

namespace hl {

struct BuiltIn {
  enum Kind { kMedian, kMinimum, kSort };
  Kind kind;
  int layers, side;  // of a box. A sort takes `side` values
  int patch_rows = 1, patch_columns = 1;
};

// A GPU's patch is one 16-byte pack wide, and its height is bounded by a thread's registers. A
// CPU's vectors lie along the rows, so its patch is one column.
inline constexpr auto kBuiltIns = std::to_array<BuiltIn>({
    {BuiltIn::kMedian, 1, 3, 4, 4},
    {BuiltIn::kMedian, 1, 5, 2, 4},
    {BuiltIn::kMedian, 1, 7, 2, 4},
    {BuiltIn::kMedian, 1, 9, 2, 4},
    {BuiltIn::kMedian, 3, 3, 2, 4},
    {BuiltIn::kMinimum, 1, 3, 4, 4},
    {BuiltIn::kMedian, 1, 3, 4, 2},
    {BuiltIn::kMedian, 1, 5, 2, 2},
    {BuiltIn::kMedian, 3, 3, 2, 2},
    {BuiltIn::kMedian, 1, 3, 4, 1},
    {BuiltIn::kMedian, 1, 5, 8, 1},
    {BuiltIn::kSort, 1, 9},
    {BuiltIn::kSort, 1, 16},
    {BuiltIn::kSort, 1, 27},
});

// `HL_NETWORK(number) { ... }`, a function from the array `in` to the array `out`, on `real` and
// with min and max.
std::string text_of_network(int number);

}  // namespace hl
