#include "backends/gpu/expr/layout.hpp"

#include "backends/gpu/grid.hpp"
#include "core/recent.hpp"

namespace hl::gpu {
namespace {

using namespace expr;

// OpenCL guarantees a kernel 1,024 bytes of arguments.
constexpr int kMostArguments = 127;
constexpr i64 kMostInterleavedCells = 8;

int pitch_of(const View& view, int lanes, const IsAligned& is_aligned) {
  const int last = view.ndim - 2;
  const i64 size = size_of(view.dtype);
  const i64 pitch = view.strides[last] / size;
  const i64 cells = view.last_extent();
  const bool is_interleaved =
      pitch > 1 && pitch <= kMostInterleavedCells && view.last_stride() == size && pitch == cells;
  if (lanes == 1 || !(pitch == 1 || is_interleaved) || !is_aligned(view.address)) return 0;
  const i64 bytes = std::min<i64>(lanes * size, kPackBytes);
  for (int axis = 0; axis < view.ndim; ++axis) {
    const bool steps = axis < last || (axis > last && cells > 1 && !is_interleaved);
    if (steps && view.extents[axis] > 1 && view.strides[axis] % bytes != 0) return 0;
  }
  return static_cast<int>(pitch);
}

}  // namespace

Layout::Layout(const MapPlan& plan, int its_lanes, bool allows_packs, int own_words,
               const IsAligned& is_aligned)
    : lanes(its_lanes),
      ndim_(plan.ndim()),
      first_own_word_(static_cast<int>(plan.arrays.size()) * words_for_array()),
      first_parameter_(first_own_word_ + own_words),
      has_words_in_memory_(std::ssize(plan.arrays) + first_parameter_ +
                               std::ssize(plan.parameters) >
                           kMostArguments) {
  for (const View& view : plan.arrays) {
    unsigned moves = 0;
    for (int axis = 0; axis < ndim_; ++axis) moves |= view.strides[axis] != 0 ? 1U << axis : 0;
    arrays.push_back({view.dtype, moves, allows_packs ? pitch_of(view, lanes, is_aligned) : 0});
  }
}

GeneratedLaunch Layout::launch(const MapPlan& plan, std::span<const i64> own_words) const {
  GeneratedLaunch made = {};
  made.key = plan.program.key;
  add_all_to_key(made.key, arrays);
  add_to_key(made.key, lanes, ndim_, first_parameter_, plan.parameters.size(), plan.inputs);
  made.real = plan.program.has_float64 ? HL_F64 : HL_F32;
  made.has_words_in_memory = has_words_in_memory_;
  made.words.reserve(first_parameter_ + plan.parameters.size());
  for (const View& view : plan.arrays) {
    if (view.dtype == HL_F64) made.real = HL_F64;
    made.arrays.push_back(view.address.base);
    made.words.push_back(view.address.offset);
    made.words.insert(made.words.end(), view.strides.begin(), view.strides.begin() + view.ndim);
  }
  made.words.insert(made.words.end(), own_words.begin(), own_words.end());
  made.words.insert(made.words.end(), plan.parameters.begin(), plan.parameters.end());
  for (const Node& node : plan.program.graph.nodes()) {
    if (node.op == HL_OP_PARAMETER)
      made.words[first_parameter_ + node.index] = word_of(node.dtype, plan.parameters[node.index]);
  }
  return made;
}

// A value of 32 bits is the low half of its word.
Value Layout::word(Graph& graph, int number, hl_dtype dtype) const {
  if (dtype == HL_BOOL) return not_equal(word(graph, number, HL_U32), 0);
  const hl_dtype bits = size_of(dtype) == 8 ? HL_U64 : HL_U32;
  const Elements stored = {static_cast<int>(arrays.size()), graph.whole(HL_I64, 8 * i64{number}),
                           HL_U64, 1};
  const Value whole = has_words_in_memory_
                          ? stored.load(0, HL_U64)
                          : graph.add({.op = kWord, .dtype = HL_U64, .index = number});
  return convert(kReinterpret, cast(whole, bits), dtype);
}

Value Layout::own_word(Graph& graph, int number, hl_dtype dtype) const {
  return word(graph, first_own_word_ + number, dtype);
}

Value Layout::parameter(Graph& graph, const Node& node) const {
  return word(graph, first_parameter_ + node.index, node.dtype);
}

Value Layout::offset_of(int array, std::span<const Value> at, i64 cell) const {
  Graph& graph = *at[0].graph;
  const ArrayLayout& layout = arrays[array];
  const auto number = [&](int k) { return word(graph, array * words_for_array() + k, HL_I64); };
  Value offset = number(0);
  for (int axis = 0; axis < ndim_; ++axis) {
    if ((layout.moves >> axis & 1) == 0) continue;
    const bool is_known = axis == ndim_ - 1 && layout.pitch > 0;
    offset = offset + cast(at[axis], HL_I64) *
                          (is_known ? graph.whole(HL_I64, layout.pitch * size_of(layout.dtype))
                                    : number(1 + axis));
  }
  return offset + number(1 + ndim_) * static_cast<double>(cell);
}

// The pack that holds an element of a thread's run.
Elements Layout::pack_of(int array, std::span<const Value> at, i64 cell, i64 element) const {
  const ArrayLayout& layout = arrays[array];
  const i64 size = size_of(layout.dtype);
  const i64 count = std::min<i64>(lanes, kPackBytes / size);
  const Value first = offset_of(array, at, layout.pitch > 1 ? 0 : cell);
  return {array, first + static_cast<double>((element - element % count) * size), layout.dtype,
          static_cast<int>(count)};
}

Value Layout::load(int array, std::span<const Value> at, int lane, i64 cell, hl_dtype type) const {
  const ArrayLayout& layout = arrays[array];
  if (layout.pitch == 0 || lane < 0)
    return Elements{array, offset_of(array, at, cell), layout.dtype, 1}.load(0, type);
  const i64 element = layout.pitch > 1 ? i64{lane} * layout.pitch + cell : lane;
  const Elements pack = pack_of(array, at, cell, element);
  return pack.load(static_cast<int>(element % pack.count), type);
}

void Layout::store(Printer& printer, int array, std::span<const Value> at,
                   std::span<const Value> values, i64 cells, Value guard) const {
  const ArrayLayout& layout = arrays[array];
  const auto store_run = [&](i64 cell, std::span<const Value> run) {
    for (i64 element = 0; element < std::ssize(run);) {
      const Elements pack = layout.pitch > 0
                                ? pack_of(array, at, cell, element)
                                : Elements{array, offset_of(array, at, cell), layout.dtype, 1};
      pack.store(printer, run.subspan(element), guard);
      element += pack.count;
    }
  };
  if (layout.pitch > 1) return store_run(0, values);
  for (i64 cell = 0; cell < cells; ++cell) {
    std::vector<Value> run;
    for (i64 k = cell; k < std::ssize(values); k += cells) run.push_back(values[k]);
    store_run(cell, run);
  }
}

i64 word_of(hl_dtype dtype, i64 bits) {
  if (machine_type(dtype) != HL_F32) return bits;
  return same_bits<std::uint32_t>(static_cast<float>(same_bits<double>(bits)));
}

Value take_remainder(Value& number, Value count) {
  const hl_dtype bits = number.dtype() == HL_I32 ? HL_U32 : HL_U64;
  const Value whole = number;
  number = cast(cast(whole, bits) / cast(count, bits), whole.dtype());
  return whole - number * count;
}

}  // namespace hl::gpu
