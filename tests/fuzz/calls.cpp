// libFuzzer's target: one call of any function in hotloop.h, on the CPU, with arguments that may be
// wrong in any way that the library can see. It must succeed, or fail with a message, and either
// way leave the library usable.
#include "calls.hpp"

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string_view>
#include <utility>

#include "../cpp/allocations.hpp"
#include "arguments.hpp"

namespace fuzz {
namespace {

constexpr std::string_view kOldMessage = "devices: count is NULL";

void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s. The last error is '%s'\n", promise, hl_last_error());
  std::abort();
}

// Makes a call and checks its status. True for a success.
bool succeeds(const std::function<int()>& call) {
  require(hl_device_count(0, nullptr) != HL_OK && hl_last_error() == kOldMessage,
          "each failure has its own message");
  // Weights that repeat one element, or a wide Gaussian, could fill the machine's memory.
  const tests::Scarcity scarcity([](std::size_t bytes, const void*) { return bytes > 1 << 22; });
  const int status = call();
  require(status >= HL_OK && status <= HL_ERROR_UNSUPPORTED && status != HL_ERROR_INTERNAL,
          "a wrong argument is no internal fault");
  const std::string_view message = hl_last_error();
  require((status == HL_OK) == (message == kOldMessage), "failures alone set the message");
  require(message.find(": ") < message.size() - 2, "a message names the operation and the cause");
  return status == HL_OK;
}

void check_usable() {
  const std::int32_t a[] = {1, 20};
  const std::int32_t b[] = {300, 4000};
  std::int32_t sum[2] = {};
  require(hl_add_i32(a, b, sum, 2, "cpu") == HL_OK && sum[0] == 301 && sum[1] == 4020,
          "the library still works");
}

// Arguments are made in statements of their own, since compilers order a call's differently.
class Session {
 public:
  explicit Session(std::span<const std::uint8_t> bytes) : choose_(bytes), make_(choose_) {}

  void call_any() {
    constexpr void (Session::*kFamilies[])() = {
        &Session::arithmetic, &Session::images,       &Session::filters, &Session::gaussian,
        &Session::rank,       &Session::distances,    &Session::knn,     &Session::searches,
        &Session::copy,       &Session::housekeeping, &Session::map,     &Session::stencil};
    (this->*choose_.among(kFamilies))();
  }

 private:
  using Operation = std::function<int(const hl_array* out, const hl_options* options)>;

  const hl_array* input(const Shape& shape) { return make_.array(shape, make_.dtype()); }

  // With some axes of length 1, or without the first.
  Shape broadcasting_to(Shape shape, std::size_t kept) {
    for (std::size_t axis = 0; axis + kept < shape.size(); ++axis) {
      if (choose_.sometimes()) shape[axis] = 1;
    }
    if (shape.size() > kept && choose_.sometimes()) shape.erase(shape.begin());
    return shape;
  }

  // The result that an operation plans, or else any.
  hl_array plan(const Operation& operation) {
    hl_plan plan;
    hl_plan_init(&plan, sizeof plan);
    hl_options options = make_.options();
    options.size = sizeof options;
    options.plan = &plan;
    if (succeeds([&] { return operation(nullptr, &options); })) {
      require(*plan.method != '\0' && *plan.reason != '\0' && *plan.method_reason != '\0',
              "a plan gives its reasons");
    } else {
      plan.result.dtype = make_.dtype();
    }
    return plan.result;
  }

  const hl_array* like(const hl_array& result) {
    return make_.array(shape_of(&result), choose_.sometimes() ? make_.dtype() : result.dtype);
  }

  // Runs into `out`, which make_out may hand over; or plans, if the arrays are too large for that.
  void run_into(const hl_array* out, const Operation& operation) {
    hl_options options = make_.options();
    if (choose_.seldom()) {
      options.make_out_context = const_cast<hl_array*>(std::exchange(out, nullptr));
      options.make_out = [](void* context, hl_array* made) {
        if (context != nullptr) *made = *static_cast<const hl_array*>(context);
        return context != nullptr ? 0 : 1;
      };
    }
    if (!make_.may_run() || choose_.seldom()) options.plan = make_.sized(hl_plan{});
    options.size = sizeof options;
    const hl_options* given = make_.may_run() ? make_.or_null(make_.sized(options)) : &options;
    succeeds([&] { return operation(out, given); });
  }

  void run(const Operation& operation) { run_into(like(plan(operation)), operation); }

