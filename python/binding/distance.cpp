// The distances, and their gradients.
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>

#include <memory>

#include "captures.hpp"
#include "formula.hpp"

namespace binding {
namespace {

// The name or the formula, p, w, V, VI and packed.
using Metric = std::tuple<std::variant<std::string, Traced>, double, Object, Object, Object, bool>;

class TakenMetric : public hl_metric {
 public:
  TakenMetric(Call& call, const Metric& given) : hl_metric{} {
    const auto& [chosen, power, weights, variances, inverse, is_packed] = given;
    size = sizeof(hl_metric);
    if (const auto* traced = std::get_if<Traced>(&chosen)) {
      formula = formula_.emplace(call, *traced, 2).get();
    } else {
      name = std::get<std::string>(chosen).c_str();
    }
    p = power;
    w = call.optional_input(weights, "w");
    V = call.optional_input(variances, "V");
    VI = call.optional_input(inverse, "VI");
    packed = is_packed ? 1 : 0;
  }

 private:
  std::optional<Formula> formula_;
};

template <auto kFunction>
void bind_pairwise(nb::module_& module, const char* name) {
  module.def(
      name, [name](Object given_x, Object given_y, const Metric& given, Object out, Object device) {
        Call call(name, out, device);
        const hl_array* x = call.input(given_x, "x");
        const hl_array* y = call.input(given_y, "y");
        const TakenMetric metric(call, given);
        return call.run([&](auto... rest) { return kFunction(x, y, &metric, rest...); });
      });
}

nb::any pdist(Object given_x, const Metric& given, Object out, Object device) {
  Call call("pdist", out, device);
  const hl_array* x = call.input(given_x, "x");
  const TakenMetric metric(call, given);
  return call.run([&](auto... rest) { return hl_pdist(x, &metric, rest...); });
}

void check_index_range(const Call& call, const hl_array& data) {
  if (call.gives_32_bits() && data.ndim >= 2 && data.shape[data.ndim - 2] > std::int64_t{1} << 31) {
    throw nb::value_error(
        "data has more rows than JAX's 32-bit indices can count; turn on jax_enable_x64");
  }
}

nb::any knn(Object given_queries, Object given_data, std::int64_t k, const Metric& given,
            bool excludes_self, Object device) {
  Call call("knn", {}, device);
  const hl_array* queries = call.input(given_queries, "queries");
  const hl_array* data = call.input(given_data, "data");
  const TakenMetric metric(call, given);
  check_index_range(call, *data);
  return call.run([&](const hl_array* distances, const hl_options* options) {
    return (excludes_self ? hl_knn_exclude_self : hl_knn)(queries, data, k, &metric, distances,
                                                          nullptr, options);
  });
}

// The offsets come first.
nb::any radius_neighbors(Object given_queries, Object given_data, double radius,
                         const Metric& given, bool excludes_self, Object device) {
  Call call("radius_neighbors", {}, device);
  const hl_array* queries = call.input(given_queries, "queries");
  const hl_array* data = call.input(given_data, "data");
  const TakenMetric metric(call, given);
  check_index_range(call, *data);
  return call.run([&](const hl_array* offsets, const hl_options* options) {
    return hl_radius_neighbors(queries, data, radius, &metric, excludes_self ? 1 : 0, offsets,
                               nullptr, nullptr, options);
  });
}

// hotloop.Index holds one of these.
class Index {
 public:
  Index(Object given_data, const Metric& given, Object device) {
    Call call("Index", {}, device);
    const hl_array* data = call.input(given_data, "data");
    const TakenMetric metric(call, given);
    hl_index* made = nullptr;
    call.run_for_effect([&](const hl_array* /*out*/, const hl_options* options) {
      const int status = hl_index_create(data, &metric, &made, options);
      index_.reset(made);
      return status;
    });
    check(hl_index_describe(made, &rows_, &device_));
  }

  [[nodiscard]] Device device() const { return {device_.kind, device_.index}; }

  // A copy on the host.
  [[nodiscard]] nb::any rows() const {
    hl_array layout = rows_;
    layout.device = {HL_DEVICE_CPU, 0};
    nb::object copy = new_array(layout);
    call_without_gil([&] { return hl_copy(&rows_, &layout, nullptr); });
    return nb::steal<nb::any>(copy.release());
  }

  [[nodiscard]] nb::any knn(Object given, std::int64_t k, bool excludes_self) const {
    return search("knn", given, [&](const hl_array* queries, const hl_options* options) {
      return hl_index_knn(index_.get(), queries, k, excludes_self ? 1 : 0, nullptr, nullptr,
                          options);
    });
  }

  [[nodiscard]] nb::any radius_neighbors(Object given, double radius, bool excludes_self) const {
    return search(
        "radius_neighbors", given, [&](const hl_array* queries, const hl_options* options) {
          return hl_index_radius_neighbors(index_.get(), queries, radius, excludes_self ? 1 : 0,
                                           nullptr, nullptr, nullptr, options);
        });
  }

 private:
  template <class Search>
  nb::any search(const char* operation, Object given, const Search& search) const {
    Call call(operation, {}, {});
    call.expect_long_run();
    const hl_array* queries = call.input(given, "queries");
    check_index_range(call, rows_);
    return call.run([&](const hl_array* /*out*/, const hl_options* options) {
      return search(queries, options);
    });
  }

  static void free(hl_index* index) {
    free_outside_capture([index] { hl_index_free(index); });
  }

  std::unique_ptr<hl_index, void (*)(hl_index*)> index_{nullptr, free};
  hl_array rows_{};
  hl_device device_{};
};

// pdist has no y, and only knn has indices.
nb::any distance_gradient(const std::string& operation, int of, Object given_x, Object given_y,
                          const Metric& given, Object given_distances, Object given_upstream,
                          Object given_indices, Object device) {
  Call call(operation.c_str(), {}, device);
  const hl_array* x = call.input(given_x, "x");
  const hl_array* y = call.optional_input(given_y, "y");
  const TakenMetric metric(call, given);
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
  module.def("radius_neighbors", radius_neighbors);
  nb::class_<Index>(module, "Index")
      .def(nb::init<Object, const Metric&, Object>())
      .def("device", &Index::device)
      .def("rows", &Index::rows)
      .def("knn", &Index::knn)
      .def("radius_neighbors", &Index::radius_neighbors);
  module.def("distance_gradient", distance_gradient);
  module.def("metric_parameters", [](const char* name) {
    const char* parameters = nullptr;
    check(hl_metric_parameters(name, &parameters));
    return parameters;
  });
}

}  // namespace binding
