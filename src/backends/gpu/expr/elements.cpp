#include "backends/gpu/expr/elements.hpp"

namespace hl::gpu {
namespace {

using namespace expr;

Value reinterpreted(Value value, hl_dtype dtype) { return convert(kReinterpret, value, dtype); }

hl_dtype word_for(hl_dtype dtype) { return size_of(dtype) == 8 ? HL_U64 : HL_U32; }

// An element's bits, which are the low ones of a word.
Value bits_of(Value value, hl_dtype dtype) {
  if (dtype == HL_BOOL) return where(value, value.graph->constant(HL_U32, 1), 0);
  if (!is_float(dtype)) {
    const Value word = cast(value, word_for(dtype));
    return size_of(dtype) >= 4 ? word : word & (size_of(dtype) == 1 ? 0xff : 0xffff);
  }
  value = cast(value, machine_type(dtype));
  if (dtype == HL_F16) return convert(kToHalf, value, HL_U32);
  const Value word = reinterpreted(value, word_for(dtype));
  if (dtype != HL_BF16) return word;
  return where(is_nan(value), 0x7fc0, (word + 0x7fff + ((word >> 16) & 1)) >> 16);
}

// The element that starts at bit `first` of a word.
Value element_of(Value word, int first, hl_dtype dtype) {
  if (size_of(dtype) >= 4) return reinterpreted(word, dtype);
  const int bits = 8 * static_cast<int>(size_of(dtype));
  if (kind_of(dtype) == 'i') return (cast(word, HL_I32) << (32 - first - bits)) >> (32 - bits);
  const Value own = (word >> first) & ((1 << bits) - 1);
  if (dtype == HL_BOOL) return not_equal(own, 0);
  if (dtype == HL_F16) return convert(kFromHalf, own, HL_F32);
  return dtype == HL_BF16 ? reinterpreted(own << 16, HL_F32) : own;
}

// For a 64-bit integer that is read as float64. On the host, one that would be rounded is refused.
Value exact_or_nan(Value whole) {
  const Value real = cast(whole, HL_F64);
  const Value is_within = real < (whole.dtype() == HL_I64 ? 0x1p63 : 0x1p64);
  return where(is_within & equal(cast(real, whole.dtype()), whole), real, NAN);
}

// A power of two, from the complement of its exponent's upper bits, brings a normal divisor to
// between 1 and 16. That takes a fifth of the instructions of a division that is rounded exactly.
Value rough_quotient(Value a, Value b) {
  const Value exponent = apply(HL_OP_INVERT, reinterpreted(b, HL_U32)) & 0x7e000000;
  const Value scale = reinterpreted(exponent | b.graph->whole(HL_U32, 0x01000000), HL_F32);
  return a * apply(kRoughReciprocal, b * scale) * scale;
}

// total + term, with one rounding if the term is a product.
Value added(Value total, Value term) {
  const Node product = term.node();
  if (product.op != HL_OP_MULTIPLY) return total + term;
  return total.graph->add(
      {kMultiplyAdd, product.dtype, {product.args[0], product.args[1], total.id}});
}

}  // namespace

Instances::Instances(const Program& program, bool is_rough)
    : graph_(lowered(program.graph)),
      reduces_(!program.reductions.empty()),
      is_rough_(graph_.size()) {
  for (const int id : ancestors(graph_.nodes(), graph_.results)) {
    if (graph_[id].op == HL_OP_INPUT) inputs_.push_back(graph_[id]);
  }
  if (is_rough) find_rough_quotients();
}

// Any other use could magnify the error: in floor(u / v), say, or in log(u / v) for equal rows.
void Instances::find_rough_quotients() {
  is_rough_.flip();
  for (int id = graph_.size() - 1; id >= 0; --id) {
    const int op = graph_[id].op;
    const bool keeps_error = op == HL_OP_MULTIPLY || op == HL_OP_DIVIDE || op == HL_OP_ABSOLUTE ||
                             op == HL_OP_NEGATIVE || op == HL_OP_WHERE || op == HL_OP_SQRT;
    const bool is_sum = op == HL_OP_ADD && std::ranges::count(graph_.results, id) > 0;
    if (is_sum || (is_rough_[id] && keeps_error)) continue;
    for (const int argument : graph_[id].arguments()) is_rough_[argument] = false;
  }
}

std::vector<Value> Instances::make(Graph& kernel,
                                   const std::function<Value(const Node&)>& leaf) const {
  return rebuild(graph_, graph_.results, {}, [&](int id, std::span<const Value> arguments) {
    const Node& node = graph_[id];
    if (node.op == HL_OP_INPUT || node.op == HL_OP_PARAMETER) return leaf(node);
    if (node.op == kRoundTo) {
      const auto dtype = static_cast<hl_dtype>(node.index);
      return element_of(bits_of(arguments[0], dtype), 0, dtype);
    }
    if (node.op == HL_OP_DIVIDE && node.dtype == HL_F32 && is_rough_[id])
      return rough_quotient(arguments[0], arguments[1]);
    if (reduces_ && node.op == HL_OP_ADD && std::ranges::count(graph_.results, id) > 0) {
      const int total = graph_[node.args[0]].index == kTotals ? 0 : 1;
      return added(arguments[total], arguments[1 - total]);
    }
    return kernel.add(node, arguments);
  });
}

Value Elements::load(int which, hl_dtype type) const {
  const hl_dtype word = word_for(dtype);
  const int first = which * static_cast<int>(size_of(dtype));
  const int word_bytes = static_cast<int>(size_of(word));
  const Value all =
      offset.graph->add({kLoad, word, {offset.id, -1, -1}, array, count * size_of(dtype)});
  const Value value =
      element_of(convert(kLane, all, word, first / word_bytes), 8 * (first % word_bytes), dtype);
  if (size_of(dtype) == 8 && !is_float(dtype) && type == HL_F64) return exact_or_nan(value);
  return dtype == HL_BOOL && type != HL_BOOL ? where(value, offset.graph->constant(type, 1), 0)
                                             : cast(value, type);
}

void Elements::store(Printer& printer, std::span<const Value> values, Value guard) const {
  const int size = static_cast<int>(size_of(dtype));
  std::vector<Value> words;
  for (int k = 0; k < count; ++k) {
    const Value bits = bits_of(values[k], dtype);
    if (k * size % 4 == 0) {
      words.push_back(bits);
    } else {
      words.back() = words.back() | (bits << (8 * (k * size % 4)));
    }
  }
  printer.store(array, offset, i64{count} * size, words, guard);
}

}  // namespace hl::gpu
