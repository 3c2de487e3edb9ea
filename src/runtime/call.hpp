// The steps that every operation shares: check the outputs, choose the device, and bring the arrays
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

// One of an operation's outputs.
struct Output {
  const hl_array* given;  // null for a dry run, or to ask the caller's make_out
  const View& layout;     // the shape, and the dtype that it has by default
  const char* name = "out";
  bool takes_any_dtype = false;  // but bool
};

// An operation, as far as its inputs determine it.
struct Job {
  // Null stands for an optional one that is absent.
  struct Inputs : std::span<const Argument* const> {
    Inputs(std::initializer_list<const Argument*> all) : span(all.begin(), all.size()) {}
    Inputs(const std::vector<const Argument*>& all) : span(all) {}
  };

  Inputs inputs;
  Output output;  // the first; see Call::add_output
  const char* method;
  Cost cost{};
  // Gives `cost`, if that is slow to find. Only an automatic device needs it.
  std::function<Cost()> find_cost{};
  bool is_device_automatic = false;  // although the options or an input name it, as an index's do
};

class Call {
 public:
  static constexpr int kMostInputs = HL_MAX_ARRAYS + HL_MAX_RESULTS;
  static constexpr int kMostOutputs = HL_MAX_RESULTS;

  Call(const Job& job, const hl_options* options);

  // Runs the rest of the operation. If a GPU that the caller did not choose fails, `body` runs
  // again on the CPU. Only a job with a cost can be given such a GPU.
  template <class Body>
  void run(const Body& body) {
    if (!is_on_trial_) return body();
    const int outputs_before = output_count_;
    try {
      const Context::Scope scope(context_);
      return body();
    } catch (const Error& error) {
      if (!gives_way(device_, error) || !can_start_over()) throw;
      start_over_on_cpu(outputs_before);
    }
    body();
  }
  [[nodiscard]] bool has_started_over() const { return gpu_failure_ != nullptr; }

  // Takes a further output, at any time once its size is known. Null in a dry run that lacks it.
  const Argument* add_output(const Output& output);

  // False for a dry run, whose plan is then already written, and for an empty result.
  [[nodiscard]] bool has_work() const { return options_.plan == nullptr && out().count() > 0; }

  [[nodiscard]] hl_device device() const { return device_; }
  [[nodiscard]] Backend& backend() const;
  [[nodiscard]] Context& context() { return context_; }
  [[nodiscard]] hl_dtype out_dtype() const { return out_dtype_; }

  // Whether the first output is on the host. A dry run that lacks it goes by the inputs.
  [[nodiscard]] bool gives_to_host() const;

  // Whether an output that is null will be asked for.
  [[nodiscard]] bool makes_outputs() const { return options_.make_out != nullptr; }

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

  // The first output, or a stand-in if it would overwrite inputs that later chunks or the CPU need.
  // An elementwise kernel can write over the very element that it has read.
  const View& target(bool elementwise = false);

  // `out` if the kernel can write it while reading `a` and `b`, else a temporary.
  View output(const View& out, Rows rows, const View& a, const View& b, bool elementwise = false);

  // Always such a temporary, which is dense.
  View staged_output(const View& out);

  // The first output if it is dense, of `dtype` and apart from every argument, else a temporary.
  View dense_output(hl_dtype dtype);

  // Moves the temporaries from `output` to their places. A chunked call only starts that.
  void send_outputs();

  // Completes the caller's outputs.
  void finish();

 private:
  [[nodiscard]] const Argument& out() const { return *outputs_[0]; }
  [[nodiscard]] bool is_overwritten(bool elementwise) const;
  [[nodiscard]] bool can_start_over() const;
  void start_over_on_cpu(int outputs_before);

  hl_options options_;
  std::array<const Argument*, kMostInputs> all_inputs_;
  std::span<const Argument* const> inputs_;  // those of them that are in use
  std::optional<Argument> outputs_[kMostOutputs];
  int output_count_ = 0;
  Context context_;
  hl_dtype out_dtype_;
  hl_device device_ = kHost;
  bool is_on_trial_ = false;  // the device is an automatic GPU
  std::exception_ptr gpu_failure_;
  std::vector<std::pair<View, View>> staged_;
  std::optional<View> stand_in_;
  std::optional<Arrivals> arrivals_;
};

// The output as the caller gave or made it, unchecked. Nothing in a dry run that lacks it.
std::optional<Argument> find_output(const Output& output, const hl_options& options);

// Throws unless every element of `out` can be written, each at a place of its own.
void check_writable(const Argument& out);

}  // namespace hl
