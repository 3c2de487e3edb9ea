#include "call.hpp"

#include <pthread.h>
#include <sys/syscall.h>

#include <algorithm>
#include <utility>

namespace binding {
namespace {

PyObject* explaining = nullptr;  // a context variable, which the module holds

// Asking the system takes as long as a small call.
enum class Thread { unknown, main, other };
thread_local Thread this_thread = Thread::unknown;

bool handles_signals() {
  if (this_thread == Thread::unknown)
    this_thread = syscall(SYS_gettid) == getpid() ? Thread::main : Thread::other;
  return this_thread == Thread::main;
}

int check_signals(void* /*context*/) {
  const nb::gil_scoped_acquire held;
  return PyErr_CheckSignals();
}

nb::str name_of(int dtype) { return nb::str(hooks.dtype_names[nb::int_(dtype)]); }

bool is_explaining() {
  PyObject* value = nullptr;
  PyContextVar_Get(explaining, nullptr, &value);
  return nb::steal(value).ptr() == Py_True;
}

// A call on such arrays never repays a GPU, and takes about as long as handing over the GIL.
bool is_tiny(const hl_array& array) {
  constexpr double kMostElements = 64;
  double count = 1;
  for (int axis = 0; axis < array.ndim; ++axis) count *= static_cast<double>(array.shape[axis]);
  return array.device.kind == HL_DEVICE_CPU && count <= kMostElements;
}

}  // namespace

const hl_array* Call::input(Object given, const char* name) {
  if (count_ == kMostOperands) throw std::length_error("too many operands");
  Operand& operand = *new (&operands_[count_++]) Operand;
  operand.adopt(given.value_or(nb::handle(Py_None)), operation_, name, is_torch_eager_);
  return &operand.array;
}

// Results are of the leader's kind, and the call runs on its stream. It is the first array that is
// off the host, or else the first that is not a number.
const Operand& Call::leader() const {
  const std::span all = operands();
  auto found = std::ranges::find(all, false, &Operand::on_host);
  if (found == all.end()) found = std::ranges::find(all, false, &Operand::is_number);
  return found != all.end() ? *found : all.front();
}

nb::object Call::drive(const Function& function, bool is_explainable) {
  take_output();
  check_meanings();
  leader_ = &leader();
  const nb::object device = device_ ? nb::str(*device_) : nb::object();
  options_.size = sizeof options_;
  options_.device = device_ ? nb::borrow<nb::str>(device).c_str() : nullptr;
  if (device_ && std::strlen(options_.device) < nb::len(device)) {
    PyErr_Format(PyExc_ValueError, "%s: device is %R", operation_, device.ptr());
    throw nb::python_error();
  }
  options_.stream = to_pointer(leader_->stream);
  options_.cancel = handles_signals() ? check_signals : nullptr;
  if (is_explainable && is_explaining()) return explain(function);

  options_.make_out = make_out;
  options_.make_out_context = this;
  is_tiny_ = may_be_tiny_ && !device_ &&
             std::ranges::all_of(operands(), is_tiny, &Operand::array) && !is_thread_held() &&
             std::getenv("HOTLOOP_DEVICE") == nullptr;
  if (is_tiny_) options_.device = "cpu";
  if (!is_tiny_ && leader_->on_host())
    options_.threads = nb::cast<int>(call_python(hooks.worker_threads));
  lend_scratch();
  order_streams(true);
  int status = HL_OK;
  if (out_ != nullptr && out_->may_be_mapped() && has_hidden_overlap()) {
    const Buffer buffer(out_->array);
    status = execute(function, &buffer.array);
    const auto copy = [&](auto... arguments) { return hl_copy(&buffer.array, arguments...); };
    if (status == HL_OK) status = execute(copy, &out_->array);
  } else {
    status = execute(function, out_ != nullptr ? &out_->array : nullptr);
  }
  if (status != HL_OK && can_repeat() && has_made_room(status)) {
    result_count_ = 0;
    status = execute(function, out_ != nullptr ? &out_->array : nullptr);
  }
  if (out_ != nullptr && out_->library == Library::torch && status != HL_ERROR_VALUE &&
      status != HL_ERROR_TYPE) {
    const nb::error_scope interruption;
    call_python(hooks.mark_written, out_->source);
  }
  check(status);
  order_streams(false);
  return given_out_ ? nb::borrow(*given_out_) : results();
}

void Call::take_output() {
  if (!given_out_) return;
  input(given_out_, "out");
  out_ = &operands().back();
  if (!out_->is_writable) {
    PyErr_Format(PyExc_ValueError, "%s: out is read-only, or not in the machine's byte order",
                 operation_);
    throw nb::python_error();
  }
  if (dtype_ != 0 && dtype_ != out_->array.dtype)
    nb::raise_type_error("%s: dtype differs from out's, %s", operation_,
                         name_of(out_->array.dtype).c_str());
}

void Call::check_meanings() const {
  const auto has_meaning = [](const Operand& it) { return it.meaning.is_valid(); };
  if (std::ranges::none_of(operands(), has_meaning)) return;
  const nb::dict meanings;
  for (const Operand& it : operands())
    meanings[it.name] = has_meaning(it) ? it.meaning : nb::none();
  call_python(hooks.check_agreement, operation_, meanings);
}

nb::object Call::explain(const Function& function) {
  hl_plan plan;
  hl_plan_init(&plan, sizeof plan);
  options_.plan = &plan;
  call_without_gil([&] { return function(out_ != nullptr ? &out_->array : nullptr, &options_); });
  if (dtype_ != 0 && dtype_ != plan.result.dtype) {
    // The method may depend on the dtype. A dry run never follows the pointer.
    hl_array out;
    check(hl_array_init(&out, &plan, dtype_, plan.result.ndim, plan.result.shape));
    call_without_gil([&] { return function(&out, &options_); });
  }
  return call_python(hooks.explanation, operation_, Device(plan.device.kind, plan.device.index),
                     plan.method, plan.reason, plan.method_reason,
                     tuple_of(plan.result.shape, plan.result.ndim), plan.result.dtype,
                     gives_32_bits());
}

// The core knows an overlap by its addresses, and so misses two mappings of one file. An input that
// is all of `out` in another mapping becomes `out`. True if the result needs a buffer of its own.
bool Call::has_hidden_overlap() {
  nb::list inputs;
  for (const Operand& it : operands().first(count_ - 1)) inputs.append(it);
  const nb::object aliases = call_python(hooks.find_hidden_overlap, *out_, inputs);
  if (aliases.is_none()) return true;
  for (const nb::handle index : aliases) operands_[nb::cast<int>(index)].array = out_->array;
  return false;
}

// False if a call that has failed may have written over an input.
bool Call::can_repeat() const {
  const auto overlaps = [&](const Operand& it) { return &it != out_ && it.overlaps(*out_); };
  return out_ == nullptr || (!out_->may_be_mapped() && std::ranges::none_of(operands(), overlaps));
}

// The call's work goes after the other operands' earlier work, and before their later work.
void Call::order_streams(bool is_before) const {
  if (leader_->on_host()) return;
  const hl_device device = leader_->array.device;
  void* const own = options_.stream;
  bool must_wait = false;
  for (const Operand& it : operands()) {
    // The operation refuses arrays on two devices.
    if (it.array.device.kind != device.kind || it.array.device.index != device.index) continue;
    must_wait = must_wait || it.must_wait;
    void* const other = to_pointer(it.stream);
    if (other != own)
      check(is_before ? hl_stream_wait(device, own, other) : hl_stream_wait(device, other, own));
  }
  if (must_wait && !is_before) call_without_gil([&] { return hl_synchronize(device, own); });
}

// The GIL is released once there is an output, so that it is not handed over twice.
int Call::execute(const Function& function, const hl_array* out) {
  if ((out != nullptr || !has_outputs_) && !is_tiny_) thread_ = PyEval_SaveThread();
  const int status = function(out, &options_);
  if (thread_ != nullptr) restore_gil(std::exchange(thread_, nullptr));
  if (failure_) std::rethrow_exception(failure_);
  return status;
}

// The result's axes from the outermost in memory on, or nothing for C's order.
std::vector<int> Call::order_for(const hl_array& layout) const {
  std::vector<int> agreed;
  for (const Operand& it : operands().first(keeps_order_ && layout.ndim > 1 ? count_ : 0)) {
    const hl_array& array = it.array;
    if (!std::equal(array.shape, array.shape + array.ndim, layout.shape,
                    layout.shape + layout.ndim))
      continue;
    std::vector<int> order;
    for (int axis = 0; axis < array.ndim; ++axis) {
      if (array.shape[axis] > 1) order.push_back(axis);
    }
    const auto step = [&](int axis) { return std::abs(array.strides[axis]); };
    if (std::ranges::count(order, 0, step) > 0) continue;
    if (std::ranges::is_sorted(order, std::greater(), step)) return {};
    std::ranges::stable_sort(order, std::greater(), step);
    for (int axis = 0; axis < array.ndim; ++axis) {
      if (array.shape[axis] <= 1) order.insert(order.begin(), axis);
    }
    if (!agreed.empty() && order != agreed) return {};
    agreed = std::move(order);
  }
  return agreed;
}

void Call::make_result(hl_array& layout) {
  if (result_count_ == 0 && dtype_ != 0) layout.dtype = dtype_;
  const bool is_indices = result_count_ > 0 && has_indices_;
  if (!is_indices && leader_->is_32_bit)
    call_python(hooks.narrowed, name_of(layout.dtype), operation_);
  if (is_indices && leader_->is_32_bit && layout.ndim == 1 && layout.shape[0] > INT32_MAX)
    throw nb::value_error(
        "there are more neighbours than JAX's 32-bit offsets can count; turn on jax_enable_x64");
  const std::vector<int> order = order_for(layout);
  results_[result_count_] =
      order.empty() ? leader_->make_result(layout) : leader_->make_result(layout, order);
  ++result_count_;
}

int Call::make_out(void* context, hl_array* layout) {
  auto& call = *static_cast<Call*>(context);
  if (call.thread_ != nullptr) restore_gil(std::exchange(call.thread_, nullptr));
  try {
    call.make_result(*layout);
  } catch (const std::exception&) {
    call.failure_ = std::current_exception();
    return 1;
  }
  if (!call.is_tiny_ || !is_tiny(*layout)) call.thread_ = PyEval_SaveThread();
  return 0;
}

// A call whose result is on the host uses further streams, which the leader's library does not
// know.
void Call::lend_scratch() {
  if (!leader_->lends_memory() || (out_ != nullptr && out_->on_host())) return;
  options_.allocator_context = this;
  options_.allocate = allocate;
  options_.release = [](void* context, hl_device /*device*/, void* memory, void* /*stream*/) {
    static_cast<Call*>(context)->scratch_.give_back(memory);
  };
}

void* Call::allocate(void* context, hl_device /*device*/, std::int64_t bytes, void* /*stream*/) {
  auto& call = *static_cast<Call*>(context);
  void* memory = call.scratch_.reuse(bytes);
  if (memory != nullptr) return memory;
  if (call.thread_ != nullptr) restore_gil(std::exchange(call.thread_, nullptr));
  try {
    memory = call.scratch_.borrow(bytes, *call.leader_);
  } catch (const std::exception&) {
    call.failure_ = std::current_exception();
  }
  call.thread_ = PyEval_SaveThread();
  return memory;
}

nb::object Call::results() {
  if (result_count_ == 1) return leader_->deliver(std::move(results_[0]));
  nb::list all;
  for (int k = 0; k < result_count_; ++k) all.append(leader_->deliver(std::move(results_[k])));
  return nb::tuple(all);
}

void Call::bind(nb::module_& module) {
  pthread_atfork(nullptr, nullptr, [] { this_thread = Thread::main; });
  explaining = PyContextVar_New("explaining", Py_False);
  module.attr("explaining") = nb::handle(explaining);
}

}  // namespace binding
