// The steps that every operation shares: check the output, choose the device, and bring the arrays
// into the form that its kernels take.
#pragma once

#include <optional>
#include <vector>

#include "api/placement.hpp"
#include "api/transfer.hpp"
#include "backends/backend.hpp"

namespace hl {

// What a kernel needs of an array's last axis that is longer than 1, or of its very last axis.
enum class Rows { any, dense, dense_or_repeated, last_dense };

// An operation, as far as its inputs determine it.
struct Job {
  const Argument& a;
  const Argument& b;  // `a` again, for an operation on one array
  View result;        // the shape, and the dtype that the output has by default
  double operations;  // see Cost
  const char* method;
  bool any_out_dtype = false;
  std::array<const Argument*, 2> others{};  // that have a say in the device
  const char* out_name = "out";
};

class Call {
 public:
  Call(const Job& job, const hl_array* out, const hl_options* options);

  // False for a dry run, whose plan is then already written, and for an empty result.
  [[nodiscard]] bool has_work() const { return options_.plan == nullptr && out_->count() > 0; }

  [[nodiscard]] hl_device device() const { return device_; }
  [[nodiscard]] Backend& backend() const;
  [[nodiscard]] Context& context() { return context_; }
  [[nodiscard]] hl_dtype out_dtype() const { return out_dtype_; }

  // Replaces the job's method in the plan of a dry run.
  void explain_method(const char* method, const char* reason);

  // The view itself if the kernel can read it as it is, else a temporary copy on the device.
  View input(const View& view, hl_dtype dtype, Rows rows);

  // The caller's output if the kernel can write it while reading `a` and `b`, else a temporary.
  // An elementwise kernel can write over the very element that it has read.
  View output(Rows rows, const View& a, const View& b, bool elementwise = false);

  // The same for another, checked output.
  View output(const View& out, Rows rows, const View& a, const View& b, bool elementwise = false);

  // Moves the temporary outputs to the caller's.
  void finish();

 private:
  hl_options options_;
  std::optional<Argument> out_;
  Context context_;
  hl_dtype out_dtype_;
  hl_device device_ = kHost;
  std::vector<std::pair<View, View>> staged_;
};

// Throws unless every element of `out` can be written, each at a place of its own.
void check_writable(const Argument& out);

// The same, and unless it has the shape and the dtype of `result`.
void check_output(const Argument& out, const View& result);

}  // namespace hl
