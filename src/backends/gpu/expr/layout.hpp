// What a generated kernel knows of its arrays when it is compiled, and how it reaches their
// elements. Lengths, strides and parameters are its words, so changing them compiles nothing.
#pragma once

#include "backends/gpu/expr/elements.hpp"
#include "backends/gpu/expr/launch.hpp"

namespace hl::gpu {

struct ArrayLayout {
  hl_dtype dtype;
  unsigned moves;  // a bit for each axis whose stride is not 0
  // If it is read in packs, the elements from one index of the last axis to the next, else 0. Above
  // 1, those are its cells.
  int pitch;
};

class Layout {
 public:
  // A thread takes `lanes` neighbours along the last axis, in packs if `allows_packs`. The caller
  // will add `own_words`.
  Layout(const MapPlan& plan, int its_lanes, bool allows_packs, int own_words,
         const IsAligned& is_aligned);

  // With all but the kernel and the grid.
  [[nodiscard]] GeneratedLaunch launch(const MapPlan& plan, std::span<const i64> own_words) const;

  [[nodiscard]] Value own_word(expr::Graph& graph, int number, hl_dtype dtype) const;
  [[nodiscard]] Value parameter(expr::Graph& graph, const expr::Node& node) const;

  // `at` has an index for each axis. For an array in packs the last is that of lane 0, unless
  // `lane` is -1.
  [[nodiscard]] Value load(int array, std::span<const Value> at, int lane, i64 cell,
                           hl_dtype type) const;
  // `values` has the `cells` of each lane in turn. Several lanes need an array in packs.
  void store(Printer& printer, int array, std::span<const Value> at, std::span<const Value> values,
             i64 cells, Value guard) const;

  int lanes;
  std::vector<ArrayLayout> arrays;

 private:
  [[nodiscard]] Value word(expr::Graph& graph, int number, hl_dtype dtype) const;
  [[nodiscard]] Value offset_of(int array, std::span<const Value> at, i64 cell) const;
  [[nodiscard]] Elements pack_of(int array, std::span<const Value> at, i64 cell, i64 element) const;
  [[nodiscard]] int words_for_array() const { return ndim_ + 2; }

  int ndim_;
  int first_own_word_, first_parameter_;
  bool has_words_in_memory_;
};

// The dtype in which a kernel counts to `most`. Dividing 32 bits takes far fewer instructions.
inline hl_dtype index_type(i64 most) { return most < i64{1} << 29 ? HL_I32 : HL_I64; }

// A constant's bits, as a kernel reads them from a word.
i64 word_of(hl_dtype dtype, i64 bits);

// Divides a thread's number by `count`, and gives the remainder.
Value take_remainder(Value& number, Value count);

}  // namespace hl::gpu
