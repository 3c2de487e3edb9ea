// A short cut for calls on plain NumPy arrays and PyTorch tensors, which would otherwise spend more
// time in Python than a small kernel takes. It declines all else, and
// python/hotloop/_runtime/calls.py then does the work or names the fault.
#pragma once

#include "gil.hpp"
#include "view.hpp"

namespace binding {

class DirectCall {
 public:
  // False if the call is not for the short cut.
  bool take(nb::handle a, nb::handle b, nb::handle device);

  // Calls function(a, b, out, options), which gives up the GIL once it has its output, unless it is
  // tiny. Gives the result, or None to decline.
  template <class Function>
  nb::object run(const Function& function) {
    const int status = function(&a_, &b_, nullptr, &options_);
    if (thread_ != nullptr) restore_gil(thread_);
    return finish(status);
  }

  static void bind(nb::module_& module);

 private:
  static int make_out(void* context, hl_array* out);
  nb::object finish(int status);

  hl_array a_, b_;
  hl_options options_;
  nb::handle leader_;  // the result is of its kind
  const hl_array* leading_ = nullptr;
  nb::object result_;
  bool is_tiny_ = false;  // its inputs are, and it runs on the CPU
  PyThreadState* thread_ = nullptr;
};

// Options with which a blocking call answers Ctrl-C.
hl_options interruptible_options();

}  // namespace binding
