// The one way from Python to an operation of the C interface. A binding names its inputs, and gives
// a function that calls the operation. The driver checks units and labels, orders the owners'
// streams, makes each result when the operation asks for it, and serves hotloop.explain.
#pragma once

#include <nanobind/stl/optional.h>

#include <functional>
#include <span>

#include "scratch.hpp"

namespace binding {

// An argument that may be None.
using Object = std::optional<nb::handle>;

class Call {
 public:
  // `dtype` is that of the first result, or 0 for the operation's own choice.
  Call(const char* operation, Object out, Object device, int dtype = 0)
      : operation_(operation), given_out_(out), device_(device), dtype_(dtype) {}
  ~Call() { std::destroy_n(operands_, count_); }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  // Takes in an argument. The array is valid as long as the call.
  const hl_array* input(Object given, const char* name);
  const hl_array* optional_input(Object given, const char* name) {
    return given ? input(given, name) : nullptr;
  }

  // Whether the results' library narrows them to 32 bits. Every input must have been taken in.
  [[nodiscard]] bool gives_32_bits() const { return !given_out_ && leader().is_32_bit; }

  // Calls operation(out, options), and gives `out`, the result, or a tuple of results. Inside
  // hotloop.explain it gives an Explanation instead, unless the call has no part in that.
  template <class Operation>
  nb::any run(const Operation& operation, bool is_explainable = true) {
    return nb::steal<nb::any>(drive(std::cref(operation), is_explainable).release());
  }

  // The same for a function that has no output, and so is not explained.
  template <class Operation>
  void run_for_effect(const Operation& operation) {
    has_outputs_ = false;
    expect_long_run();
    drive(std::cref(operation), false);
  }

  // For a call that may be long even if its operands are tiny.
  void expect_long_run() { may_be_tiny_ = false; }

  // For results that are all values, and not indices.
  void narrow_all_alike() { has_indices_ = false; }

  // Lays the result out as the inputs are, if those of its shape agree on another order than C's.
  void keep_order() { keeps_order_ = true; }

  static void bind(nb::module_& module);

 private:
  using Function = std::function<int(const hl_array* out, const hl_options* options)>;
  static constexpr int kMostOperands = HL_MAX_ARRAYS + HL_MAX_RESULTS;
  static constexpr int kMostResults = HL_MAX_RESULTS;

  [[nodiscard]] std::span<const Operand> operands() const { return {operands_, count_}; }
  [[nodiscard]] const Operand& leader() const;

  nb::object drive(const Function& function, bool is_explainable);
  void take_output();
  void check_meanings() const;
  nb::object explain(const Function& function);
  bool has_hidden_overlap();
  [[nodiscard]] bool can_repeat() const;
  void order_streams(bool is_before) const;
  int execute(const Function& function, const hl_array* out);
  [[nodiscard]] std::vector<int> order_for(const hl_array& layout) const;
  void make_result(hl_array& layout);
  static int make_out(void* context, hl_array* layout);
  void lend_scratch();
  static void* allocate(void* context, hl_device device, std::int64_t bytes, void* stream);
  nb::object results();

  const char* operation_;
  Object given_out_, device_;
  int dtype_;
  hl_options options_{};
  union {                              // so that only those in use cost any time
    Operand operands_[kMostOperands];  // the inputs, and then `out` if there is one
  };
  std::size_t count_ = 0;
  const Operand* out_ = nullptr;
  const Operand* leader_ = nullptr;
  nb::object results_[kMostResults];
  int result_count_ = 0;
  Scratch scratch_;
  std::exception_ptr failure_;  // of make_out or allocate
  bool is_torch_eager_ = false;
  bool keeps_order_ = false;
  bool has_outputs_ = true;
  bool has_indices_ = true;  // in any results after the first
  bool may_be_tiny_ = true;
  bool is_tiny_ = false;
  PyThreadState* thread_ = nullptr;  // while the GIL is released
};

// Each binds one family of operations, in the file of its name.
void bind_filters(nb::module_& module);
void bind_distances(nb::module_& module);
void bind_elementwise(nb::module_& module);
void bind_formulas(nb::module_& module);
void bind_xla(nb::module_& module);

}  // namespace binding
