#include "view.hpp"

#include <algorithm>
#include <memory>
#include <vector>

#include "dlpack.hpp"

namespace binding {
namespace {

template <class Extent>
hl_array describe(const void* data, int dtype, std::size_t ndim, const Extent& extent) {
  if (ndim > HL_MAX_DIMS) throw nb::value_error("it has more than 16 axes");
  std::int64_t shape[HL_MAX_DIMS] = {};
  for (std::size_t axis = 0; axis < ndim; ++axis) shape[axis] = extent(axis);
  hl_array array;
  check(hl_array_init(&array, data, dtype, static_cast<int>(ndim), shape));
  return array;
}

hl_array describe(const void* data, int dtype, const nb::tuple& shape) {
  return describe(data, dtype, shape.size(),
                  [&](std::size_t axis) { return nb::cast<std::int64_t>(shape[axis]); });
}

// The addresses of an array's lowest byte, and of the one past its highest.
nb::tuple span_of(const hl_array& array) {
  std::int64_t begin = reinterpret_cast<std::int64_t>(array.data) + array.offset;
  std::int64_t end = begin + kDlpackTypes[array.dtype - HL_BOOL].bits / 8;
  for (int axis = 0; axis < array.ndim; ++axis) {
    if (array.shape[axis] == 0) return nb::make_tuple(0, 0);
    const std::int64_t reach = (array.shape[axis] - 1) * array.strides[axis];
    (reach < 0 ? begin : end) += reach;
  }
  return nb::make_tuple(begin, end);
}

nb::tuple tuple_of(const std::int64_t* values, int count) {
  nb::list items;
  for (int index = 0; index < count; ++index) items.append(values[index]);
  return nb::tuple(items);
}

}  // namespace

nb::tuple shape_of(const hl_array& array) { return tuple_of(array.shape, array.ndim); }

View::~View() {
  if (!owns_memory_) return;
  // Another library may still be using shared memory, on a stream that it never named.
  // A failure here means a failed device, which its next call reports.
  if (is_shared_) hl_synchronize(array_.device, HL_ALL_STREAMS);
  hl_free(&array_, nullptr);
}

View* View::of_buffer(nb::handle owner, int dtype) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(owner.ptr(), &buffer, PyBUF_STRIDES) != 0) throw nb::python_error();
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> held(&buffer, PyBuffer_Release);
  auto view = std::make_unique<View>();
  view->array_ = describe(buffer.buf, dtype, buffer.ndim,
                          [&](std::size_t axis) { return buffer.shape[axis]; });
  std::copy_n(buffer.strides, buffer.ndim, view->array_.strides);
  view->owner_ = nb::borrow(owner);
  view->writable_ = buffer.readonly == 0;
  return view.release();
}

View* View::of_capsule(nb::handle capsule) {
  auto view = std::make_unique<View>();
  nb::ndarray<nb::ro>& tensor = view->tensor_;
  if (nb::ndarray<> writable; nb::try_cast(capsule, writable, false)) {
    tensor = nb::ndarray<nb::ro>(writable);
  } else if (nb::try_cast(capsule, tensor, false)) {
    view->writable_ = false;
  } else {
    throw nb::type_error("its __dlpack__ gave no usable capsule");
  }
  const nb::dlpack::dtype type = tensor.dtype();
  const std::optional<int> dtype = from_dlpack_dtype({type.code, type.bits, type.lanes});
  if (!dtype)
    throw nb::type_error("its dtype is not a bool, an integer, or a float of 16 to 64 bits");
  const std::optional<hl_device> device =
      from_dlpack_device(tensor.device_type(), tensor.device_id());
  if (!device) {
    nb::raise_type_error("its DLPack device type, %d, is neither the CPU nor CUDA",
                         tensor.device_type());
  }
  hl_array& array = view->array_;
  array = describe(tensor.data(), *dtype, tensor.ndim(),
                   [&](std::size_t axis) { return static_cast<std::int64_t>(tensor.shape(axis)); });
  array.device = *device;
  for (int axis = 0; axis < array.ndim; ++axis) {
    array.strides[axis] = tensor.stride(axis) * (type.bits / 8);
  }
  return view.release();
}

View* View::of_cuda_pointer(nb::handle owner, std::uintptr_t pointer, int index, int dtype,
                            const nb::tuple& shape, nb::handle strides, bool writable) {
  auto view = std::make_unique<View>();
  hl_array& array = view->array_;
  array = describe(to_pointer(pointer), dtype, shape);
  array.device = {HL_DEVICE_CUDA, std::max(index, 0)};
  if (index < 0 && pointer != 0) check(hl_device_of_cuda_pointer(array.data, &array.device));
  for (int axis = 0; !strides.is_none() && axis < array.ndim; ++axis) {
    array.strides[axis] = nb::cast<std::int64_t>(strides[axis]);
  }
  view->owner_ = nb::borrow(owner);
  view->writable_ = writable;
  return view.release();
}

View* View::allocate(int kind, int index, int dtype, const nb::tuple& shape) {
  auto view = std::make_unique<View>();
  view->array_ = describe(nullptr, dtype, shape);
  view->array_.device = {kind, index};
  check(hl_allocate(&view->array_, nullptr));
  view->owns_memory_ = true;
  return view.release();
}

// An output for a call that only plans, and so never follows the pointer.
View* View::stand_in(int dtype, const nb::tuple& shape) {
  auto view = std::make_unique<View>();
  view->array_ = describe(view.get(), dtype, shape);
  return view.release();
}

nb::ndarray<nb::array_api> View::share() {
  constexpr int kDlpackDevices[] = {nb::device::cpu::value, nb::device::cuda::value,
                                    nb::device::opencl::value};
  if (!owns_memory_) throw nb::value_error("only hotloop's own arrays can be shared");
  is_shared_ = true;
  const std::vector<std::size_t> shape(array_.shape, array_.shape + array_.ndim);
  const DLDataType type = kDlpackTypes[array_.dtype - HL_BOOL];
  return {array_.data,
          shape.size(),
          shape.data(),
          nb::find(this),
          nullptr,
          {type.code, type.bits, type.lanes},
          kDlpackDevices[array_.device.kind],
          array_.device.index};
}

void View::bind(nb::module_& module) {
  nb::class_<View>(module, "View")
      .def_static("of_buffer", of_buffer)
      .def_static("of_capsule", of_capsule)
      .def_static("of_cuda_pointer", of_cuda_pointer, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
                  nb::arg(), nb::arg().none(), nb::arg())
      .def_static("allocate", allocate)
      .def_static("stand_in", stand_in)
      .def("share", &View::share)
      .def_rw("writable", &View::writable_)
      .def_prop_ro("shape", [](const View& view) { return shape_of(view.array_); })
      .def_prop_ro("strides",
                   [](const View& view) { return tuple_of(view.array_.strides, view.array_.ndim); })
      .def_prop_ro("span", [](const View& view) { return span_of(view.array_); })
      .def_prop_ro("dtype", [](const View& view) { return view.array_.dtype; })
      .def_prop_ro("on_host",
                   [](const View& view) { return view.array_.device.kind == HL_DEVICE_CPU; })
      .def_prop_ro("device", [](const View& view) {
        return nb::make_tuple(view.array_.device.kind, view.array_.device.index);
      });
}

}  // namespace binding
