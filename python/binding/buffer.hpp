// The base class of hotloop.Array, which owns its memory.
#pragma once

#include <hotloop/hotloop.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>

#include "interpreter.hpp"

namespace binding {

using Device = std::pair<int, int>;  // the kind and the index
using Integers = nb::typed<nb::tuple, int, nb::ellipsis>;

inline void* to_pointer(std::uintptr_t address) { return reinterpret_cast<void*>(address); }

Integers tuple_of(const std::int64_t* values, int count);

// A dense host array with no data.
hl_array layout_of(int dtype, const Integers& shape);

// Gives a class that has an hl_array `array` its shape, and its dtype and device by these names.
template <class Holder>
nb::class_<Holder>& bind_layout(nb::class_<Holder>&& type, const char* dtype, const char* device) {
  return type
      .def_prop_ro("shape",
                   [](const Holder& it) { return tuple_of(it.array.shape, it.array.ndim); })
      .def_prop_ro(dtype, [](const Holder& it) { return it.array.dtype; })
      .def_prop_ro(device, [](const Holder& it) {
        return Device(it.array.device.kind, it.array.device.index);
      });
}

// A new hotloop.Array. Completes `layout`, which has a device, a dtype and a shape.
nb::object new_array(hl_array& layout);

class Buffer {
 public:
  // Allocates dense memory for the device, dtype and shape of `layout`.
  explicit Buffer(const hl_array& layout);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  static void bind(nb::module_& module);

  hl_array array;

 private:
  nb::ndarray<nb::array_api> share();

  bool is_shared_ = false;
};

}  // namespace binding
