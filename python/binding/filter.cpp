// The filters, and their gradients.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "formula.hpp"

namespace binding {
namespace {

// The border, cval, method, axes, NaN policy and no-data value, which every filter has.
using Shared = std::tuple<int, double, int, std::vector<int>, int, std::optional<double>>;

// One value for all axes, or one for each.
template <class T>
using ForAxes = std::variant<T, std::vector<T>>;

template <class T>
void copy_values(const std::vector<T>& given, T (&values)[HL_MAX_DIMS]) {
  std::copy_n(given.begin(), std::min(given.size(), std::size(values)), values);
}

template <class Options>
Options options_from(const Shared& shared) {
  const auto& [border, cval, method, axes, nan_policy, nodata] = shared;
  Options options{};
  options.size = sizeof options;
  options.border = border;
  options.cval = cval;
  if constexpr (requires { options.method; }) options.method = method;
  options.num_axes = static_cast<int>(axes.size());
  copy_values(axes, options.axes);
  if constexpr (requires { options.nan_policy; }) {
    options.nan_policy = nan_policy;
    options.has_nodata = nodata ? 1 : 0;
    options.nodata = nodata.value_or(0);
  }
  return options;
}

// A `count` of 0 leaves the error to the core.
template <class T>
void set_for_axes(const ForAxes<T>& given, T (&values)[HL_MAX_DIMS], int count,
                  const char* operation, const char* name) {
  const auto* each = std::get_if<std::vector<T>>(&given);
  if (each == nullptr) return std::fill(values, values + HL_MAX_DIMS, std::get<T>(given));
  if (count > 0 && std::ssize(*each) != count) {
    PyErr_Format(PyExc_ValueError, "%s: %s has %zu values, for %d axes", operation, name,
                 each->size(), count);
    throw nb::python_error();
  }
  copy_values(*each, values);
}

// The shared settings, the extent and the origin.
using Filter = std::tuple<Shared, int, ForAxes<std::int64_t>>;

struct Correlation {
  Correlation(Call& call, const char* operation, Object pixels, Object taps, const Filter& given)
      : image(call.input(pixels, "image")),
        weights(call.input(taps, "weights")),
        filter(options_from<hl_filter_options>(std::get<0>(given))) {
    filter.extent = std::get<1>(given);
    set_for_axes(std::get<2>(given), filter.origin,
                 filter.num_axes > 0 ? filter.num_axes : weights->ndim, operation, "origin");
  }

  const hl_array* image;
  const hl_array* weights;
  hl_filter_options filter;
};

template <auto kForward, auto kGradient>
void bind_correlation(nb::module_& module, const char* name, const char* gradient_name) {
  module.def(name, [name](Object image, Object weights, const Filter& filter, int dtype, Object out,
                          Object device) {
    Call call(name, out, device, dtype);
    const Correlation it(call, name, image, weights, filter);
    return call.run(
        [&](auto... rest) { return kForward(it.image, it.weights, &it.filter, rest...); });
  });
  module.def(gradient_name, [name](Object image, Object weights, const Filter& filter,
                                   Object given_upstream, int of, Object device) {
    Call call(name, {}, device);
    const Correlation it(call, name, image, weights, filter);
    const hl_array* upstream = call.input(given_upstream, "upstream");
    return call.run([&](auto... rest) {
      return kGradient(it.image, it.weights, &it.filter, upstream, of, rest...);
    });
  });
}

// For the drop-ins. A margin asks for C's cast.
nb::any correlate_as_peer(Object image, Object weights, const Filter& filter, bool flips,
                          double offset, std::optional<double> margin, int dtype, Object out) {
  const char* name = flips ? "convolve" : "correlate";
  Call call(name, out, {}, dtype);
  Correlation it(call, name, image, weights, filter);
  it.filter.offset = offset;
  it.filter.truncates = margin ? 1 : 0;
  it.filter.margin = margin.value_or(0);
  return call.run([&](auto... rest) {
    return (flips ? hl_convolve : hl_correlate)(it.image, it.weights, &it.filter, rest...);
  });
}

// 0 if the image has too many axes to filter them all by default.
int count_lines(const hl_array& image, int named) {
  return named > 0 || image.ndim > 2 ? named : image.ndim;
}

template <auto kFunction>
nb::any gaussian_filter(Object given_image, const ForAxes<double>& sigma, const ForAxes<int>& order,
                        double truncate, const Shared& shared, int dtype, Object out,
                        Object device) {
  constexpr const char* kName = "gaussian_filter";
  Call call(kName, out, device, dtype);
  const hl_array* image = call.input(given_image, "image");
  auto gaussian = options_from<hl_gaussian_options>(shared);
  gaussian.truncate = truncate;
  set_for_axes(sigma, gaussian.sigma, count_lines(*image, gaussian.num_axes), kName, "sigma");
  set_for_axes(order, gaussian.order, count_lines(*image, gaussian.num_axes), kName, "order");
  return call.run([&](auto... rest) { return kFunction(image, &gaussian, rest...); });
}

template <auto kFunction>
nb::any uniform_filter(Object given_image, const ForAxes<std::int64_t>& size,
                       const ForAxes<std::int64_t>& origin, const Shared& shared, int dtype,
                       Object out, Object device) {
  constexpr const char* kName = "uniform_filter";
  Call call(kName, out, device, dtype);
  const hl_array* image = call.input(given_image, "image");
  auto uniform = options_from<hl_uniform_options>(shared);
  set_for_axes(size, uniform.length, count_lines(*image, uniform.num_axes), kName, "size");
  set_for_axes(origin, uniform.origin, count_lines(*image, uniform.num_axes), kName, "origin");
  return call.run([&](auto... rest) { return kFunction(image, &uniform, rest...); });
}

struct Stencil {
  static constexpr const char* kName = "stencil";