  void arithmetic() {
    const Shape shape = make_.shape(choose_.below(4));
    const hl_array* a = input(broadcasting_to(shape, 0));
    const hl_array* b = input(broadcasting_to(shape, 0));
    constexpr decltype(&hl_add) kWrapping[] = {hl_add, hl_subtract, hl_multiply, hl_absdiff};
    constexpr decltype(&hl_divide) kPlain[] = {hl_divide, hl_minimum, hl_maximum};
    const int which = choose_.below(8);
    const int saturate = choose_.code(2);
    const double weights[] = {choose_.real(), choose_.real(), choose_.real()};
    run([&](const hl_array* out, const hl_options* options) {
      if (which < 4) return kWrapping[which](a, b, saturate, out, options);
      if (which < 7) return kPlain[which - 4](a, b, out, options);
      return hl_weighted_sum(a, b, weights[0], weights[1], weights[2], out, options);
    });
  }

  const hl_array* image(Shape shape) {
    constexpr int kDtypes[] = {HL_U8, HL_U16, HL_F32};
    if (!choose_.sometimes()) shape.push_back(choose_.usually(1 + choose_.below(4)));
    return make_.array(shape, choose_.usually(choose_.among(kDtypes)));
  }

  void images() {
    const int which = choose_.below(3);
    const Shape size = make_.shape(2);
    const hl_array* a = image(size);
    const hl_array* b = image(which == 2 ? make_.shape(2) : size);
    const int alpha = choose_.code(3);
    const double t = choose_.real();
    const i64 row = choose_.usually<i64>(choose_.below(9) - 4);
    const i64 column = choose_.usually<i64>(choose_.below(9) - 4);
    run([&](const hl_array* out, const hl_options* options) {
      if (which == 0) return hl_image_add(a, b, alpha, out, options);
      if (which == 1) return hl_image_blend(a, b, t, out, options);
      return hl_image_composite(a, b, row, column, out, options);
    });
  }

  void filters() {
    const Shape taps = make_.shape(1 + choose_.below(choose_.sometimes() ? 4 : 2));
    const int filtered = std::min(static_cast<int>(taps.size()), choose_.sometimes() ? 2 : 4);
    const Shape shape = make_.shape(filtered + choose_.below(3));
    const hl_array* image = input(shape);
    const hl_array* weights = make_.array(taps, make_.dtype(), true);
    const hl_filter_options* filter = make_.filter(filtered, static_cast<int>(shape.size()));
    const bool flips = choose_.sometimes();
    const Operation forward = [&](const hl_array* out, const hl_options* options) {
      return (flips ? hl_convolve : hl_correlate)(image, weights, filter, out, options);
    };
    if (!choose_.sometimes()) return run(forward);
    const hl_array* upstream = like(plan(forward));
    const int of = choose_.code(2);
    run([&](const hl_array* out, const hl_options* options) {
      return (flips ? hl_convolve_gradient : hl_correlate_gradient)(image, weights, filter,
                                                                    upstream, of, out, options);
    });
  }

  void gaussian() {
    const Shape shape = make_.shape(1 + choose_.below(4));
    const hl_array* image = input(shape);
    const hl_gaussian_options* gaussian = make_.gaussian(static_cast<int>(shape.size()));
    const hl_uniform_options* uniform =
        choose_.sometimes() ? make_.uniform(static_cast<int>(shape.size())) : nullptr;
    const bool is_gradient = choose_.sometimes();
    const auto average = is_gradient ? hl_uniform_filter_gradient : hl_uniform_filter;
    const auto blur = is_gradient ? hl_gaussian_filter_gradient : hl_gaussian_filter;
    run([&](const hl_array* out, const hl_options* options) {
      if (uniform != nullptr) return average(image, uniform, out, options);
      return blur(image, gaussian, out, options);
    });
  }

  void rank() {
    const Shape shape = make_.shape(1 + choose_.below(4));
    const hl_array* image = input(shape);
    const hl_rank_options* rank = make_.rank(static_cast<int>(shape.size()));
    const hl_array* footprint =
        choose_.below(3) == 0
            ? make_.array(make_.shape(static_cast<int>(shape.size())), make_.dtype(), true)
            : nullptr;
    const double percentile = choose_.sometimes() ? choose_.real() : 25.0 * choose_.below(5);
    run([&](const hl_array* out, const hl_options* options) {
      if (percentile == 0) return hl_minimum_filter(image, footprint, rank, out, options);
      if (percentile == 50) return hl_median_filter(image, footprint, rank, out, options);
      if (percentile == 100) return hl_maximum_filter(image, footprint, rank, out, options);
      return hl_percentile_filter(image, percentile, footprint, rank, out, options);
    });
  }

