// Replaces each short vector with its elements.
#include "core/error.hpp"
#include "formulas/expr/operators.hpp"
#include "formulas/expr/source.hpp"

namespace hl::expr {
namespace {

// A driver takes several seconds to compile so many.
constexpr int kMostUnrolledNodes = 16384;
constexpr int kMostChannels = 1024;
// Repeated nodes and copied lists add no nodes, but take time too.
constexpr i64 kMostSteps = i64{1} << 22;
// NumPy adds this many terms in order, and so does a formula. More are added in pairs of blocks.
constexpr std::size_t kTermsInOrder = 8;

// What one of the source's nodes has become.
struct Item {
  enum Kind { scalar, row, list } kind;
  std::vector<Value> values;  // one, unless it is a list
};

Value combined(int op, std::span<const Value> terms) {
  if (terms.size() > kTermsInOrder) {
    const Value first = combined(op, terms.first(terms.size() / 2));
    return apply(op, first, combined(op, terms.subspan(terms.size() / 2)));
  }
  Value total = terms[0];
  for (const Value term : terms.subspan(1)) total = apply(op, total, term);
  return total;
}

class Unroller {
 public:
  Unroller(Graph& graph, std::span<const i64> lengths, std::optional<Rows> rows)
      : graph_(graph), lengths_(lengths), rows_(rows.value_or(Rows{-1, {}})) {}

  void add(Node node) {
    if (rows_.features >= 0 && node.dtype != HL_BOOL) {
      if (node.dtype != HL_F32 && node.dtype != HL_F64)
        fail(HL_ERROR_TYPE, "a metric's formula has no nodes of dtype ", name_of(node.dtype));
      node.dtype = rows_.real;
      if (node.op == HL_OP_CONSTANT) node.bits = normalised(node.dtype, node.bits);
    }
    // A metric's arrays reach its kernels as floats.
    const bool is_converted = rows_.features >= 0 && node.dtype == HL_BOOL &&
                              (node.op == HL_OP_INPUT || node.op == HL_OP_VECTOR);
    if (is_converted) node.dtype = rows_.real;
    Item& item = items.emplace_back(item_for(node));
    if (!is_converted) return;
    for (Value& value : item.values) value = cast(value, HL_BOOL);
  }

  std::vector<Item> items;

 private:
  void spend(i64 steps) {
    steps_ += std::min(steps, kMostSteps + 1);
    if (steps_ <= kMostSteps && graph_.size() <= kMostUnrolledNodes) return;
    fail(HL_ERROR_VALUE, "the formula is too large: with a copy for each element of its windows, ",
         "channels and slices, it has more than ", kMostUnrolledNodes, " operations");
  }

  [[nodiscard]] i64 length_of(const Item& item) const {
    return item.kind == Item::row ? rows_.features : std::ssize(item.values);
  }

  Value element_of(const Item& item, i64 cell) {
    spend(1);
    if (item.kind != Item::row) return item.values[item.kind == Item::list ? cell : 0];
    const auto is_scalar = [&](int id) { return !graph_.is_vector(id); };
    return rebuild(graph_, std::array{item.values[0].id}, is_scalar,
                   [&](int id, std::span<const Value> arguments) -> Value {
                     spend(1);
                     const Node node = graph_[id];
                     if (is_scalar(id)) return {&graph_, id};
                     return node.op == HL_OP_VECTOR ? graph_.input(node.index, cell, node.dtype)
                                                    : graph_.add(node, arguments);
                   })[0];
  }

  Item item_for(const Node& node) {
    if (node.op == HL_OP_VECTOR) return vector_of(node);
    if (is_leaf(node.op)) return {Item::scalar, {graph_.add(node)}};
    if (node.op == HL_OP_JOIN) return joined(node);
    if (node.op != HL_OP_ELEMENT && !is_reduction(node.op)) return elementwise(node);
    const Item& whole = items[node.args[0]];
    if (whole.kind == Item::scalar) fail(HL_ERROR_VALUE, "the formula indexes or reduces a scalar");
    if (node.op != HL_OP_ELEMENT) return {Item::scalar, {reduced(node, whole)}};
    if (node.index < 0 || node.index >= length_of(whole)) {
      fail(HL_ERROR_VALUE, "the formula takes element ", node.index, " of a vector of ",
           length_of(whole));
    }
    return {Item::scalar, {element_of(whole, node.index)}};
  }

  Item vector_of(const Node& node) {
    if (lengths_[node.index] == rows_.features) return {Item::row, {graph_.add(node)}};
    Item made = {Item::list, {}};
    for (i64 cell = 0; cell < lengths_[node.index]; ++cell) {
      spend(1);
      made.values.push_back(graph_.input(node.index, cell, node.dtype));
    }
    return made;
  }

  Item joined(const Node& node) {
    Item made = {Item::list, {}};
    for (const int part : node.arguments()) {
      for (i64 cell = 0; cell < length_of(items[part]); ++cell)
        made.values.push_back(element_of(items[part], cell));
    }
    return made;
  }

  Value reduced(const Node& node, const Item& whole) {
    if (length_of(whole) == 0 && node.op != HL_OP_SUM)
      fail(HL_ERROR_VALUE, "the formula takes the maximum or minimum of no elements");
    if (length_of(whole) == 0) return graph_.constant(node.dtype, 0);
    if (whole.kind == Item::row) return apply(node.op, whole.values[0]);
    const Value total = combined(combiner_of(node.op), whole.values);
    spend(length_of(whole));
    return total;
  }

  Item elementwise(const Node& node) {
    Item made = {Item::scalar, {}};
    i64 length = 1;
    for (const int argument : node.arguments()) {
      const Item& item = items[argument];
      if (item.kind == Item::scalar) continue;
      if (made.kind != Item::scalar && length_of(item) != length) {
        fail(HL_ERROR_VALUE, "the formula combines vectors of ", length, " and ", length_of(item),
             " elements");
      }
      length = length_of(item);
      made.kind = std::max(made.kind, item.kind);
    }
    const bool is_list = made.kind == Item::list;
    for (i64 cell = 0; cell < (is_list ? length : 1); ++cell) {
      std::vector<Value> arguments;
      for (const int argument : node.arguments())
        arguments.push_back(is_list ? element_of(items[argument], cell)
                                    : items[argument].values[0]);
      made.values.push_back(graph_.add(node, arguments));
    }
    return made;
  }

  Graph& graph_;
  std::span<const i64> lengths_;
  Rows rows_;
  i64 steps_ = 0;
};

}  // namespace

Unrolled unroll(const Source& source, std::span<const i64> lengths, std::optional<Rows> rows) {
  Unrolled made;
  Unroller unroller(made.graph, lengths, rows);
  for (const Node& node : source.nodes) unroller.add(node);
  for (const int result : source.results) {
    const Item& item = unroller.items[result];
    if (rows && (item.kind != Item::scalar || source.results.size() > 1 ||
                 item.values[0].dtype() == HL_BOOL))
      fail(HL_ERROR_VALUE, "a metric's formula must have one result, which is a scalar float");
    if (item.values.empty() || std::ssize(item.values) > kMostChannels) {
      fail(HL_ERROR_VALUE, "a result of the formula has ", item.values.size(),
           " channels, but may have from 1 to ", kMostChannels);
    }
    made.channels.push_back(item.kind == Item::scalar ? -1 : std::ssize(item.values));
    for (const Value value : item.values) made.graph.results.push_back(value.id);
  }
  return made;
}

}  // namespace hl::expr
