// The distances, and their gradients.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include "call.hpp"

namespace binding {
namespace {

// The name, p, w, V and VI.
using Metric = std::tuple<std::string, double, Object, Object, Object>;

hl_metric take_metric(Call& call, const Metric& given) {
  const auto& [name, p, w, variances, inverse] = given;
  return {sizeof(hl_metric),
          name.c_str(),
          p,
          call.optional_input(w, "w"),
          call.optional_input(variances, "V"),
          call.optional_input(inverse, "VI")};
}

template <auto kFunction>
void bind_pairwise(nb::module_& module, const char* name) {
  module.def(
      name, [name](Object given_x, Object given_y, const Metric& given, Object out, Object device) {
        Call call(name, out, device);
        const hl_array* x = call.input(given_x, "x");
        const hl_array* y = call.input(given_y, "y");
        const hl_metric metric = take_metric(call, given);
        return call.run([&](auto... rest) { return kFunction(x, y, &metric, rest...); });
      });
}

nb::any pdist(Object given_x, const Metric& given, Object out, Object device) {
  Call call("pdist", out, device);
  const hl_array* x = call.input(given_x, "x");
  const hl_metric metric = take_metric(call, given);
  return call.run([&](auto... rest) { return hl_pdist(x, &metric, rest...); });
}

nb::any knn(Object given_queries, Object given_data, std::int64_t k, const Metric& given,
            Object device) {
  Call call("knn", {}, device);
  const hl_array* queries = call.input(given_queries, "queries");
  const hl_array* data = call.input(given_data, "data");
  const hl_metric metric = take_metric(call, given);
  if (call.gives_32_bits() && data->ndim == 2 && data->shape[0] > std::int64_t{1} << 31) {
    throw nb::value_error(
        "knn: data has more rows than JAX's 32-bit indices can count; turn on jax_enable_x64");
  }
  return call.run([&](const hl_array* distances, const hl_options* options) {
    return hl_knn(queries, data, k, &metric, distances, nullptr, options);
  });
}

// pdist has no y, and only knn has indices.
nb::any distance_gradient(const std::string& operation, int of, Object given_x, Object given_y,
                          const Metric& given, Object given_distances, Object given_upstream,
                          Object given_indices, Object device) {
  Call call(operation.c_str(), {}, device);
  const hl_array* x = call.input(given_x, "x");
  const hl_array* y = call.optional_input(given_y, "y");
  const hl_metric metric = take_metric(call, given);
  const hl_array* distances = call.input(given_distances, "distances");
  const hl_array* upstream = call.input(given_upstream, "upstream");
  const hl_array* indices = call.optional_input(given_indices, "indices");
  return call.run([&](auto... rest) {
    if (operation == "pdist") return hl_pdist_gradient(x, &metric, distances, upstream, rest...);
    if (operation == "knn")
      return hl_knn_gradient(x, y, &metric, distances, indices, upstream, of, rest...);
    const auto gradient = operation == "cdist" ? hl_cdist_gradient : hl_paired_distances_gradient;
    return gradient(x, y, &metric, distances, upstream, of, rest...);
  });
}

}  // namespace

void bind_distances(nb::module_& module) {
  bind_pairwise<hl_paired_distances>(module, "paired_distances");
  bind_pairwise<hl_cdist>(module, "cdist");
  module.def("pdist", pdist);
  module.def("knn", knn);
  module.def("distance_gradient", distance_gradient);
  module.def("metric_parameters", [](const char* name) {
    const char* parameters = nullptr;
    check(hl_metric_parameters(name, &parameters));
    return parameters;
  });
}

}  // namespace binding