  void map() {
    const Shape shape = make_.shape(choose_.below(4));
    const hl_array* given[] = {input(shape), input(broadcasting_to(shape, 0))};
    const hl_formula* formula =
        make_.formula(given, broadcasting_to(shape, 0), Arguments::Use::map);
    const std::vector inputs = {given[0] != nullptr ? *given[0] : hl_array{},
                                given[1] != nullptr ? *given[1] : hl_array{}};
    const int count = choose_.seldom() ? 2 - 65 * choose_.below(3) : 2;
    const Operation forward = [&](const hl_array* out, const hl_options* options) {
      return hl_map(inputs.data(), count, formula, out, options);
    };
    if (!choose_.sometimes()) return run(forward);
    const hl_array* upstream = like(plan(forward));
    const int of = choose_.code(3);
    run([&](const hl_array* out, const hl_options* options) {
      return hl_map_gradient(inputs.data(), count, formula, upstream, of, out, options);
    });
  }

  void stencil() {
    const Shape shape = make_.shape(1 + choose_.below(3));
    const hl_array* image[] = {input(shape)};
    const hl_formula* formula = make_.formula(image, {1}, Arguments::Use::stencil);
    const hl_stencil_options* window = make_.stencil(static_cast<int>(shape.size()));
    const Operation forward = [&](const hl_array* out, const hl_options* options) {
      return hl_stencil(image[0], formula, window, out, options);
    };
    if (!choose_.sometimes()) return run(forward);
    const hl_array* upstream = like(plan(forward));
    const int of = choose_.code(2);
    run([&](const hl_array* out, const hl_options* options) {
      return hl_stencil_gradient(image[0], formula, window, upstream, of, out, options);
    });
  }

  void distances() {
    const int which = choose_.below(3);
    Shape shape = make_.shape(which == 0 ? 1 + choose_.below(4) : 2 + choose_.below(4) / 2);
    const hl_array* x = input(which == 0 ? broadcasting_to(shape, 1) : shape);
    if (which == 1 && shape.size() >= 2) shape[shape.size() - 2] = make_.extent();
    const hl_array* y = input(broadcasting_to(shape, which == 0 ? 1 : 2));
    const hl_metric* metric = make_.metric(shape.empty() ? 1 : shape.back());
    const Operation forward = [&](const hl_array* out, const hl_options* options) {
      if (which == 2) return hl_pdist(x, metric, out, options);
      return (which == 0 ? hl_paired_distances : hl_cdist)(x, y, metric, out, options);
    };
    if (!choose_.sometimes()) return run(forward);
    const hl_array result = plan(forward);
    const hl_array* found = like(result);
    const hl_array* upstream = like(result);
    const int of = choose_.code(3);
    run([&](const hl_array* out, const hl_options* options) {
      if (which == 2) return hl_pdist_gradient(x, metric, found, upstream, out, options);
      return (which == 0 ? hl_paired_distances_gradient : hl_cdist_gradient)(
          x, y, metric, found, upstream, of, out, options);
    });
  }

  void knn() {
    const Shape extents = {make_.extent(), make_.extent(), make_.extent(), make_.extent()};
    const i64 k = choose_.seldom() ? extents[3] : std::min(extents[1], extents[3]);
    const hl_array* queries = input({extents[0], extents[2]});
    const hl_array* data = input({extents[1], extents[2]});
    const hl_metric* metric = make_.metric(extents[2]);
    const hl_array* indices = make_.array({extents[0], k}, HL_I64);
    const auto search = choose_.sometimes() ? hl_knn_exclude_self : hl_knn;
    const Operation forward = [&](const hl_array* out, const hl_options* options) {
      return search(queries, data, k, metric, out, indices, options);
    };
    if (!choose_.sometimes()) return run(forward);
    const hl_array result = plan(forward);
    const hl_array* found = like(result);
    const hl_array* upstream = like(result);
    const int of = choose_.code(3);
    run([&](const hl_array* out, const hl_options* options) {
      return hl_knn_gradient(queries, data, metric, found, indices, upstream, of, out, options);
    });
  }

  // Searches by radius, and with an index.
  void searches() {
    const Shape extents = {make_.extent(), make_.extent(), make_.extent(), make_.extent()};
    const hl_array* queries = input({extents[0], extents[2]});
    const hl_array* data = input({extents[1], extents[2]});
    const hl_metric* metric = make_.metric(extents[2]);
    const int excludes = choose_.code(2);
    hl_index* index = nullptr;
    const bool is_indexed = make_.may_run() && choose_.below(2) == 1;
    if (is_indexed) {
      const hl_options* options = make_.sized(make_.options());
      hl_index** given = make_.or_null(&index);
      succeeds([&] { return hl_index_create(data, metric, given, options); });
      hl_array rows;
      hl_device device;
      succeeds([&] { return hl_index_describe(index, &rows, &device); });
      const i64 k = choose_.seldom() ? extents[3] : std::min(extents[1], extents[3]);
      const hl_array* indices = make_.array({extents[0], k}, HL_I64);
      run([&](const hl_array* out, const hl_options* its_options) {
        return hl_index_knn(index, queries, k, excludes, out, indices, its_options);
      });
    }
    const double radius = choose_.real();
    const bool only_counts = choose_.sometimes();
    const hl_array* distances = only_counts ? nullptr : input({extents[3]});
    const hl_array* indices = only_counts ? nullptr : make_.array({extents[3]}, HL_I64);
    run([&](const hl_array* offsets, const hl_options* options) {
      return is_indexed ? hl_index_radius_neighbors(index, queries, radius, excludes, offsets,
                                                    distances, indices, options)
                        : hl_radius_neighbors(queries, data, radius, metric, excludes, offsets,
                                              distances, indices, options);
    });
    require(hl_index_free(index) == HL_OK, "an index can be freed");
  }