  Stencil(Call& call, Object pixels, const Traced& traced, const ForAxes<std::int64_t>& size,
          const ForAxes<std::int64_t>& origin, const Shared& shared)
      : image(call.input(pixels, "image")),
        formula(call, traced, 1),
        window(options_from<hl_stencil_options>(shared)) {
    set_for_axes(size, window.length, count_lines(*image, window.num_axes), kName, "size");
    set_for_axes(origin, window.origin, count_lines(*image, window.num_axes), kName, "origin");
  }

  const hl_array* image;
  Formula formula;
  hl_stencil_options window;
};

nb::any stencil(Object image, const Traced& traced, const ForAxes<std::int64_t>& size,
                const ForAxes<std::int64_t>& origin, const Shared& shared, Object out,
                Object device) {
  Call call(Stencil::kName, out, device);
  call.keep_order();
  call.narrow_all_alike();
  const Stencil it(call, image, traced, size, origin, shared);
  return call.run(
      [&](auto... rest) { return hl_stencil(it.image, it.formula.get(), &it.window, rest...); });
}

nb::any stencil_gradient(Object image, const Traced& traced, const ForAxes<std::int64_t>& size,
                         const ForAxes<std::int64_t>& origin, const Shared& shared,
                         const Objects& given_upstreams, int of, Object device) {
  Call call(Stencil::kName, {}, device);
  const Stencil it(call, image, traced, size, origin, shared);
  const std::vector<hl_array> upstreams = it.formula.take_upstreams(call, given_upstreams);
  return call.run([&](auto... rest) {
    return hl_stencil_gradient(it.image, it.formula.get(), &it.window, upstreams.data(), of,
                               rest...);
  });
}

// `operation` is the public function that asks for it.
nb::any rank_filter(Object given_image, const std::string& operation, double percentile,
                    const ForAxes<std::int64_t>& size, Object given_footprint,
                    const ForAxes<std::int64_t>& origin, const Shared& shared, Object device,
                    Object out) {
  const char* name = operation.c_str();
  Call call(name, out, device);
  const hl_array* image = call.input(given_image, "image");
  const hl_array* footprint = call.optional_input(given_footprint, "footprint");
  auto rank = options_from<hl_rank_options>(shared);
  const int count = footprint != nullptr ? footprint->ndim : count_lines(*image, rank.num_axes);
  set_for_axes(size, rank.length, count, name, "size");
  set_for_axes(origin, rank.origin, count, name, "origin");
  call.expect_long_run();
  const auto fixed = percentile == 0    ? hl_minimum_filter
                     : percentile == 50 ? hl_median_filter
                                        : hl_maximum_filter;
  return call.run([&](auto... rest) {
    return operation == "percentile_filter"
               ? hl_percentile_filter(image, percentile, footprint, &rank, rest...)
               : fixed(image, footprint, &rank, rest...);
  });
}

}  // namespace

void bind_filters(nb::module_& module) {
  bind_correlation<hl_correlate, hl_correlate_gradient>(module, "correlate", "correlate_gradient");
  bind_correlation<hl_convolve, hl_convolve_gradient>(module, "convolve", "convolve_gradient");
  module.def("correlate_as_peer", correlate_as_peer);
  module.def("gaussian_filter", gaussian_filter<hl_gaussian_filter>);
  module.def("gaussian_filter_gradient", gaussian_filter<hl_gaussian_filter_gradient>);
  module.def("uniform_filter", uniform_filter<hl_uniform_filter>);
  module.def("uniform_filter_gradient", uniform_filter<hl_uniform_filter_gradient>);
  module.def("stencil", stencil);
  module.def("stencil_gradient", stencil_gradient);
  module.def("rank_filter", rank_filter);
}

}  // namespace binding
