#include "runtime/call.hpp"

#include "core/thread_pool.hpp"
#include "runtime/devices.hpp"
#include "runtime/memory_budget.hpp"

namespace hl {
namespace {

std::optional<Argument> read_output(const Output& output, const hl_options& options) {
  std::optional<Argument> out = find_output(output, options);
  if (!out) return out;
  const View& layout = output.layout;
  if (!std::ranges::equal(out->shape(), layout.shape())) {
    fail(HL_ERROR_VALUE, out->name, " has shape ", text_of(out->shape()),
         " but the result has shape ", text_of(layout.shape()));
  }
  if (out->dtype != layout.dtype && !(output.takes_any_dtype && out->dtype != HL_BOOL)) {
    fail(HL_ERROR_TYPE, out->name, " has dtype ", name_of(out->dtype), " but the result has dtype ",
         name_of(layout.dtype));
  }
  check_writable(*out);
  return out;
}

bool clash(const View& out, const View& input, bool elementwise) {
  return may_overlap(out, input) && !(elementwise && same_elements(out, input));
}

bool suits(const View& view, Rows rows) {
  int axis = view.ndim - 1;
  if (rows == Rows::last_dense && view.last_extent() == 1) return true;
  while (axis >= 0 && view.extents[axis] == 1) --axis;
  return rows == Rows::any || axis < 0 || view.strides[axis] == size_of(view.dtype) ||
         (rows == Rows::dense_or_repeated && view.strides[axis] == 0);
}

}  // namespace

void check_writable(const Argument& out) {
  if (out.count() == 0) return;
  if (!out.is_aligned()) {
    fail(HL_ERROR_VALUE, out.name, " is not aligned to its ", size_of(out.dtype), "-byte elements");
  }
  if (out.may_overlap_itself()) {
    fail(HL_ERROR_VALUE, out.name, " has strides that put several elements in one place");
  }
}

std::optional<Argument> find_output(const Output& output, const hl_options& options) {
  if (output.given == nullptr && options.plan != nullptr) return std::nullopt;
  if (output.given != nullptr || options.make_out == nullptr)
    return std::make_optional<Argument>(output.given, output.name);
  hl_array made = to_array(output.layout);
  pause_driver_use();
  if (options.make_out(options.make_out_context, &made) != 0)
    fail(HL_ERROR_CANCELLED, "make_out gave no output");
  return std::make_optional<Argument>(&made, output.name);
}

Call::Call(const Job& job, const hl_options* options)
    : options_(read_options(options)),
      output_count_(1),
      context_(cancelled_by_exit(options_),
               (outputs_[0] = read_output(job.output, options_)) && out().on_host()),
      out_dtype_(outputs_[0] ? out().dtype : job.output.layout.dtype) {
  if (job.inputs.size() > kMostInputs) fail(HL_ERROR_INTERNAL, "too many inputs");
  const auto result_bytes = static_cast<double>(job.output.layout.dense_bytes());
  double bytes = result_bytes;
  const Argument* arguments[kMostInputs + 1];
  std::size_t count = 0;
  for (const Argument* input : job.inputs) {
    if (input == nullptr) continue;
    bytes += static_cast<double>(input->dense_bytes());
    all_inputs_[count] = arguments[count] = input;
    ++count;
  }
  inputs_ = {all_inputs_.data(), count};
  if (outputs_[0]) arguments[count++] = &out();
  const std::optional<Placement> given = given_place({arguments, count}, options_.device);
  const auto cost = [&] { return job.find_cost ? job.find_cost() : job.cost; };
  const Placement placement =
      given ? *given
            : quickest_place({cost(), bytes, result_bytes, threads_for(context_)}, has_work());
  device_ = placement.device;
  if (device_ != kHost) {
    const DeviceInfo& info = info_of(device_);
    is_on_trial_ = (!given || job.is_device_automatic) && has_work() && out().on_host();
    if ((info.speed.compile_seconds > 0 || !given) && has_work()) note_run(device_, cost().kernels);
    context_.use_device(device_, memory_budget_on(device_), info.largest_array);
    // Kernels may need many times the arrays' bytes, as when they widen them.
    const auto small = static_cast<double>(std::min(kLeastChunkBytes, memory_budget() / 64));
    if (has_work() && out().on_host() && bytes > small &&
        !backend().transfers()->is_recording(options_.stream)) {
      arrivals_.emplace();
    }
  }
  if (options_.plan != nullptr) {
    const View result = View::dense(job.output.layout.shape(), out_dtype_);
    write_sized(options_.plan,
                {0, to_array(result), device_, job.method, placement.reason, "it suits the shapes"},
                "plan");
  }
}

// Only the first output has a stand-in.
bool Call::can_start_over() const {
  return std::ranges::none_of(std::span(outputs_).subspan(1), [&](const auto& output) {
    return output && std::ranges::any_of(inputs_, [&](const Argument* input) {
             return may_overlap(*output, *input);
           });
  });
}

void Call::start_over_on_cpu(int outputs_before) {
  gpu_failure_ = std::current_exception();
  output_count_ = outputs_before;
  is_on_trial_ = false;
  device_ = kHost;
  context_.use_device(kHost, INT64_MAX);
  staged_.clear();
  stand_in_.reset();
  arrivals_.reset();
}

const Argument* Call::add_output(const Output& output) {
  if (output_count_ == kMostOutputs) fail(HL_ERROR_INTERNAL, "too many outputs");
  if (const std::optional<Argument>& made = outputs_[output_count_]) {
    // The caller was asked for it before the GPU failed, and cannot be asked again.
    if (!std::ranges::equal(made->shape(), output.layout.shape()))
      std::rethrow_exception(gpu_failure_);
    ++output_count_;
    return &*made;
  }
  const std::span earlier(outputs_, output_count_);
  const std::optional<Argument>& added = outputs_[output_count_++] = read_output(output, options_);
  if (device_ != kHost) begin_driver_use();
  for (const std::optional<Argument>& other : earlier) {
    if (!added || !other) continue;
    if (other->device != added->device)
      fail(HL_ERROR_VALUE, other->name, " and ", added->name, " are on different devices");
    if (may_overlap(*other, *added))
      fail(HL_ERROR_VALUE, other->name, " and ", added->name, " overlap");
  }
  return added ? &*added : nullptr;
}

void Call::explain_method(const char* method, const char* reason) {
  if (options_.plan == nullptr) return;
  hl_plan plan = read_sized(options_.plan, "plan");
  plan.method = method;
  plan.method_reason = reason;
  write_sized(options_.plan, plan, "plan");
}

bool Call::gives_to_host() const {
  if (outputs_[0]) return out().on_host();
  return std::ranges::all_of(inputs_, [](const Argument* it) { return it->on_host(); });
}

hl_options Call::inner_options() const {
  hl_options inner = options_;
  inner.device = device_ == kHost ? "cpu" : nullptr;
  if (inner.memory_limit > 0) inner.memory_limit = std::max<i64>(context_.scratch_left(), 1);
  return inner;
}

// Others may be using the device too.
i64 Call::memory_budget() const {
  return std::min(context_.scratch_left(), info_of(device_).memory / 2);
}

Backend& Call::backend() const { return backend_of(device_); }

View Call::input(const View& view, hl_dtype dtype, Rows rows) {
  const bool usable =
      view.device == device_ && view.dtype == dtype && view.is_aligned() && suits(view, rows);
  return usable && view.count() > 0 ? view : copy_of(view, dtype, device_, context_);
}

View Call::dense_input(const View& view, hl_dtype dtype) {
  return view.is_dense() ? input(view, dtype, Rows::any) : copy_of(view, dtype, device_, context_);
}

bool Call::is_overwritten(bool elementwise) const {
  return std::ranges::any_of(
      inputs_, [&](const Argument* input) { return clash(out(), *input, elementwise); });
}

const View& Call::target(bool elementwise) {
  if (!is_chunked() && !is_on_trial_) return out();
  if (is_overwritten(elementwise))
    stand_in_ = temporary(out().shape(), out().dtype, kHost, context_);
  const View& target = stand_in_ ? *stand_in_ : static_cast<const View&>(out());
  populate(target, context_);
  return target;
}

View Call::output(const View& out, Rows rows, const View& a, const View& b, bool elementwise) {
  const bool is_usable = out.device == device_ && suits(out, rows) && !clash(out, a, elementwise) &&
                         !clash(out, b, elementwise);
  return is_usable ? out : staged_output(out);
}

View Call::staged_output(const View& out) {
  return staged_.emplace_back(temporary(out.shape(), out.dtype, device_, context_), out).first;
}

View Call::dense_output(hl_dtype dtype) {
  if (out().device == device_ && out().dtype == dtype && out().is_dense() && !is_overwritten(false))
    return out();
  return stand_in_.emplace(temporary(out().shape(), dtype, device_, context_));
}

void Call::send_outputs() {
  for (const auto& [staged, out] : staged_) {
    is_chunked() ? start_download(staged, out, context_, *arrivals_)
                 : transfer(staged, out, context_);
  }
  staged_.clear();
}

void Call::finish() {
  send_outputs();
  if (is_chunked()) arrivals_->land_all();
  if (stand_in_) transfer(*stand_in_, out(), context_);
}

}  // namespace hl
