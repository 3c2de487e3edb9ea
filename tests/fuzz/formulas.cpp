// Makes a formula's graph. Most nodes have arguments that suit them, so that the calls get past the
// checks, and any field may be wrong.
#include "arguments.hpp"

namespace fuzz {
namespace {

class Nodes {
 public:
  explicit Nodes(Choices& choices) : choose_(choices) {}

  void add_leaf(int op, int dtype, int index) {
    hl_node node = {op, dtype, {}, index, {}};
    node.value.whole = dtype >= HL_F16 ? std::bit_cast<i64>(choose_.real())
                                       : choose_.usually<i64>(choose_.below(2));
    add(node, {dtype, op == HL_OP_VECTOR});
  }

  void add_operation(int cast_to) {
    const int first = any([](Kind) { return true; });
    Kind kind = kinds_[first];
    const int second = any([&](Kind other) { return other.dtype == kind.dtype; });
    hl_node node = {operation_for(kind), cast_to, {first, second, first}, 0, {}};
    if (node.op == HL_OP_WHERE) node.args[0] = any([](Kind it) { return it.dtype == HL_BOOL; });
    if (node.op == HL_OP_ELEMENT) node.index = choose_.below(2);
    if (node.op == HL_OP_JOIN) node.index = 1 + choose_.below(3);
    if (node.op <= HL_OP_MIN) kind.is_vector = node.op == HL_OP_JOIN;
    if (node.op == HL_OP_CAST) kind.dtype = cast_to;
    if (node.op >= HL_OP_LESS && node.op <= HL_OP_NOT_EQUAL) kind.dtype = HL_BOOL;
    add(node, kind);
  }

  // The sum of the last node, as a metric needs it.
  void add_total() {
    const auto last = [&] { return static_cast<int>(all.size()) - 1; };
    add({HL_OP_CAST, HL_F32, {last()}, 0, {}}, {});
    add({HL_OP_JOIN, 0, {last()}, 1, {}}, {});
    add({HL_OP_SUM, 0, {last()}, 0, {}}, {});
  }

  std::vector<hl_node> all;

 private:
  struct Kind {
    int dtype;
    bool is_vector;
  };

  int between(int first, int last) { return first + choose_.below(last - first + 1); }

  int operation_for(Kind kind) {
    if (choose_.seldom()) return between(0, HL_OP_ERFC + 8);
    if (choose_.sometimes())
      return kind.is_vector ? between(HL_OP_ELEMENT, HL_OP_CAST) : HL_OP_CAST;
    if (kind.dtype == HL_BOOL) return between(HL_OP_BITWISE_AND, HL_OP_INVERT);
    if (kind.dtype < HL_F16) return between(HL_OP_WHERE, HL_OP_RIGHT_SHIFT);
    return choose_.sometimes() ? between(HL_OP_COPYSIGN, HL_OP_ERFC)
                               : between(HL_OP_WHERE, HL_OP_ABSOLUTE);
  }

  // A late node that suits, if there is one.
  template <class Suits>
  int any(const Suits& suits) {
    int found = 0;
    for (int id = static_cast<int>(all.size()) - 1, skipped = choose_.below(4); id >= 0; --id) {
      if (!suits(kinds_[id])) continue;
      found = id;
      if (skipped-- == 0) break;
    }
    return found;
  }

  void add(hl_node node, Kind kind) {
    std::int32_t* fields[] = {&node.op,      &node.dtype,   &node.args[0],
                              &node.args[1], &node.args[2], &node.index};
    std::int32_t* field = choose_.among(fields);
    *field = choose_.usually(*field);
    all.push_back(node);
    kinds_.push_back(kind);
  }

  Choices& choose_;
  std::vector<Kind> kinds_;
};

}  // namespace

const hl_formula* Arguments::formula(std::span<const hl_array* const> own, const Shape& captured,
                                     Use use) {
  std::vector<const hl_array*> arrays(own.begin(), own.end());
  const hl_array* further = choose_.sometimes() ? array(captured, dtype()) : nullptr;
  if (further != nullptr) arrays.push_back(further);
  const bool reads_vectors = use != Use::map || choose_.sometimes();
  const int real = choose_.sometimes() ? HL_F64 : HL_F32;
  const bool keeps_dtype = use == Use::map && choose_.sometimes();
  Nodes nodes(choose_);
  nodes.add_leaf(choose_.sometimes() ? HL_OP_CONSTANT : HL_OP_PARAMETER, real, 0);
  for (int index = 0; index < std::ssize(arrays); ++index) {
    const int type = keeps_dtype && arrays[index] != nullptr ? arrays[index]->dtype : real;
    nodes.add_leaf(reads_vectors ? HL_OP_VECTOR : HL_OP_INPUT, type, index);
  }
  for (int count = choose_.below(10); count > 0; --count)
    nodes.add_operation(use == Use::metric ? real : dtype());
  if (use == Use::metric) nodes.add_total();

  const int count = static_cast<int>(nodes.all.size());
  const std::int32_t result = choose_.usually(count - 1);
  const auto kept = [&]<class T>(const T* values, std::size_t length) {
    return or_null(
        static_cast<T*>(std::memcpy(block(length * sizeof(T)), values, length * sizeof(T))));
  };
  // A count that is too large for its memory is one that no library could see, unless it is absurd.
  const auto claimed = [&](int real_count) {
    constexpr int kAbsurd[] = {-1, 0, HL_MAX_NODES + 1, INT32_MAX, INT32_MIN};
    return choose_.seldom() ? choose_.among(kAbsurd) : real_count;
  };
  hl_formula made = {};
  made.nodes = kept(nodes.all.data(), nodes.all.size());
  made.results = kept(&result, 1);
  made.arrays = further;
  made.num_nodes = claimed(count);
  made.num_results = claimed(1);
  made.num_arrays = claimed(further != nullptr ? 1 : 0);
  return or_null(sized(made));
}

const hl_stencil_options* Arguments::stencil(int image_ndim) {
  hl_stencil_options stencil = {};
  stencil.border = choose_.code(5);
  stencil.cval = choose_.real();
  stencil.num_axes = choose_.usually(image_ndim > 2 ? 2 : 0);
  for (int axis = 0; axis < 3; ++axis) {
    stencil.length[axis] = choose_.usually<i64>(1 + choose_.below(4));
    stencil.origin[axis] = choose_.usually<i64>(choose_.sometimes() ? choose_.below(3) - 1 : 0);
    stencil.axes[axis] = choose_.usually(axis - choose_.below(2));
  }
  return or_null(sized(stencil));
}

}  // namespace fuzz
