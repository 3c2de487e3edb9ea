// The steps that every operation shares: check the output, choose the device, and bring the arrays
// into the form that its kernels take.
#pragma once

#include <optional>
#include <vector>

#include "backends/backend.hpp"
#include "runtime/placement.hpp"
#include "runtime/streaming/transfer.hpp"

namespace hl {

// What a kernel needs of an array's last axis that is longer than 1, or of its very last axis.
enum class Rows { any, dense, dense_or_repeated, last_dense };

// Work on fewer bytes than this is not cut into chunks, unless memory is short.
constexpr i64 kLeastChunkBytes = i64{17} << 20;

// An operation, as far as its inputs determine it.
struct Job {
  const Argument& a;
  const Argument& b;   // `a` again, for an operation on one array
  const View& result;  // the shape, and the dtype that the output has by default
  Cost cost;
  const char* method;
  bool any_out_dtype = false;
  std::array<const Argument*, 3> others{};  // that have a say in the device
  const char* out_name = "out";
  // Gives `cost`, if that is slow to find. Only an automatic device needs it.
  std::function<Cost()> find_cost{};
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

  // For an operation that this one runs on arrays of its device.
  [[nodiscard]] hl_options inner_options() const;

  // Whether the work is to go through in_chunks, and the device memory that it can count on.
  [[nodiscard]] bool is_chunked() const { return arrivals_.has_value(); }
  [[nodiscard]] i64 memory_budget() const;
  [[nodiscard]] Arrivals& arrivals() { return *arrivals_; }

  // Replaces the job's method in the plan of a dry run.
  void explain_method(const char* method, const char* reason);

  // The view itself if the kernel can read it as it is, else a temporary copy on the device.
  View input(const View& view, hl_dtype dtype, Rows rows);
  View dense_input(const View& view, hl_dtype dtype);

  // The caller's output, or a stand-in if its first chunks would overwrite inputs of later ones.
  // An elementwise kernel can write over the very element that it has read.
  const View& target(bool elementwise = false);

  // `out` if the kernel can write it while reading `a` and `b`, else a temporary.
  View output(const View& out, Rows rows, const View& a, const View& b, bool elementwise = false);

  // The caller's output if it is dense, of `dtype` and apart from every argument, else a temporary.
  View dense_output(hl_dtype dtype);

  // Moves the temporaries from `output` to their places. A chunked call only starts that.
  void send_outputs();

  // Completes the caller's outputs.
  void finish();

 private:
  [[nodiscard]] bool is_overwritten(bool elementwise) const;

  hl_options options_;
  std::optional<Argument> out_;
  std::array<const Argument*, 5> inputs_;  // some may be null
  Context context_;
  hl_dtype out_dtype_;
  hl_device device_ = kHost;
  std::vector<std::pair<View, View>> staged_;
  std::optional<View> stand_in_;
  std::optional<Arrivals> arrivals_;
};

// Throws unless every element of `out` can be written, each at a place of its own.
void check_writable(const Argument& out);

// The same, and unless it has the result's shape and dtype.
void check_output(const Argument& out, Shape shape, hl_dtype dtype);

}  // namespace hl
