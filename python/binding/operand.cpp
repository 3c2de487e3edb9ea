#include "operand.hpp"

#include <nanobind/stl/optional.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include "dlpack.hpp"
#include "tensors.hpp"

namespace binding {
namespace {

// In the order of hl_dtype, from HL_BOOL.
constexpr int kNumpyTypes[] = {NPY_BOOL,   NPY_UINT8,   NPY_INT8,   NPY_UINT16, NPY_INT16,
                               NPY_UINT32, NPY_INT32,   NPY_UINT64, NPY_INT64,  NPY_FLOAT16,
                               NPY_NOTYPE, NPY_FLOAT32, NPY_FLOAT64};

nb::handle cupy_array_type, current_cupy_stream;  // once a CuPy array has turned up

PyArrayObject* as_numpy(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

// 0 for a dtype that hotloop lacks.
int dtype_of(const PyArray_Descr* type) {
  const int number = type->type_num == NPY_LONGLONG    ? NPY_INT64
                     : type->type_num == NPY_ULONGLONG ? NPY_UINT64
                                                       : type->type_num;
  const auto* found = std::ranges::find(kNumpyTypes, number);
  if (found == std::end(kNumpyTypes) || !PyArray_ISNBO(type->byteorder)) return 0;
  return HL_BOOL + static_cast<int>(found - kNumpyTypes);
}

bool read_numpy(PyArrayObject* given, Operand& operand) {
  hl_array& array = operand.array;
  array.dtype = dtype_of(PyArray_DESCR(given));
  array.ndim = PyArray_NDIM(given);
  if (array.dtype == 0 || array.ndim > HL_MAX_DIMS) return false;
  array.data = PyArray_DATA(given);
  array.offset = 0;
  array.device = {HL_DEVICE_CPU, 0};
  for (int axis = 0; axis < array.ndim; ++axis) {
    array.shape[axis] = PyArray_DIM(given, axis);
    array.strides[axis] = PyArray_STRIDE(given, axis);
  }
  operand.is_writable = PyArray_ISWRITEABLE(given);
  return true;
}

bool describe_cupy(nb::handle given, hl_array& array) {
  const nb::object memory = given.attr("data");
  const nb::object dtype = given.attr("dtype");
  const nb::tuple shape = given.attr("shape");
  const nb::tuple strides = given.attr("strides");
  array.dtype = dtype_of(reinterpret_cast<PyArray_Descr*>(dtype.ptr()));
  array.ndim = static_cast<int>(shape.size());
  if (array.dtype == 0 || array.ndim > HL_MAX_DIMS) return false;
  array.data = to_pointer(nb::cast<std::uintptr_t>(memory.attr("ptr")));
  array.offset = 0;
  array.device = {HL_DEVICE_CUDA, nb::cast<int>(memory.attr("device_id"))};
  for (int axis = 0; axis < array.ndim; ++axis) {
    array.shape[axis] = nb::cast<std::int64_t>(shape[axis]);
    array.strides[axis] = nb::cast<std::int64_t>(strides[axis]);
  }
  return true;
}

bool read_cupy(nb::handle given, Operand& operand) {
  if (!describe_cupy(given, operand.array)) return false;
  const nb::object stream = call_python(current_cupy_stream, operand.array.device.index);
  operand.stream = nb::cast<std::uintptr_t>(stream.attr("ptr"));
  return true;
}

bool read_own(nb::handle given, Operand& operand) {
  operand.array = nb::cast<const Buffer&>(given).array;
  return true;
}

// For an array of NumPy, CuPy or hotloop, or of a subclass. False if it has a dtype that hotloop
// lacks, or too many axes.
bool read_array(nb::handle given, Library library, Operand& operand) {
  operand.library = library;
  operand.source = nb::borrow(given);
  return library == Library::numpy  ? read_numpy(as_numpy(given), operand)
         : library == Library::cupy ? read_cupy(given, operand)
                                    : read_own(given, operand);
}

// The adapter has checked the dtype.
Operand of_array(nb::handle given, Library library) {
  Operand operand;
  if (!read_array(given, library, operand)) throw nb::value_error("it has more than 16 axes");
  return operand;
}

Operand of_capsule(nb::handle source, Library library, nb::handle capsule) {
  Operand operand;
  nb::ndarray<nb::ro> tensor;
  if (nb::ndarray<> writable; nb::try_cast(capsule, writable, false)) {
    tensor = nb::ndarray<nb::ro>(writable);
  } else if (nb::try_cast(capsule, tensor, false)) {
    operand.is_writable = false;
  } else {
    throw nb::type_error("its __dlpack__ gave no usable capsule");
  }
  if (tensor.ndim() > HL_MAX_DIMS) throw nb::value_error("it has more than 16 axes");
  const nb::dlpack::dtype type = tensor.dtype();
  const DLTensor described = {const_cast<void*>(tensor.data()),
                              {static_cast<DLDeviceType>(tensor.device_type()), tensor.device_id()},
                              static_cast<int>(tensor.ndim()),
                              {type.code, type.bits, type.lanes},
                              const_cast<std::int64_t*>(tensor.shape_ptr()),
                              const_cast<std::int64_t*>(tensor.stride_ptr()),
                              0};
  if (const char* fault = from_dlpack(described, operand.array)) throw nb::type_error(fault);
  operand.library = library;
  operand.source = nb::borrow(source);
  operand.keeper = nb::capsule(new nb::ndarray<nb::ro>(tensor), [](void* kept) noexcept {
    delete static_cast<nb::ndarray<nb::ro>*>(kept);
  });
  return operand;
}

// A dense array has no `strides`.
Operand of_cuda_pointer(nb::handle source, std::uintptr_t pointer, int dtype, const Integers& shape,
                        const Integers& strides) {
  Operand operand;
  hl_array& array = operand.array = layout_of(dtype, shape);
  array.data = to_pointer(pointer);
  array.device = {HL_DEVICE_CUDA, 0};
  if (pointer != 0) check(hl_device_of_cuda_pointer(array.data, &array.device));
  for (int axis = 0; strides.size() > 0 && axis < array.ndim; ++axis)
    array.strides[axis] = nb::cast<std::int64_t>(strides[axis]);
  operand.source = nb::borrow(source);
  return operand;
}

// The addresses of an array's lowest byte, and of the one past its highest.
std::pair<std::int64_t, std::int64_t> span_of(const hl_array& array) {
  std::int64_t begin = reinterpret_cast<std::int64_t>(array.data) + array.offset;
  std::int64_t end = begin + kDlpackTypes[array.dtype - HL_BOOL].bits / 8;
  for (int axis = 0; axis < array.ndim; ++axis) {
    if (array.shape[axis] == 0) return {0, 0};
    const std::int64_t reach = (array.shape[axis] - 1) * array.strides[axis];
    (reach < 0 ? begin : end) += reach;
  }
  return {begin, end};
}

}  // namespace

void Operand::adopt(nb::handle given, const char* operation, const char* argument, bool& is_eager) {
  const nb::handle type = given.type();
  bool is_read = false;
  if (PyArray_CheckExact(given.ptr())) {
    is_read = read_array(given, Library::numpy, *this);
  } else if (type.is(hooks.array_type) || type.is(cupy_array_type)) {
    is_read = read_array(given, type.is(cupy_array_type) ? Library::cupy : Library::own, *this);
  } else if (read_plain_tensor(given, *this, is_eager)) {
    library = Library::torch;
    source = nb::borrow(given);
    is_read = true;
  }
  if (!is_read) {
    const nb::object adapted = nb::isinstance<Operand>(given)
                                   ? nb::borrow(given)
                                   : call_python(hooks.adapt, given, operation, argument);
    *this = nb::cast<const Operand&>(adapted);
  }
  name = argument;
}

nb::object Operand::make_result(hl_array& layout) const {
  const int numpy_type = kNumpyTypes[layout.dtype - HL_BOOL];
  if (numpy_type == NPY_NOTYPE && (library == Library::numpy || library == Library::cupy))
    throw nb::type_error("the result would be bfloat16, which NumPy lacks; pass dtype='float32'");
  if (library == Library::numpy) {
    nb::object result = nb::steal(PyArray_SimpleNew(layout.ndim, layout.shape, numpy_type));
    if (!result.is_valid()) throw nb::python_error();
    layout.data = PyArray_DATA(as_numpy(result));
    std::copy_n(PyArray_STRIDES(as_numpy(result)), layout.ndim, layout.strides);
    return result;
  }
  if (library == Library::own || library == Library::foreign) {
    layout.device = array.device;
    return new_array(layout);
  }
  const Integers shape = tuple_of(layout.shape, layout.ndim);
  if (library == Library::cupy) {
    const nb::object dtype =
        nb::steal(reinterpret_cast<PyObject*>(PyArray_DescrFromType(numpy_type)));
    nb::object result = call_python(hooks.new_cupy_array, array.device.index, shape, dtype);
    describe_cupy(result, layout);
    return result;
  }
  // A tensor from DLPack's allocator would ignore record_stream, and could not be resized.
  nb::object result =
      call_python(hooks.new_tensor, source, shape, layout.dtype == array.dtype ? 0 : layout.dtype);
  if (!describe_tensor(result, layout))
    layout = nb::cast<const Operand&>(call_python(hooks.adapt, result, "hotloop", "out")).array;
  return result;
}

nb::object Operand::make_result(hl_array& layout, std::span<const int> order) const {
  if (library == Library::own || library == Library::foreign) return make_result(layout);
  hl_array stored = layout;
  std::int64_t places[HL_MAX_DIMS] = {};
  for (int place = 0; place < layout.ndim; ++place) {
    stored.shape[place] = layout.shape[order[place]];
    places[order[place]] = place;
  }
  const nb::object dense = make_result(stored);
  layout = stored;
  for (int axis = 0; axis < layout.ndim; ++axis) {
    layout.shape[axis] = stored.shape[places[axis]];
    layout.strides[axis] = stored.strides[places[axis]];
  }
  return call_python(dense.attr(library == Library::torch ? "permute" : "transpose"),
                     tuple_of(places, layout.ndim));
}

nb::object Operand::deliver(nb::object result) const {
  if (library == Library::foreign) return call_python(hooks.deliver, source, result);
  if (library != Library::numpy) return result;
  return nb::steal(PyArray_Return(as_numpy(result.release())));  // a scalar, if it has no axes
}

// PyTorch sets aside the memory that a captured graph uses. CuPy would hand it out again.
bool Operand::lends_memory() const {
  if (library != Library::cupy) return library == Library::torch && !on_host();
  return stream == 0 || !call_python(hooks.is_capturing).is(nb::handle(Py_True));
}

bool Operand::overlaps(const Operand& other) const {
  const auto [begin, end] = span_of(array);
  const auto [other_begin, other_end] = span_of(other.array);
  return begin < other_end && other_begin < end;
}

bool Operand::may_be_mapped() const {
  if (library != Library::numpy) return on_host() && library != Library::own;
  PyObject* base = source.ptr();
  while (PyArray_Check(base) && PyArray_BASE(as_numpy(base)) != nullptr)
    base = PyArray_BASE(as_numpy(base));
  return !PyArray_Check(base) || PyArray_CHKFLAGS(as_numpy(base), NPY_ARRAY_OWNDATA) == 0;
}

void Operand::bind(nb::module_& module) {
  if (PyArray_ImportNumPyAPI() != 0) throw nb::python_error();
  nb::enum_<Library>(module, "Library")
      .value("NUMPY", Library::numpy)
      .value("TORCH", Library::torch)
      .value("CUPY", Library::cupy)
      .value("OWN", Library::own)
      .value("FOREIGN", Library::foreign);
  bind_layout(nb::class_<Operand>(module, "Operand"), "dtype", "device")
      .def_static("of_array", of_array)
      .def_static("of_capsule", of_capsule)
      .def_static("of_cuda_pointer", of_cuda_pointer)
      .def_prop_ro("strides",
                   [](const Operand& it) { return tuple_of(it.array.strides, it.array.ndim); })
      .def_prop_ro("span", [](const Operand& it) { return span_of(it.array); })
      .def_prop_ro("may_be_mapped", &Operand::may_be_mapped)
      .def_ro("source", &Operand::source)
      .def_prop_rw(
          "meaning",
          [](const Operand& it) {
            return nb::borrow<nb::any>(it.meaning.is_valid() ? it.meaning.ptr() : Py_None);
          },
          [](Operand& it, nb::object meaning) { it.meaning = std::move(meaning); })
      .def_rw("stream", &Operand::stream)
      .def_rw("must_wait", &Operand::must_wait)
      .def_rw("is_writable", &Operand::is_writable)
      .def_rw("is_number", &Operand::is_number)
      .def_rw("is_32_bit", &Operand::is_32_bit);
  module.def("adopt", [](std::optional<nb::handle> given, const char* operation, const char* name) {
    Operand operand;
    bool is_eager = false;
    operand.adopt(given.value_or(nb::none()), operation, name, is_eager);
    return operand;
  });
  module.def("admit_torch", admit_torch);
  module.def("admit_cupy", [](nb::handle cupy) {
    current_cupy_stream = nb::getattr(cupy.attr("cuda"), "get_current_stream").release();
    cupy_array_type = nb::getattr(cupy, "ndarray").release();
  });
}

}  // namespace binding
