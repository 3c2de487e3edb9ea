#include "direct.hpp"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>

#include "dlpack.hpp"

namespace binding {
namespace {

// In the order of hl_dtype, from HL_BOOL.
constexpr int kNumpyTypes[] = {NPY_BOOL,   NPY_UINT8,   NPY_INT8,   NPY_UINT16, NPY_INT16,
                               NPY_UINT32, NPY_INT32,   NPY_UINT64, NPY_INT64,  NPY_FLOAT16,
                               NPY_NOTYPE, NPY_FLOAT32, NPY_FLOAT64};

// What is needed of PyTorch, once it has been admitted. These references are never given up.
struct Torch {
  const DLPackExchangeAPI* exchange = nullptr;
  nb::handle tensor, parameter, is_grad_enabled, dtypes;
  nb::handle requires_grad, is_neg, new_empty, dtype_keyword;
  nb::handle is_tracing, count_modes;  // functions
  // Two modules' dictionaries, each with the name of a variable.
  nb::handle dispatch, in_any_mode, forward_ad, dual_level;
} torch;

PyObject* explaining = nullptr;  // the module holds the reference

// Asking the system takes as long as a small call.
enum class Thread { unknown, main, other };
thread_local Thread this_thread = Thread::unknown;

int check_signals(void* /*context*/) {
  const nb::gil_scoped_acquire held;
  return PyErr_CheckSignals();
}

bool describe_numpy(PyArrayObject* given, hl_array& array) {
  const auto* type = std::ranges::find(kNumpyTypes, PyArray_TYPE(given));
  array.ndim = PyArray_NDIM(given);
  if (type == std::end(kNumpyTypes) || PyArray_ISBYTESWAPPED(given) || array.ndim > HL_MAX_DIMS)
    return false;
  array.data = PyArray_DATA(given);
  array.offset = 0;
  array.device = {HL_DEVICE_CPU, 0};
  array.dtype = HL_BOOL + static_cast<int>(type - kNumpyTypes);
  for (int axis = 0; axis < array.ndim; ++axis) {
    array.shape[axis] = PyArray_DIM(given, axis);
    array.strides[axis] = PyArray_STRIDE(given, axis);
  }
  return true;
}

// May leave a Python error set.
bool describe_tensor(nb::handle given, hl_array& array) {
  DLTensor tensor;
  if (torch.exchange->dltensor_from_py_object_no_sync(given.ptr(), &tensor) != 0) return false;
  const std::optional<int> dtype = from_dlpack_dtype(tensor.dtype);
  const std::optional<hl_device> device =
      from_dlpack_device(tensor.device.device_type, tensor.device.device_id);
  if (!dtype || !device || tensor.ndim > HL_MAX_DIMS) return false;
  array.data = tensor.data;
  array.offset = static_cast<std::int64_t>(tensor.byte_offset);
  array.device = *device;
  array.dtype = *dtype;
  array.ndim = tensor.ndim;
  for (int axis = 0; axis < array.ndim; ++axis) {
    array.shape[axis] = tensor.shape[axis];
    array.strides[axis] = tensor.strides[axis] * (tensor.dtype.bits / 8);
  }
  return true;
}

// For what a Python call has returned, which is null after an error.
bool is_false(PyObject* answer) { return nb::steal(answer).ptr() == Py_False; }

// DLPack carries neither the need for gradients nor a pending negation.
bool is_plain_tensor(nb::handle given) {
  if (!given.type().is(torch.tensor) && !given.type().is(torch.parameter)) return false;
  const bool keeps_no_graph =
      is_false(PyObject_GetAttr(given.ptr(), torch.requires_grad.ptr())) ||
      (PyErr_Occurred() == nullptr && is_false(PyObject_CallNoArgs(torch.is_grad_enabled.ptr())));
  return keeps_no_graph && is_false(PyObject_CallMethodNoArgs(given.ptr(), torch.is_neg.ptr()));
}

bool holds(nb::handle dictionary, nb::handle name, long value) {
  PyObject* found = PyDict_GetItem(dictionary.ptr(), name.ptr());
  return found != nullptr && PyLong_AsLong(found) == value;
}

// False if a trace, a dispatch mode or forward-mode differentiation may be watching the tensors.
// _runtime/tracing.py then finds out. A mode that comes before dispatch is not on the stack of
// modes.
bool is_torch_eager() {
  if (!holds(torch.forward_ad, torch.dual_level, -1) ||
      !holds(torch.dispatch, torch.in_any_mode, 0) ||
      !is_false(PyObject_CallNoArgs(torch.is_tracing.ptr())))
    return false;
  const nb::object modes = nb::steal(PyObject_CallNoArgs(torch.count_modes.ptr()));
  return modes.is_valid() && PyObject_Not(modes.ptr()) == 1;
}

bool describe(nb::handle given, hl_array& array) {
  if (PyArray_CheckExact(given.ptr()))
    return describe_numpy(reinterpret_cast<PyArrayObject*>(given.ptr()), array);
  // A tensor that torch.func.functionalize wraps has no data.
  return is_plain_tensor(given) && describe_tensor(given, array) && array.data != nullptr;
}

bool describe_both(nb::handle a, hl_array& first, nb::handle b, hl_array& second) {
  if (PyArray_CheckExact(a.ptr()) && PyArray_CheckExact(b.ptr()))
    return describe(a, first) && describe(b, second);
  return torch.exchange != nullptr && !is_thread_held() && or_hang_at_exit([&] {
           return is_torch_eager() && describe(a, first) && describe(b, second);
         });
}

// A call on such arrays never repays a GPU, and takes about as long as handing over the GIL.
bool is_tiny(const hl_array& array) {
  constexpr double kMostElements = 64;
  double count = 1;
  for (int axis = 0; axis < array.ndim; ++axis) count *= static_cast<double>(array.shape[axis]);
  return array.device.kind == HL_DEVICE_CPU && count <= kMostElements;
}

// The general path meets the same fault, and words it. An interrupt is not one.
void forget_error() {
  if (PyErr_Occurred() == nullptr) return;
  if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
  PyErr_Clear();
}

// A tensor from DLPack's allocator would ignore record_stream, and could not be resized.
PyObject* new_tensor(nb::handle like, int like_dtype, const hl_array& wanted) {
  const nb::object shape = nb::steal(PyTuple_New(wanted.ndim));
  for (int axis = 0; shape.is_valid() && axis < wanted.ndim; ++axis) {
    PyObject* extent = PyLong_FromLongLong(wanted.shape[axis]);
    if (extent == nullptr) return nullptr;
    PyTuple_SET_ITEM(shape.ptr(), axis, extent);
  }
  if (!shape.is_valid()) return nullptr;
  PyObject* arguments[] = {like.ptr(), shape.ptr(),
                           PyTuple_GET_ITEM(torch.dtypes.ptr(), wanted.dtype - HL_BOOL)};
  return PyObject_VectorcallMethod(
      torch.new_empty.ptr(), arguments, 2,
      wanted.dtype == like_dtype ? nullptr : torch.dtype_keyword.ptr());
}

// `dtypes` is in the order of hl_dtype. A PyTorch with no exchange table takes the general path.
void admit_torch(nb::handle module, const nb::tuple& dtypes) {
  const nb::object tensor = module.attr("Tensor");
  const nb::object table = nb::getattr(tensor, "__dlpack_c_exchange_api__", nb::none());
  constexpr const char* kName = "dlpack_exchange_api";
  if (torch.exchange != nullptr || PyCapsule_IsValid(table.ptr(), kName) == 0) return;
  const auto* exchange =
      static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(table.ptr(), kName));
  if (exchange->header.version.major != DLPACK_MAJOR_VERSION ||
      exchange->dltensor_from_py_object_no_sync == nullptr)
    return;
  const auto kept = [](nb::object object) { return object.release(); };
  torch = {exchange,
           kept(tensor),
           kept(module.attr("nn").attr("Parameter")),
           kept(module.attr("is_grad_enabled")),
           kept(dtypes),
           PyUnicode_InternFromString("requires_grad"),
           PyUnicode_InternFromString("is_neg"),
           PyUnicode_InternFromString("new_empty"),
           kept(nb::make_tuple(nb::steal(PyUnicode_InternFromString("dtype")))),
           kept(module.attr("_C").attr("_is_tracing")),
           kept(module.attr("_C").attr("_len_torch_dispatch_stack")),
           kept(nb::module_::import_("torch.utils._python_dispatch").attr("__dict__")),
           PyUnicode_InternFromString("_is_in_torch_dispatch_mode"),
           kept(module.attr("autograd").attr("forward_ad").attr("__dict__")),
           PyUnicode_InternFromString("_current_level")};
}

}  // namespace

