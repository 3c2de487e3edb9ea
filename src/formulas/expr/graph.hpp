// The expression graph of a caller's formula. A node follows its arguments, and equal nodes are
// one.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/dtype.hpp"
#include "formulas/expr/operations.hpp"

namespace hl::expr {

// As hl_node, but every node has its dtype, and the fields that it does not use have their
// defaults.
struct Node {
  int op;
  hl_dtype dtype;
  std::array<int, 3> args = {-1, -1, -1};
  int index = 0;  // for a parameter, its number
  i64 bits = 0;   // a constant's value; for an input, which cell of its array's vector it is

  [[nodiscard]] std::span<const int> arguments() const {
    return {args.data(), static_cast<std::size_t>(std::ranges::find(args, -1) - args.begin())};
  }
  bool operator==(const Node&) const = default;
};

// What a node depends on. A metric's rows are arrays 0 and 1.
enum Traits : unsigned {
  kIsVector = 1,  // it has a value for each feature
  kReadsX = 2,
  kReadsY = 4,
  kReadsOthers = 8,
  kReadsBoth = kReadsX | kReadsY,
  kReadsAny = kReadsBoth | kReadsOthers
};

class Graph;

struct Value {
  Graph* graph = nullptr;
  int id = -1;

  [[nodiscard]] Node node() const;
  [[nodiscard]] hl_dtype dtype() const { return node().dtype; }
  [[nodiscard]] Value constant(double number) const;  // of this one's dtype
  explicit operator bool() const { return graph != nullptr; }
};

class Graph {
 public:
  // The node, or a simpler one with the same value.
  Value add(const Node& node);
  // The same with these arguments.
  Value add(Node node, std::span<const Value> arguments);

  Value input(int array, i64 cell, hl_dtype dtype);
  Value constant(hl_dtype dtype, double number);
  Value whole(hl_dtype dtype, i64 number);

  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const Node& operator[](int id) const { return nodes_[id]; }
  [[nodiscard]] int size() const { return static_cast<int>(nodes_.size()); }
  [[nodiscard]] unsigned traits(int id) const { return traits_[id]; }
  [[nodiscard]] bool is_vector(int id) const { return (traits_[id] & kIsVector) != 0; }

  void set_results(std::span<const Value> values);
  std::vector<int> results;

 private:
  struct Hash {
    std::size_t operator()(const Node& node) const {
      return std::hash<std::string_view>()({reinterpret_cast<const char*>(&node), sizeof node});
    }
  };

  std::vector<Node> nodes_;
  std::vector<unsigned> traits_;
  std::unordered_map<Node, int, Hash> ids_;
};

// In simplify.cpp. Nothing if the node is as simple as it gets.
Value simplified(Graph& graph, const Node& node);

// A constant's bits, once it is rounded or wrapped to its dtype.
i64 normalised(hl_dtype dtype, i64 bits);

using Predicate = std::function<bool(int id)>;

// The roots and all that they depend on, in order. It does not look beyond a node that `stops`.
std::vector<int> ancestors(std::span<const Node> nodes, std::span<const int> roots,
                           const Predicate& stops = {});

// Calls make(id, what it gave for the node's arguments) for those, and gives the roots' values. A
// node that stops has no arguments. `make` may add to the same graph.
using Maker = std::function<Value(int id, std::span<const Value> arguments)>;
std::vector<Value> rebuild(const Graph& graph, std::span<const int> roots, const Predicate& stops,
                           const Maker& make);

// Of computing the roots once, in instructions.
int cost_of(const Graph& graph, std::span<const int> roots);

}  // namespace hl::expr
