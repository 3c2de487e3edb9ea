// hotloop._core: the C interface, on Views. python/hotloop/_core.pyi describes it.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "direct.hpp"
#include "gil.hpp"
#include "view.hpp"

namespace binding {
namespace {

using Device = std::pair<int, int>;

PyObject* device_error = nullptr;  // the module holds the reference

hl_device to_device(Device device) { return {device.first, device.second}; }

template <class Function>
void call_without_gil(const Function& function) {
  PyThreadState* thread = PyEval_SaveThread();
  const int status = function();  // the C interface throws nothing
  restore_gil(thread);
  check(status);
}

// Where and whether an operation runs.
struct Call {
  Call(std::optional<nb::str> device_name, std::uintptr_t stream) : device(std::move(device_name)) {
    options.device = device ? device->c_str() : nullptr;
    options.stream = to_pointer(stream);
  }

  std::optional<nb::str> device;
  hl_options options = interruptible_options();
};

// Runs function(out, options), or plans it and gives (shape, dtype, device, method and two
// reasons).
template <class Function>
nb::object run(const Call& call, const View* out, bool plans, const Function& function) {
  const hl_array* array = out != nullptr ? &out->array() : nullptr;
  hl_options options = call.options;
  hl_plan plan;
  hl_plan_init(&plan, sizeof plan);
  options.plan = plans ? &plan : nullptr;
  call_without_gil([&] { return function(array, &options); });
  if (!plans) return nb::none();
  return nb::make_tuple(shape_of(plan.result), plan.result.dtype,
                        Device(plan.device.kind, plan.device.index), plan.method, plan.reason,
                        plan.method_reason);
}

// Takes a, b, out, options and its own settings.
template <class... Settings>
using Operation = int (*)(const hl_array*, const hl_array*, const hl_array*, const hl_options*,
                          Settings...);

// As name(call, a, b, out, plans, *settings), on Views.
template <class... Settings>
void bind_operation(nb::module_& module, const char* name, Operation<Settings...> function) {
  module.def(name, [function](const Call& call, const View& a, const View& b,
                              std::optional<const View*> out, bool plans, Settings... settings) {
    return run(call, out.value_or(nullptr), plans,
               [&](const hl_array* array, const hl_options* options) {
                 return function(&a.array(), &b.array(), array, options, settings...);
               });
  });
}

// Also as name_directly(a, b, out, device, *settings), on the caller's own objects.
template <class... Settings>
void bind_both_ways(nb::module_& module, const char* name, Operation<Settings...> function) {
  bind_operation(module, name, function);
  using Object = std::optional<nb::handle>;
  module.def(
      (name + std::string("_directly")).c_str(),
      [function](Object a, Object b, Object out, Object device,
                 Settings... settings) -> nb::object {
        DirectCall call;
        if (!a || !b || out || !call.take(*a, *b, device.value_or(nb::none()))) return nb::none();
        return call.run([&](auto... arguments) { return function(arguments..., settings...); });
      });
}

// The NaN policy and the no-data value.
using Missing = std::pair<int, std::optional<double>>;

template <class Options>
void set_missing(Options& options, const Missing& missing) {
  options.nan_policy = missing.first;
  options.has_nodata = missing.second.has_value() ? 1 : 0;
  options.nodata = missing.second.value_or(0);
}

// The border, cval, extent, method, origins, axes and missing values.
using Filter =
    std::tuple<int, double, int, int, std::vector<std::int64_t>, std::vector<int>, Missing>;

hl_filter_options to_filter(const Filter& given) {
  const auto& [border, cval, extent, method, origin, axes, missing] = given;
  hl_filter_options filter = {
      sizeof filter, border, extent, cval, {}, method, static_cast<int>(axes.size()), {}, 0, 0, 0};
  set_missing(filter, missing);
  std::copy_n(origin.begin(), std::min(origin.size(), std::size(filter.origin)), filter.origin);
  std::copy_n(axes.begin(), std::min(axes.size(), std::size(filter.axes)), filter.axes);
  return filter;
}

template <auto kFunction>
int filter(const hl_array* image, const hl_array* weights, const hl_array* out,
           const hl_options* options, const Filter& given) {
  const hl_filter_options settings = to_filter(given);
  return kFunction(image, weights, &settings, out, options);
}

template <auto kFunction>
int filter_gradient(const hl_array* image, const hl_array* weights, const hl_array* out,
                    const hl_options* options, const Filter& given, const View& upstream, int of) {
  const hl_filter_options settings = to_filter(given);
  return kFunction(image, weights, &settings, &upstream.array(), of, out, options);
}

// It has one array, which is passed twice.
int gaussian(const hl_array* image, const hl_array* /*again*/, const hl_array* out,
             const hl_options* options, int border, double cval, double truncate,
             const std::vector<double>& sigma, const std::vector<int>& axes, int method,
             const Missing& missing) {
  hl_gaussian_options settings;
  hl_gaussian_options_init(&settings, sizeof settings);
  settings.border = border;
  settings.cval = cval;
  settings.truncate = truncate;
  settings.method = method;
  set_missing(settings, missing);
  settings.num_axes = static_cast<int>(axes.size());
  std::copy_n(sigma.begin(), std::min(sigma.size(), std::size(settings.sigma)), settings.sigma);
  std::copy_n(axes.begin(), std::min(axes.size(), std::size(settings.axes)), settings.axes);
  return hl_gaussian_filter(image, &settings, out, options);
}

using OptionalView = std::optional<const View*>;

const hl_array* array_of(OptionalView view) { return view ? &(*view)->array() : nullptr; }

// The name, p, w, V and VI.
using Metric = std::tuple<std::string, double, OptionalView, OptionalView, OptionalView>;

hl_metric to_metric(const Metric& given) {
  const auto& [name, p, w, variances, inverse] = given;
  return {sizeof(hl_metric), name.c_str(), p, array_of(w), array_of(variances), array_of(inverse)};
}

template <auto kFunction>
int distance(const hl_array* x, const hl_array* y, const hl_array* out, const hl_options* options,
             const Metric& given) {
  const hl_metric metric = to_metric(given);
  return kFunction(x, y, &metric, out, options);
}

int pdist(const hl_array* x, const hl_array* /*again*/, const hl_metric* metric,
          const hl_array* out, const hl_options* options) {
  return hl_pdist(x, metric, out, options);
}

int knn(const hl_array* queries, const hl_array* data, const hl_array* distances,
        const hl_options* options, const Metric& given, std::int64_t k, OptionalView indices) {
  const hl_metric metric = to_metric(given);
  return hl_knn(queries, data, k, &metric, distances, array_of(indices), options);
}

template <auto kFunction>
int distance_gradient(const hl_array* x, const hl_array* y, const hl_array* out,
                      const hl_options* options, const Metric& given, const View& distances,
                      const View& upstream, OptionalView /*indices*/, int of) {
  const hl_metric metric = to_metric(given);
  return kFunction(x, y, &metric, &distances.array(), &upstream.array(), of, out, options);
}

int pdist_gradient(const hl_array* x, const hl_array* /*again*/, const hl_metric* metric,
                   const hl_array* distances, const hl_array* upstream, int /*of*/,
                   const hl_array* out, const hl_options* options) {
  return hl_pdist_gradient(x, metric, distances, upstream, out, options);
}

int knn_gradient(const hl_array* queries, const hl_array* data, const hl_array* out,
                 const hl_options* options, const Metric& given, const View& distances,
                 const View& upstream, OptionalView indices, int of) {
  const hl_metric metric = to_metric(given);
  return hl_knn_gradient(queries, data, &metric, &distances.array(), array_of(indices),
                         &upstream.array(), of, out, options);
}

// For C functions whose settings stand between the inputs and the output.
template <auto kFunction, class... Settings>
int arithmetic(const hl_array* a, const hl_array* b, const hl_array* out, const hl_options* options,
               Settings... settings) {
  return kFunction(a, b, settings..., out, options);
}

template <auto kFunction, class... Settings>
void bind_arithmetic(nb::module_& module, const char* name) {
  const Operation<Settings...> function = arithmetic<kFunction, Settings...>;
  bind_both_ways(module, name, function);
}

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
    return nb::make_tuple(info.name, info.model, info.memory, info.is_gpu != 0,
                          info.has_float64 != 0);
  });
  module.def("synchronize", [](Device device, std::uintptr_t stream) {
    call_without_gil([&] { return hl_synchronize(to_device(device), to_pointer(stream)); });
  });
  module.def("stream_wait", [](Device device, std::uintptr_t waiter, std::uintptr_t producer) {
    check(hl_stream_wait(to_device(device), to_pointer(waiter), to_pointer(producer)));
  });
  module.def("set_num_threads", [](int count) { check(hl_set_num_threads(count)); });
  module.def("get_num_threads", hl_get_num_threads);
}