hl_options interruptible_options() {
  if (this_thread == Thread::unknown)
    this_thread = gettid() == getpid() ? Thread::main : Thread::other;
  hl_options options = {};
  options.size = sizeof options;
  // Only the main thread handles signals.
  if (this_thread == Thread::main) options.cancel = check_signals;
  return options;
}

bool DirectCall::take(nb::handle a, nb::handle b, nb::handle device) {
  if (!device.is_none() && !PyUnicode_CheckExact(device.ptr())) return false;
  PyObject* explains = nullptr;
  PyContextVar_Get(explaining, nullptr, &explains);
  options_ = interruptible_options();
  bool is_taken = is_false(explains) && describe_both(a, a_, b, b_);
  if (is_taken) {
    const bool second_leads = a_.device.kind == HL_DEVICE_CPU && b_.device.kind != HL_DEVICE_CPU;
    leader_ = second_leads ? b : a;
    leading_ = second_leads ? &b_ : &a_;
    is_tiny_ =
        device.is_none() && is_tiny(a_) && is_tiny(b_) && std::getenv("HOTLOOP_DEVICE") == nullptr;
    if (is_tiny_) options_.device = "cpu";
    options_.make_out = make_out;
    options_.make_out_context = this;
    is_taken =
        (device.is_none() || (options_.device = PyUnicode_AsUTF8(device.ptr())) != nullptr) &&
        (leading_->device.kind == HL_DEVICE_CPU ||
         torch.exchange->current_work_stream(kDLCUDA, leading_->device.index, &options_.stream) ==
             0);
  }
  if (!is_taken) forget_error();
  return is_taken;
}

