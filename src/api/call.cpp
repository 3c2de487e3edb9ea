#include "api/call.hpp"

#include "api/devices.hpp"

namespace hl {
namespace {

std::optional<Argument> read_output(const Job& job, const hl_array* array, bool dry_run) {
  if (array == nullptr && dry_run) return std::nullopt;
  const Argument out(array, "out");
  if (!std::ranges::equal(out.shape(), job.result.shape())) {
    fail(HL_ERROR_VALUE, "out has shape ", text_of(out.shape()), " but the result has shape ",
         text_of(job.result.shape()));
  }
  if (job.any_out_dtype ? out.dtype == HL_BOOL : out.dtype != job.result.dtype) {
    fail(HL_ERROR_TYPE, "out has dtype ", name_of(out.dtype), " but the result has dtype ",
         name_of(job.result.dtype));
  }
  check_writable(out);
  return out;
}

bool suits(const View& view, Rows rows) {
  int axis = view.ndim - 1;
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

Call::Call(const Job& job, const hl_array* out, const hl_options* options)
    : options_(read_options(options)),
      out_(read_output(job, out, options_.plan != nullptr)),
      context_(options_, out_ && out_->on_host()),
      out_dtype_(out_ ? out_->dtype : job.result.dtype) {
  const Argument* arguments[] = {&job.a, &job.b, out_ ? &*out_ : nullptr};
  const double bytes = static_cast<double>(job.a.dense_bytes()) +
                       static_cast<double>(job.result.dense_bytes()) +
                       static_cast<double>(&job.b == &job.a ? 0 : job.b.dense_bytes());
  const Placement placement = place(arguments, options_.device, {job.operations, bytes});
  device_ = placement.device;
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

Backend& Call::backend() const { return backend_of(device_); }

View Call::input(const View& view, hl_dtype dtype, Rows rows) {
  const bool usable =
      view.device == device_ && view.dtype == dtype && view.is_aligned() && suits(view, rows);
  return usable && view.count() > 0 ? view : copy_of(view, dtype, device_, context_);
}

View Call::output(Rows rows, const View& a, const View& b, bool elementwise) {
  const View& out = *out_;
  const auto clashes = [&](const View& input) {
    return may_overlap(out, input) && !(elementwise && same_elements(out, input));
  };
  if (out.device == device_ && suits(out, rows) && !clashes(a) && !clashes(b)) return out;
  return staged_.emplace(temporary(out.shape(), out.dtype, device_, context_));
}

void Call::finish() {
  if (staged_) transfer(*staged_, *out_, context_);
}

}  // namespace hl
