// Arithmetic, the image operations, and copies.
#include "call.hpp"

namespace binding {
namespace {

bool is_python_number(Object given) {
  return given && (PyLong_CheckExact(given->ptr()) || PyFloat_CheckExact(given->ptr()));
}

template <auto kFunction, class... Settings>
nb::any combine(Call& call, Object given_a, const char* a_name, Object given_b, const char* b_name,
                Settings... settings) {
  const hl_array* a = call.input(given_a, a_name);
  const hl_array* b = call.input(given_b, b_name);
  return call.run([&](auto... rest) { return kFunction(a, b, settings..., rest...); });
}

template <auto kFunction, class... Settings>
void bind_arithmetic(nb::module_& module, const char* name) {
  module.def(name, [name](Object a, Object b, Settings... settings, Object out, Object device) {
    nb::object typed;  // a Python number takes its dtype from the other operand
    if (is_python_number(a) || is_python_number(b)) {
      typed = call_python(hooks.adapt_numbers, name, a, b);
      a = PyTuple_GET_ITEM(typed.ptr(), 0);
      b = PyTuple_GET_ITEM(typed.ptr(), 1);
    }
    Call call(name, out, device);
    call.keep_order();
    return combine<kFunction>(call, a, "a", b, "b", settings...);
  });
}

template <auto kFunction, class... Settings>
auto image_operation(const char* name, const char* a_name, const char* b_name) {
  return [=](Object a, Object b, Settings... settings, Object out, Object device) {
    Call call(name, out, device);
    return combine<kFunction>(call, a, a_name, b, b_name, settings...);
  };
}

nb::any weighted_sum(Object a, Object b, double of_a, double of_b, double offset, int dtype,
                     Object out) {
  Call call("weighted_sum", out, {}, dtype);
  return combine<hl_weighted_sum>(call, a, "a", b, "b", of_a, of_b, offset);
}

nb::any copy(Object given, int dtype, Object out) {
  Call call("copy", out, {}, dtype);
  const hl_array* x = call.input(given, "x");
  return call.run([&](auto... rest) { return hl_copy(x, rest...); }, false);
}

nb::any copy_where(Object given, Object given_mask, nb::handle out) {
  Call call("copy_where", out, {});
  const hl_array* x = call.input(given, "x");
  const hl_array* mask = call.input(given_mask, "mask");
  return call.run([&](auto... rest) { return hl_copy_where(x, mask, rest...); }, false);
}

}  // namespace

void bind_elementwise(nb::module_& module) {
  bind_arithmetic<hl_add, int>(module, "add");
  bind_arithmetic<hl_subtract, int>(module, "subtract");
  bind_arithmetic<hl_multiply, int>(module, "multiply");
  bind_arithmetic<hl_absdiff, int>(module, "absdiff");
  bind_arithmetic<hl_divide>(module, "divide");
  bind_arithmetic<hl_minimum>(module, "minimum");
  bind_arithmetic<hl_maximum>(module, "maximum");
  module.def("image_add", image_operation<hl_image_add, int>("image.add", "a", "b"));
  module.def("image_blend", image_operation<hl_image_blend, double>("image.blend", "a", "b"));
  module.def("image_composite", image_operation<hl_image_composite, std::int64_t, std::int64_t>(
                                    "image.composite", "top", "bottom"));
  module.def("weighted_sum", weighted_sum);
  module.def("copy", copy);
  module.def("copy_where", copy_where);
}

}  // namespace binding
