// An array of any Python library as an hl_array, and what keeps its memory alive.
#pragma once

#include <hotloop/hotloop.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

namespace binding {

namespace nb = nanobind;

// Raises the Python exception for a status other than HL_OK.
void check(int status);

inline void* to_pointer(std::uintptr_t address) { return reinterpret_cast<void*>(address); }

nb::tuple shape_of(const hl_array& array);

class View {
 public:
  View() = default;
  ~View();
  View(const View&) = delete;
  View& operator=(const View&) = delete;

  [[nodiscard]] const hl_array& array() const { return array_; }
  static void bind(nb::module_& module);

 private:
  static View* of_buffer(nb::handle owner, int dtype);
  static View* of_capsule(nb::handle capsule);
  static View* of_cuda_pointer(nb::handle owner, std::uintptr_t pointer, int index, int dtype,
                               const nb::tuple& shape, nb::handle strides, bool writable);
  static View* allocate(int kind, int index, int dtype, const nb::tuple& shape);
  static View* stand_in(int dtype, const nb::tuple& shape);
  nb::ndarray<nb::array_api> share();

  hl_array array_{};
  nb::object owner_;
  nb::ndarray<nb::ro> tensor_;
  bool writable_ = true;
  bool owns_memory_ = false;
  bool is_shared_ = false;
};

}  // namespace binding
