// hotloop._core: the C interface, on the arrays of any Python library.
#include <nanobind/stl/tuple.h>

#include "call.hpp"

namespace binding {
namespace {

hl_device to_device(Device device) { return {device.first, device.second}; }

void bind_devices(nb::module_& module) {
  module.def("device_count", [](int kind) {
    int count = 0;
    call_without_gil([&] { return hl_device_count(kind, &count); });
    return count;
  });
  module.def("find_device", [](const char* name) {
    hl_device device{};
    call_without_gil([&] { return hl_device_find(name, &device); });
    return Device(device.kind, device.index);
  });
  module.def("describe_device", [](Device device) {
    hl_device_info info;
    hl_device_info_init(&info, sizeof info);
    check(hl_device_describe(to_device(device), &info));
    return std::tuple(info.name, info.model, info.memory, info.is_gpu != 0, info.has_float64 != 0);
  });
  module.def("synchronize", [](Device device, std::uintptr_t stream) {
    call_without_gil([&] { return hl_synchronize(to_device(device), to_pointer(stream)); });
  });
  module.def("stream_wait", [](Device device, std::uintptr_t waiter, std::uintptr_t producer) {
    check(hl_stream_wait(to_device(device), to_pointer(waiter), to_pointer(producer)));
  });
  module.def("set_num_threads", [](int count) { check(hl_set_num_threads(count)); });
  module.def("get_num_threads", [] {
    const int count = hl_get_num_threads();
    check(count > 0 ? HL_OK : HL_ERROR_VALUE);
    return count;
  });
  module.def("available_memory", [] {
    std::int64_t bytes = 0;
    check(hl_available_memory(&bytes));
    return bytes;
  });
}

}  // namespace
}  // namespace binding

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace binding;
  nb::set_leak_warnings(false);  // arrays that are alive at exit are no leak of ours
  module.attr("version") = hl_version();
  bind_interpreter(module);
  Buffer::bind(module);
  Operand::bind(module);
  Call::bind(module);
  bind_devices(module);
  bind_filters(module);
  bind_distances(module);
  bind_elementwise(module);
  bind_formulas(module);
  bind_xla(module);
}
