// The handlers that hotloop.jax registers with XLA. An operation's arrays are in the order of its
// class in hotloop/_autodiff/.
#include <algorithm>

#include "call.hpp"
#include "xla_call.hpp"

namespace binding {
namespace {

// One value stands for all axes.
template <class Given, class T>
void set_for_axes(std::span<const Given> given, T (&values)[HL_MAX_DIMS]) {
  for (std::size_t k = 0; k < HL_MAX_DIMS && !given.empty(); ++k)
    values[k] = static_cast<T>(given[std::min(k, given.size() - 1)]);
}

template <class Options>
Options options_of(const XlaCall& call) {
  Options options{};
  options.size = sizeof options;
  options.border = static_cast<int>(call.integer("border"));
  options.cval = call.real("cval");
  options.num_axes = static_cast<int>(call.integers("axes").size());
  set_for_axes(call.integers("axes"), options.axes);
  if constexpr (requires { options.origin; }) set_for_axes(call.integers("origin"), options.origin);
  if constexpr (requires { options.length; }) set_for_axes(call.integers("size"), options.length);
  if constexpr (requires { options.method; })
    options.method = static_cast<int>(call.integer("method"));
  if constexpr (requires { options.nan_policy; }) {
    options.nan_policy = static_cast<int>(call.integer("nan_policy"));
    options.has_nodata = call.reals("nodata").empty() ? 0 : 1;
    options.nodata = call.real("nodata");
  }
  return options;
}

// The number of the array whose gradient is wanted, or -1 for the operation itself.
int wanted_of(const XlaCall& call) {
  return call.integers("of").empty() ? -1 : static_cast<int>(call.integer("of"));
}

template <auto kForward, auto kGradient>
void correlation(XlaCall& call) {
  auto filter = options_of<hl_filter_options>(call);
  filter.extent = static_cast<int>(call.integer("extent"));
  const int of = wanted_of(call);
  call.run_in_any_dtype([&](auto... rest) {
    return of < 0 ? kForward(call.array(0), call.array(1), &filter, rest...)
                  : kGradient(call.array(0), call.array(1), &filter, call.array(2), of, rest...);
  });
}

void gaussian_filter(XlaCall& call) {
  auto gaussian = options_of<hl_gaussian_options>(call);
  gaussian.truncate = call.real("truncate");
  set_for_axes(call.reals("sigma"), gaussian.sigma);
  set_for_axes(call.integers("order"), gaussian.order);
  const auto function = wanted_of(call) < 0 ? hl_gaussian_filter : hl_gaussian_filter_gradient;
  call.run_in_any_dtype([&](auto... rest) { return function(call.array(0), &gaussian, rest...); });
}

void uniform_filter(XlaCall& call) {
  const auto uniform = options_of<hl_uniform_options>(call);
  const auto function = wanted_of(call) < 0 ? hl_uniform_filter : hl_uniform_filter_gradient;
  call.run_in_any_dtype([&](auto... rest) { return function(call.array(0), &uniform, rest...); });
}

void rank_filter(XlaCall& call) {
  const auto rank = options_of<hl_rank_options>(call);
  call.run([&](auto... rest) {
    return hl_percentile_filter(call.array(0), call.real("percentile"), call.array(1), &rank,
                                rest...);
  });
}

struct Formula {
  // Its arrays are the call's from `first` on, but for a gradient's upstreams at their end.
  Formula(const XlaCall& call, std::size_t first, bool has_upstreams)
      : results(call.integers("results").begin(), call.integers("results").end()) {
    const std::span nodes = call.integers("nodes");
    const std::span arrays = call.arrays_from(first);
    const std::size_t count =
        arrays.size() - (has_upstreams ? std::min(results.size(), arrays.size()) : 0);
    formula = {sizeof formula,
               reinterpret_cast<const hl_node*>(nodes.data()),
               results.data(),
               arrays.data(),
               static_cast<int>(nodes.size_bytes() / sizeof(hl_node)),
               static_cast<int>(results.size()),
               static_cast<int>(count)};
    upstreams = arrays.data() + count;
  }

