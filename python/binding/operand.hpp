// An argument of any array library as an hl_array, with what a call must know about its owner.
//
// The usual arrays are read here, in less time than a small kernel takes: NumPy's, CuPy's,
// hotloop's own, and PyTorch's outside any trace. hotloop/_runtime/operands.py adapts all others.
#pragma once

#include <span>

#include "buffer.hpp"

namespace binding {

// Decides the kind of a result. A foreign library gets hotloop's own array, through hooks.deliver.
enum class Library { numpy, torch, cupy, own, foreign };

struct Operand {
  // Takes in any argument, or raises an error that names it. `is_eager` starts as false, and lets
  // the operands of one call share the test for PyTorch's traces.
  void adopt(nb::handle given, const char* operation, const char* argument, bool& is_eager);

  // A new array of this one's library and device. Completes `layout`, which has a shape and dtype.
  [[nodiscard]] nb::object make_result(hl_array& layout) const;
  // The same with its axes in memory in this order, if its library allows.
  [[nodiscard]] nb::object make_result(hl_array& layout, std::span<const int> order) const;

  // The finished array from make_result, as the caller should get it.
  [[nodiscard]] nb::object deliver(nb::object result) const;

  // Whether a call that it leads should take temporary arrays from its library too.
  [[nodiscard]] bool lends_memory() const;

  [[nodiscard]] bool overlaps(const Operand& other) const;

  // Whether its host memory may also be mapped at another address.
  [[nodiscard]] bool may_be_mapped() const;

  [[nodiscard]] bool on_host() const { return array.device.kind == HL_DEVICE_CPU; }

  static void bind(nb::module_& module);

  hl_array array;
  const char* name = "";
  Library library = Library::foreign;
  nb::object source;          // the library's own array
  nb::object keeper;          // keeps the memory alive, if `source` does not
  nb::object meaning;         // its unit and labels, if it has any
  std::uintptr_t stream = 0;  // the CUDA stream on which its owner orders work
  bool must_wait = false;     // its owner may reuse the memory out of stream order
  bool is_writable = true;
  bool is_number = false;
  bool is_32_bit = false;  // its library narrows a result of 64 bits
};

}  // namespace binding
