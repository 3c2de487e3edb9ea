#include "api/call.hpp"

#include "api/devices.hpp"

namespace hl {
namespace {

std::optional<Argument> read_output(const Job& job, const hl_array* array, bool dry_run) {
  if (array == nullptr && dry_run) return std::nullopt;
  const Argument out(array, job.out_name);
  View result = job.result;
  if (job.any_out_dtype && out.dtype != HL_BOOL) result.dtype = out.dtype;
  check_output(out, result);
  return out;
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

void check_output(const Argument& out, const View& result) {
  if (!std::ranges::equal(out.shape(), result.shape())) {
    fail(HL_ERROR_VALUE, out.name, " has shape ", text_of(out.shape()),
         " but the result has shape ", text_of(result.shape()));
  }
  if (out.dtype != result.dtype) {
    fail(HL_ERROR_TYPE, out.name, " has dtype ", name_of(out.dtype), " but the result has dtype ",
         name_of(result.dtype));
  }
  check_writable(out);
}

Call::Call(const Job& job, const hl_array* out, const hl_options* options)
    : options_(read_options(options)),
      out_(read_output(job, out, options_.plan != nullptr)),
      context_(options_, out_ && out_->on_host()),
      out_dtype_(out_ ? out_->dtype : job.result.dtype) {
  const Argument* arguments[] = {&job.a, &job.b, out_ ? &*out_ : nullptr, job.others[0],
                                 job.others[1]};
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
  return output(*out_, rows, a, b, elementwise);
}

View Call::output(const View& out, Rows rows, const View& a, const View& b, bool elementwise) {
  const auto clashes = [&](const View& input) {
    return may_overlap(out, input) && !(elementwise && same_elements(out, input));
  };
  if (out.device == device_ && suits(out, rows) && !clashes(a) && !clashes(b)) return out;
  return staged_.emplace_back(temporary(out.shape(), out.dtype, device_, context_), out).first;
}

void Call::finish() {
  for (const auto& [staged, out] : staged_) transfer(staged, out, context_);
}

}  // namespace hl
