#include "runtime/call.hpp"

#include "core/thread_pool.hpp"
#include "runtime/devices.hpp"
#include "runtime/memory_budget.hpp"

namespace hl {
namespace {

std::optional<Argument> read_output(const Job& job, const hl_array* array,
                                    const hl_options& options) {
  std::optional<Argument> out;
  if (array == nullptr && options.plan != nullptr) return out;
  hl_array made;
  if (array == nullptr && options.make_out != nullptr) {
    made = to_array(job.result);
    pause_driver_use();
    if (options.make_out(options.make_out_context, &made) != 0) {
      fail(HL_ERROR_CANCELLED, "make_out gave no output");
    }
    array = &made;
  }
  out.emplace(array, job.out_name);
  check_output(*out, job.result.shape(),
               job.any_out_dtype && out->dtype != HL_BOOL ? out->dtype : job.result.dtype);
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

void check_output(const Argument& out, Shape shape, hl_dtype dtype) {
  if (!std::ranges::equal(out.shape(), shape)) {
    fail(HL_ERROR_VALUE, out.name, " has shape ", text_of(out.shape()),
         " but the result has shape ", text_of(shape));
  }
  if (out.dtype != dtype) {
    fail(HL_ERROR_TYPE, out.name, " has dtype ", name_of(out.dtype), " but the result has dtype ",
         name_of(dtype));
  }
  check_writable(out);
}

Call::Call(const Job& job, const hl_array* out, const hl_options* options)
    : options_(read_options(options)),
      out_(read_output(job, out, options_)),
      inputs_{&job.a, &job.b, job.others[0], job.others[1], job.others[2]},
      context_(cancelled_by_exit(options_), out_ && out_->on_host()),
      out_dtype_(out_ ? out_->dtype : job.result.dtype) {
  const Argument* arguments[] = {&job.a,        &job.b,        out_ ? &*out_ : nullptr,
                                 job.others[0], job.others[1], job.others[2]};
  const auto result_bytes = static_cast<double>(job.result.dense_bytes());
  const double bytes = static_cast<double>(job.a.dense_bytes()) + result_bytes +
                       static_cast<double>(&job.b == &job.a ? 0 : job.b.dense_bytes());
  const std::optional<Placement> given = given_place(arguments, options_.device);
  const Placement placement = given ? *given
                                    : quickest_place(job.find_cost ? job.find_cost() : job.cost,
                                                     bytes, result_bytes, threads_for(context_));
  device_ = placement.device;
  if (device_ != kHost) {
    context_.limit_device(memory_budget_on(device_));
    // Kernels may need many times the arrays' bytes, as when they widen them.
    const auto small = static_cast<double>(std::min(kLeastChunkBytes, memory_budget() / 64));
    if (has_work() && out_->on_host() && bytes > small &&
        !backend().transfers()->is_recording(options_.stream)) {
      arrivals_.emplace();
    }
  }
  if (options_.plan != nullptr) {
    const View result = View::dense(job.result.shape(), out_dtype_);
    write_sized(options_.plan,
                {0, to_array(result), device_, job.method, placement.reason, "it suits the shapes"},
                "plan");
  }
}

void Call::explain_method(const char* method, const char* reason) {
  if (options_.plan == nullptr) return;
  hl_plan plan = read_sized(options_.plan, "plan");
  plan.method = method;
  plan.method_reason = reason;
  write_sized(options_.plan, plan, "plan");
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
  return std::ranges::any_of(inputs_, [&](const Argument* input) {
    return input != nullptr && clash(*out_, *input, elementwise);
  });
}

const View& Call::target(bool elementwise) {
  if (!is_chunked()) return *out_;
  if (is_overwritten(elementwise))
    stand_in_ = temporary(out_->shape(), out_->dtype, kHost, context_);
  const View& target = stand_in_ ? *stand_in_ : *out_;
  populate(target, context_);
  return target;
}

View Call::output(const View& out, Rows rows, const View& a, const View& b, bool elementwise) {
  const bool is_usable = out.device == device_ && suits(out, rows) && !clash(out, a, elementwise) &&
                         !clash(out, b, elementwise);
  if (is_usable) return out;
  return staged_.emplace_back(temporary(out.shape(), out.dtype, device_, context_), out).first;
}

View Call::dense_output(hl_dtype dtype) {
  if (out_->device == device_ && out_->dtype == dtype && out_->is_dense() && !is_overwritten(false))
    return *out_;
  return stand_in_.emplace(temporary(out_->shape(), dtype, device_, context_));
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
  if (stand_in_) transfer(*stand_in_, *out_, context_);
}

}  // namespace hl
