#include "tensors.hpp"

#include "dlpack.hpp"

namespace binding {
namespace {

// These references are never given up.
struct Torch {
  const DLPackExchangeAPI* exchange = nullptr;
  nb::handle tensor, parameter;
  nb::handle is_grad_enabled, is_tracing, count_modes;  // functions
  nb::handle requires_grad, is_neg;                     // names
  // Two modules' dictionaries, each with the name of a variable.
  nb::handle dispatch, in_any_mode, forward_ad, dual_level;
} torch;

// The adapter meets the same fault again, and words it. An interrupt is passed on.
bool decline() {
  if (PyErr_Occurred() != nullptr && PyErr_ExceptionMatches(PyExc_Exception) == 0)
    throw nb::python_error();
  PyErr_Clear();
  return false;
}

// For what a Python call has returned, which is null after an error.
bool is_false(PyObject* answer) { return nb::steal(answer).ptr() == Py_False; }

// DLPack carries neither the need for gradients nor a pending negation.
bool holds_only_values(nb::handle given) {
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
// A mode that comes before dispatch is not on the stack of modes.
bool is_torch_eager() {
  if (!holds(torch.forward_ad, torch.dual_level, -1) ||
      !holds(torch.dispatch, torch.in_any_mode, 0) ||
      !is_false(PyObject_CallNoArgs(torch.is_tracing.ptr())))
    return false;
  const nb::object modes = nb::steal(PyObject_CallNoArgs(torch.count_modes.ptr()));
  return modes.is_valid() && PyObject_Not(modes.ptr()) == 1;
}

}  // namespace

bool describe_tensor(nb::handle given, hl_array& array) {
  DLTensor tensor;
  if (torch.exchange == nullptr ||
      torch.exchange->dltensor_from_py_object_no_sync(given.ptr(), &tensor) != 0)
    return decline();
  return from_dlpack(tensor, array) == nullptr;
}

bool read_plain_tensor(nb::handle given, Operand& operand, bool& is_eager) {
  if (!given.type().is(torch.tensor) && !given.type().is(torch.parameter)) return false;
  is_eager = is_eager || or_hang_at_exit(is_torch_eager);
  if (!is_eager || !or_hang_at_exit([&] { return holds_only_values(given); })) return decline();
  // A tensor that torch.func.functionalize wraps has no data.
  if (!describe_tensor(given, operand.array) || operand.array.data == nullptr) return false;
  void* stream = nullptr;
  if (!operand.on_host() &&
      torch.exchange->current_work_stream(kDLCUDA, operand.array.device.index, &stream) != 0)
    return decline();
  operand.stream = reinterpret_cast<std::uintptr_t>(stream);
  return true;
}

void admit_torch(nb::handle module) {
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
           kept(module.attr("_C").attr("_is_tracing")),
           kept(module.attr("_C").attr("_len_torch_dispatch_stack")),
           PyUnicode_InternFromString("requires_grad"),
           PyUnicode_InternFromString("is_neg"),
           kept(nb::module_::import_("torch.utils._python_dispatch").attr("__dict__")),
           PyUnicode_InternFromString("_is_in_torch_dispatch_mode"),
           kept(module.attr("autograd").attr("forward_ad").attr("__dict__")),
           PyUnicode_InternFromString("_current_level")};
}

}  // namespace binding