  std::vector<std::int32_t> results;
  hl_formula formula;
  const hl_array* upstreams;
};

void map(XlaCall& call) {
  const int of = wanted_of(call);
  const Formula it(call, 0, of >= 0);
  call.run([&](auto... rest) {
    return of < 0 ? hl_map(nullptr, 0, &it.formula, rest...)
                  : hl_map_gradient(nullptr, 0, &it.formula, it.upstreams, of, rest...);
  });
}

void stencil(XlaCall& call) {
  const int of = wanted_of(call);
  const Formula it(call, 1, of >= 0);
  const auto window = options_of<hl_stencil_options>(call);
  call.run([&](auto... rest) {
    return of < 0 ? hl_stencil(call.array(0), &it.formula, &window, rest...)
                  : hl_stencil_gradient(call.array(0), &it.formula, &window, it.upstreams, of,
                                        rest...);
  });
}

void distances(XlaCall& call) {
  const std::string operation = call.text("operation"), name = call.text("metric");
  const int of = wanted_of(call);
  const std::size_t first = of >= 0 ? 5 : operation == "pdist" ? 1 : 2;  // of the metric's arrays
  const Formula own(call, first, false);
  hl_metric metric = {sizeof metric, nullptr, 0, nullptr, nullptr, nullptr, 0, &own.formula};
  if (own.results.empty()) {
    metric = {sizeof metric,
              name.c_str(),
              call.real("p"),
              call.array(first),
              call.array(first + 1),
              call.array(first + 2),
              static_cast<int>(call.integer("packed")),
              nullptr};
  }
  const hl_array *x = call.array(0), *y = call.array(1);
  const auto forward = [&](const hl_array* out, const hl_options* options) {
    if (operation == "pdist") return hl_pdist(x, &metric, out, options);
    if (operation != "knn")
      return (operation == "cdist" ? hl_cdist : hl_paired_distances)(x, y, &metric, out, options);
    const auto search = call.integer("exclude_self") != 0 ? hl_knn_exclude_self : hl_knn;
    return search(x, y, call.integer("k"), &metric, out, nullptr, options);
  };
  const auto backward = [&](auto... rest) {
    const hl_array *found = call.array(2), *upstream = call.array(3);
    if (operation == "pdist") return hl_pdist_gradient(x, &metric, found, upstream, rest...);
    if (operation == "knn")
      return hl_knn_gradient(x, y, &metric, found, call.array(4), upstream, of, rest...);
    const auto gradient = operation == "cdist" ? hl_cdist_gradient : hl_paired_distances_gradient;
    return gradient(x, y, &metric, found, upstream, of, rest...);
  };
  of < 0 ? call.run(forward) : call.run(backward);
}

template <void (*kBody)(XlaCall&), hl_device_kind kKind>
XLA_FFI_Error* handle(XLA_FFI_CallFrame* frame) {
  return XlaCall::serve(*frame, kKind, kBody);
}

template <void (*kBody)(XlaCall&)>
void add_handlers(const nb::dict& handlers, const char* name) {
  void* on_cpu = reinterpret_cast<void*>(handle<kBody, HL_DEVICE_CPU>);
  void* on_cuda = reinterpret_cast<void*>(handle<kBody, HL_DEVICE_CUDA>);
  handlers[name] = nb::make_tuple(nb::capsule(on_cpu), nb::capsule(on_cuda));
}

}  // namespace

void bind_xla(nb::module_& module) {
  // Each name's handler for the CPU, and for CUDA.
  module.def("xla_handlers", [] {
    const nb::dict handlers;
    add_handlers<correlation<hl_correlate, hl_correlate_gradient>>(handlers, "correlate");
    add_handlers<correlation<hl_convolve, hl_convolve_gradient>>(handlers, "convolve");
    add_handlers<gaussian_filter>(handlers, "gaussian_filter");
    add_handlers<uniform_filter>(handlers, "uniform_filter");
    add_handlers<rank_filter>(handlers, "rank_filter");
    add_handlers<map>(handlers, "map");
    add_handlers<stencil>(handlers, "stencil");
    add_handlers<distances>(handlers, "distances");
    return nb::steal<nb::any>(nb::object(handlers).release());
  });
}

}  // namespace binding