void bind_exit(nb::module_& module) {
  module.def("hold_other_threads", hold_other_threads);
  // The library hears of an exit soonest from a main thread that has loaded or called it. Another
  // thread may have done both, so the main one makes a call as the interpreter ends.
  Py_AtExit([] {
    int count = 0;
    hl_device_count(HL_DEVICE_CPU, &count);
  });
}

}  // namespace

void check(int status) {
  if (status == HL_OK) return;
  // On cancellation, a signal handler has already raised.
  if (status != HL_ERROR_CANCELLED) {
    PyErr_SetString(status == HL_ERROR_VALUE         ? PyExc_ValueError
                    : status == HL_ERROR_TYPE        ? PyExc_TypeError
                    : status == HL_ERROR_MEMORY      ? PyExc_MemoryError
                    : status == HL_ERROR_UNSUPPORTED ? PyExc_NotImplementedError
                    : status == HL_ERROR_DEVICE      ? device_error
                                                     : PyExc_RuntimeError,
                    hl_last_error());
  }
  throw nb::python_error();
}

}  // namespace binding

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace binding;
  nb::set_leak_warnings(false);  // arrays that are alive at exit are no leak of ours
  device_error =
      PyErr_NewExceptionWithDoc("hotloop.DeviceError", "A device is missing, or its driver failed.",
                                PyExc_RuntimeError, nullptr);
  module.attr("DeviceError") = nb::handle(device_error);
  module.attr("version") = hl_version();

  View::bind(module);
  DirectCall::bind(module);
  bind_devices(module);
  bind_exit(module);
  nb::class_<Call>(module, "Call").def(nb::init<std::optional<nb::str>, std::uintptr_t>());
  bind_both_ways(module, "correlate", filter<hl_correlate>);
  bind_both_ways(module, "convolve", filter<hl_convolve>);
  bind_both_ways(module, "gaussian_filter", gaussian);
  bind_both_ways(module, "paired_distances", distance<hl_paired_distances>);
  bind_both_ways(module, "cdist", distance<hl_cdist>);
  bind_both_ways(module, "pdist", distance<pdist>);
  bind_operation(module, "knn", knn);
  bind_arithmetic<hl_add, int>(module, "add");
  bind_arithmetic<hl_subtract, int>(module, "subtract");
  bind_arithmetic<hl_multiply, int>(module, "multiply");
  bind_arithmetic<hl_absdiff, int>(module, "absdiff");
  bind_arithmetic<hl_divide>(module, "divide");
  bind_arithmetic<hl_minimum>(module, "minimum");
  bind_arithmetic<hl_maximum>(module, "maximum");
  bind_arithmetic<hl_weighted_sum, double, double, double>(module, "weighted_sum");
  bind_arithmetic<hl_image_add, int>(module, "image_add");
  bind_arithmetic<hl_image_blend, double>(module, "image_blend");
  bind_arithmetic<hl_image_composite, std::int64_t, std::int64_t>(module, "image_composite");
  bind_operation(module, "correlate_gradient", filter_gradient<hl_correlate_gradient>);
  bind_operation(module, "convolve_gradient", filter_gradient<hl_convolve_gradient>);
  bind_operation(module, "paired_distances_gradient",
                 distance_gradient<hl_paired_distances_gradient>);
  bind_operation(module, "cdist_gradient", distance_gradient<hl_cdist_gradient>);
  bind_operation(module, "pdist_gradient", distance_gradient<pdist_gradient>);
  bind_operation(module, "knn_gradient", knn_gradient);
  module.def("copy", [](const Call& call, const View& from, const View& to) {
    call_without_gil([&] { return hl_copy(&from.array(), &to.array(), &call.options); });
  });
}
