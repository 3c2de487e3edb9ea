#include "buffer.hpp"

#include <vector>

#include "captures.hpp"
#include "dlpack.hpp"

namespace binding {

Integers tuple_of(const std::int64_t* values, int count) {
  nb::list items;
  for (int index = 0; index < count; ++index) items.append(values[index]);
  return nb::tuple(items);
}

hl_array layout_of(int dtype, const Integers& shape) {
  if (shape.size() > HL_MAX_DIMS) throw nb::value_error("it has more than 16 axes");
  std::int64_t extents[HL_MAX_DIMS] = {};
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    extents[axis] = nb::cast<std::int64_t>(shape[axis]);
  hl_array array;
  check(hl_array_init(&array, nullptr, dtype, static_cast<int>(shape.size()), extents));
  return array;
}

Buffer::Buffer(const hl_array& layout) : array(layout) {
  free_what_waits();
  const int status = hl_allocate(&array, nullptr);
  check(has_made_room(status) ? hl_allocate(&array, nullptr) : status);
}

// A failure here means a failed device, which its next call reports.
Buffer::~Buffer() {
  // Another library may still be using shared memory, on a stream that it never named, as JAX does.
  void* const stream = is_shared_ ? HL_ALL_STREAMS : nullptr;
  if (array.device.kind != HL_DEVICE_CUDA) {
    hl_free(&array, stream);
  } else {
    free_outside_capture([memory = array, stream]() mutable { hl_free(&memory, stream); });
  }
}

nb::ndarray<nb::array_api> Buffer::share() {
  constexpr int kDlpackDevices[] = {nb::device::cpu::value, nb::device::cuda::value,
                                    nb::device::opencl::value};
  is_shared_ = true;
  const std::vector<std::size_t> shape(array.shape, array.shape + array.ndim);
  const DLDataType type = kDlpackTypes[array.dtype - HL_BOOL];
  return {array.data,
          shape.size(),
          shape.data(),
          nb::find(this),
          nullptr,
          {type.code, type.bits, type.lanes},
          kDlpackDevices[array.device.kind],
          array.device.index};
}

nb::object new_array(hl_array& layout) {
  nb::object array = nb::inst_alloc(hooks.array_type);
  layout = (new (nb::inst_ptr<Buffer>(array)) Buffer(layout))->array;
  nb::inst_mark_ready(array);
  return array;
}

void Buffer::bind(nb::module_& module) {
  bind_layout(nb::class_<Buffer>(module, "Buffer"), "_code", "_place")
      .def("_share", &Buffer::share, nb::sig("def _share(self) -> typing.Any"));
  module.def("new_array", [](Device device, int dtype, const Integers& shape) {
    hl_array layout = layout_of(dtype, shape);
    layout.device = {device.first, device.second};
    return nb::steal<nb::any>(new_array(layout).release());
  });
}

}  // namespace binding