  void copy() {
    const Shape shape = make_.shape(choose_.below(5));
    const hl_array* from = input(shape);
    const Shape pixels(shape.begin(), shape.end() - (shape.empty() ? 0 : choose_.below(2)));
    const hl_array* mask = choose_.sometimes() ? input(pixels) : nullptr;
    run_into(input(shape), [&](const hl_array* to, const hl_options* options) {
      return mask != nullptr ? hl_copy_where(from, mask, to, options) : hl_copy(from, to, options);
    });
  }

  void allocate() {
    const Shape shape = make_.shape(choose_.below(4));
    hl_array array = {};
    const int dtype = make_.dtype();
    const int ndim = choose_.seldom() ? choose_.below(3) * 20 - 20 : static_cast<int>(shape.size());
    const i64* extents = make_.or_null(shape.data());
    hl_array* given = make_.or_null(&array);
    succeeds([&] { return hl_array_init(given, nullptr, dtype, ndim, extents); });
    array.device = make_.device();
    succeeds([&] { return hl_allocate(given, nullptr); });
    succeeds([&] { return hl_free(given, nullptr); });
    require(array.data == nullptr, "what was allocated can be freed");
  }

  void add_integers() {
    const i64 wanted = make_.extent();
    const i64 count = wanted > 300 && wanted < i64{1} << 58 ? 300 : wanted;
    const auto numbers = [&] {
      std::byte* bytes = make_.block(4 * std::clamp<i64>(count, 0, 300));
      return make_.or_null(reinterpret_cast<std::int32_t*>(bytes));
    };
    std::int32_t* arrays[] = {numbers(), numbers(), numbers()};
    const char* name = make_.device_name();
    succeeds([&] { return hl_add_i32(arrays[0], arrays[1], arrays[2], count, name); });
  }

  template <class Sized>
  void initialise(void (*init)(Sized*, std::size_t)) {
    const std::size_t size = choose_.below(256);
    init(make_.or_null(reinterpret_cast<Sized*>(make_.block(size))), size);
  }

  void housekeeping() {
    allocate();
    add_integers();
    initialise(hl_options_init);
    initialise(hl_plan_init);
    initialise(hl_device_info_init);
    initialise(hl_filter_options_init);
    initialise(hl_gaussian_options_init);
    initialise(hl_uniform_options_init);
    initialise(hl_rank_options_init);
    initialise(hl_metric_init);
    initialise(hl_formula_init);
    initialise(hl_stencil_options_init);

    hl_device device = make_.device();
    hl_device_info* info = make_.or_null(make_.sized(hl_device_info{}));
    int count = choose_.usually(0);
    succeeds([&] { return hl_device_describe(device, info); });
    succeeds([&] { return hl_synchronize(device, HL_ALL_STREAMS); });
    succeeds([&] { return hl_stream_wait(device, nullptr, HL_ALL_STREAMS); });
    succeeds([&] { return hl_set_num_threads(count); });
    require(hl_get_num_threads() > 0 && hl_set_num_threads(0) == HL_OK, "there is a thread");
    succeeds([&] { return hl_device_count(device.kind, &count); });
    const char* name = make_.device_name();
    hl_device* found = make_.or_null(&device);
    succeeds([&] { return hl_device_find(name, found); });
    succeeds([&] { return hl_device_of_cuda_pointer(hl_version(), found); });
  }

  Choices choose_;
  Arguments make_;
};

}  // namespace
}  // namespace fuzz

// No library can tell a false handle from a true one, so the GPUs are hidden.
int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  setenv("OCL_ICD_VENDORS", "/dev/null", 1);
  unsetenv("OCL_ICD_FILENAMES");
  unsetenv("HOTLOOP_DEVICE");
  return 0;
}

int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
  fuzz::Session({bytes, size}).call_any();
  fuzz::check_usable();
  return 0;
}