int DirectCall::make_out(void* context, hl_array* out) {
  auto& call = *static_cast<DirectCall*>(context);
  bool is_made = false;
  if (!PyArray_CheckExact(call.leader_.ptr())) {
    call.result_ = nb::steal(
        or_hang_at_exit([&] { return new_tensor(call.leader_, call.leading_->dtype, *out); }));
    is_made = call.result_.is_valid() && describe_tensor(call.result_, *out);
  } else if (const int type = kNumpyTypes[out->dtype - HL_BOOL]; type != NPY_NOTYPE) {
    call.result_ = nb::steal(PyArray_SimpleNew(out->ndim, out->shape, type));
    is_made = call.result_.is_valid();
    if (is_made) out->data = PyArray_DATA(reinterpret_cast<PyArrayObject*>(call.result_.ptr()));
  }
  if (!is_made) call.result_.reset();
  if (!call.is_tiny_ || !is_tiny(*out)) call.thread_ = PyEval_SaveThread();
  return is_made ? 0 : 1;
}

nb::object DirectCall::finish(int status) {
  if (status == HL_ERROR_CANCELLED && !result_.is_valid()) {
    forget_error();
    return nb::none();
  }
  check(status);
  if (!PyArray_CheckExact(result_.ptr())) return std::move(result_);
  // A result with no axes becomes a scalar.
  return nb::steal(PyArray_Return(reinterpret_cast<PyArrayObject*>(result_.release().ptr())));
}

void DirectCall::bind(nb::module_& module) {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
  pthread_atfork(nullptr, nullptr, [] { this_thread = Thread::main; });
  explaining = PyContextVar_New("explaining", Py_False);
  module.attr("explaining") = nb::handle(explaining);
  module.def("admit_torch", admit_torch);
}

}  // namespace binding
