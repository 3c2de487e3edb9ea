#include "arguments.hpp"

#include <random>

namespace fuzz {
namespace {

constexpr long double kMostElements = 3000;
constexpr long double kMostBytes = 1 << 17;
// More than any processor can address.
constexpr long double kImpossibleBytes = 0x1p58L;

int width_of(int dtype) {
  constexpr int kWidths[] = {1, 1, 1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
  return dtype >= 0 && dtype <= HL_F64 ? kWidths[dtype] : 1;
}

// The bytes that an array claims, from its first element. These are floats, so as not to overflow.
struct Claim {
  explicit Claim(const hl_array& array) : end(width_of(array.dtype)) {
    const Shape shape = shape_of(&array);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const long double extent = std::max<i64>(shape[axis], 0);
      const long double reach = (extent - 1) * array.strides[axis];
      (reach < 0 ? begin : end) += reach;
      elements *= extent;
      work *= std::max(extent, 1.0L);
    }
    if (elements == 0) begin = end = 0;
  }

  long double begin = 0;
  long double end;
  long double elements = 1;
  long double work = 1;  // the rows of an empty array may still have results
};

}  // namespace

Shape shape_of(const hl_array* array) {
  if (array == nullptr || array->ndim < 0 || array->ndim > HL_MAX_DIMS) return {};
  return {array->shape, array->shape + array->ndim};
}

i64 Arguments::extent() {
  constexpr i64 kExtents[] = {3, 1, 2, 4, 5, 0, 7, 8, 16, 17, 33, 70, 300};
  return choose_.below(16) == 15 ? choose_.wild_integer() : choose_.among(kExtents);
}

Shape Arguments::shape(int ndim) {
  Shape extents(choose_.seldom() ? choose_.below(HL_MAX_DIMS + 1) : ndim);
  for (i64& each : extents) each = extents.size() > 4 ? 1 + choose_.below(2) : extent();
  return extents;
}

hl_device Arguments::device() { return {choose_.usually(0), choose_.usually(0)}; }

const hl_array* Arguments::array(const Shape& shape, int dtype, bool is_read_by_plans) {
  hl_array& array = arrays_.emplace_back();
  array.dtype = dtype;
  array.ndim = std::min(static_cast<int>(shape.size()), HL_MAX_DIMS);
  std::copy_n(shape.begin(), array.ndim, array.shape);
  lay_out(array);
  if (choose_.below(16) == 15) spoil(array);
  give_memory(array, is_read_by_plans);
  return or_null(&array);
}

// Dense as a rule; else in Fortran's order, or with axes that are padded, reversed or repeated.
void Arguments::lay_out(hl_array& array) {
  const bool is_plain = !choose_.sometimes();
  const bool is_fortran = !is_plain && choose_.sometimes();
  std::uint64_t step = width_of(array.dtype);
  for (int index = 0; index < array.ndim; ++index) {
    const int axis = is_fortran ? index : array.ndim - 1 - index;
    constexpr int kFactors[] = {1, -1, 2, 0, -3};
    const int factor = is_plain ? 1 : choose_.among(kFactors);
    array.strides[axis] = static_cast<i64>(step * factor);
    if (factor != 0) step *= static_cast<std::uint64_t>(array.shape[axis]) * std::abs(factor);
  }
}

void Arguments::spoil(hl_array& array) {
  const int axis = choose_.below(std::max(array.ndim, 1));
  const i64 wild = choose_.wild_integer();
  switch (choose_.below(6)) {
    case 0:
      array.strides[axis] = wild;
      break;
    case 1:
      array.shape[axis] = wild;
      break;
    case 2:
      array.offset = wild;
      break;
    case 3:
      array.ndim = static_cast<int>(wild);
      break;
    case 4:
      array.dtype = static_cast<int>(wild);
      break;
    default:
      array.device = {choose_.code(3), static_cast<int>(wild)};
  }
}

void Arguments::give_memory(hl_array& array, bool is_read_by_plans) {
  const Claim claim(array);
  const long double size = claim.end - claim.begin;
  const long double reach = size + std::abs(static_cast<long double>(array.offset));
  if (claim.work > kMostElements) may_run_ = false;
  if (claim.elements == 0 || reach > kImpossibleBytes) {
    array.data = choose_.sometimes() ? nullptr : block(1);
    return;
  }
  if (size > kMostBytes) {
    if (is_read_by_plans) {
      std::ranges::fill(array.strides, 0);
      return give_memory(array, true);
    }
    may_run_ = false;
    array.data = block(1);
    return;
  }
  const auto bytes = static_cast<std::size_t>(size);
  const std::size_t skew = choose_.seldom() ? 1 : 0;
  const bool overlaps = choose_.sometimes() && bytes + skew <= last_memory_.size();
  if (!overlaps) {
    last_memory_ = {block(bytes + skew), bytes + skew};
    fill(last_memory_.subspan(skew), array.dtype);
  }
  array.data = or_null(last_memory_.data());
  array.offset = static_cast<i64>(skew) - static_cast<i64>(claim.begin);
}

// With ones, with small whole numbers, or with any bits.
void Arguments::fill(std::span<std::byte> bytes, int dtype) {
  const int kind = choose_.below(3);
  std::minstd_rand random(choose_.below(256));
  const auto put = [&]<class T>(T) {
    for (std::size_t at = 0; at + sizeof(T) <= bytes.size(); at += sizeof(T)) {
      const auto value = static_cast<T>(kind == 0 ? 1 : random() % 5);
      std::memcpy(&bytes[at], &value, sizeof value);
    }
  };
  if (kind == 2) {
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() >> 8);
  } else if (dtype == HL_F32 || dtype == HL_F64) {
    dtype == HL_F32 ? put(float{}) : put(double{});
  } else {
    dtype == HL_I64 ? put(i64{}) : put(std::uint8_t{});
  }
}

const char* Arguments::keep(const std::string& text) {
  return static_cast<char*>(std::memcpy(block(text.size() + 1), text.c_str(), text.size() + 1));
}

const char* Arguments::device_name() {
  constexpr const char* kNames[] = {"",     "cpu:",   "cpu:0",   "cpu:-1",
                                    "cuda", "opencl", "opencl:", "cpu:99999999999"};
  if (!choose_.seldom()) return choose_.sometimes() ? "cpu" : nullptr;
  const std::string start = choose_.among(kNames);
  return keep(choose_.sometimes() ? start + choose_.text() : start);
}

const hl_metric* Arguments::metric(i64 features) {
  constexpr const char* kNames[] = {"euclidean",
                                    "braycurtis",
                                    "canberra",
                                    "chebyshev",
                                    "cityblock",
                                    "correlation",
                                    "cosine",
                                    "dice",
                                    "hamming",
                                    "jaccard",
                                    "mahalanobis",
                                    "minkowski",
                                    "yule",
                                    "jensenshannon",
                                    "russellrao",
                                    "rogerstanimoto",
                                    "SE",
                                    "sokalsneath",
                                    "sqeuclidean",
                                    "neg_inner_product",
                                    "chisquare",
                                    "hellinger",
                                    "kullback_leibler",
                                    "haversine",
                                    "nan_euclidean",
                                    nullptr};
  hl_metric metric = {};
  if (choose_.below(3) == 2) {
    constexpr const hl_array* kRows[2] = {};
    metric.formula = formula(kRows, {features}, Use::metric);
    if (!choose_.seldom()) return sized(metric);
  }
  metric.name = choose_.seldom() ? keep(choose_.text()) : choose_.among(kNames);
  const std::string name = metric.name != nullptr ? metric.name : "";
  if (name == "minkowski" || choose_.seldom()) metric.p = choose_.real();
  if (name == "hamming" || name == "jaccard" || choose_.seldom()) metric.packed = choose_.code(2);
  if (choose_.sometimes()) {
    const int usual = name == "SE" ? 1 : name == "mahalanobis" ? 2 : 0;
    const int which = choose_.seldom() ? choose_.below(3) : usual;
    const hl_array** fields[] = {&metric.w, &metric.V, &metric.VI};
    *fields[which] = array(Shape(which == 2 ? 2 : 1, features), dtype());
  }
  return or_null(sized(metric));
}

const hl_filter_options* Arguments::filter(int weights_ndim, int image_ndim) {
  hl_filter_options filter = {};
  filter.border = choose_.code(5);
  filter.extent = choose_.code(3);
  filter.method = choose_.code(4);
  filter.cval = choose_.real();
  filter.num_axes = choose_.usually(image_ndim > weights_ndim ? weights_ndim : 0);
  const int first = choose_.below(std::max(image_ndim, 1));
  filter.axes[0] = choose_.usually(first);
  filter.axes[1] = choose_.usually(first - 1 - choose_.below(2));
  for (i64& origin : std::span(filter.origin, 3))
    origin = choose_.usually<i64>(choose_.sometimes() ? choose_.below(5) - 2 : 0);
  filter.nan_policy = choose_.sometimes() ? choose_.code(2) : 0;
  filter.has_nodata = choose_.sometimes() ? 1 : 0;
  filter.nodata = choose_.real();
  if (choose_.sometimes()) {
    filter.offset = choose_.real();
    filter.truncates = choose_.below(2);
    filter.margin = choose_.seldom() ? choose_.real() : 1e-9;
  }
  return or_null(sized(filter));
}

const hl_gaussian_options* Arguments::gaussian(int image_ndim) {
  hl_gaussian_options gaussian = {};
  gaussian.border = choose_.code(5);
  gaussian.cval = choose_.real();
  gaussian.truncate = choose_.real();
  gaussian.num_axes = choose_.code(image_ndim + 1);
  for (int axis = 0; axis < image_ndim; ++axis) {
    gaussian.axes[axis] = choose_.usually(choose_.sometimes() ? axis - image_ndim : axis);
    gaussian.sigma[axis] = choose_.seldom() ? 300 : choose_.real();
    gaussian.order[axis] = choose_.sometimes() ? choose_.code(3) : 0;
  }
  gaussian.method = choose_.sometimes() ? choose_.code(4) : 0;
  gaussian.nan_policy = choose_.sometimes() ? choose_.code(2) : 0;
  gaussian.has_nodata = choose_.sometimes() ? 1 : 0;
  gaussian.nodata = choose_.real();
  return or_null(sized(gaussian));
}

template <class Options>
Options Arguments::box(int image_ndim, int longest) {
  Options box = {};
  box.border = choose_.code(5);
  box.cval = choose_.real();
  box.num_axes = choose_.code(image_ndim + 1);
  for (int axis = 0; axis < image_ndim; ++axis) {
    box.axes[axis] = choose_.usually(axis);
    box.length[axis] = choose_.usually<i64>(1 + choose_.below(longest));
    box.origin[axis] = choose_.usually<i64>(0);
  }
  box.nan_policy = choose_.sometimes() ? choose_.code(2) : 0;
  return box;
}

const hl_uniform_options* Arguments::uniform(int image_ndim) {
  return or_null(sized(box<hl_uniform_options>(image_ndim, 40)));
}

const hl_rank_options* Arguments::rank(int image_ndim) {
  auto rank = box<hl_rank_options>(image_ndim, 9);
  rank.has_nodata = choose_.sometimes() ? 1 : 0;
  rank.nodata = choose_.real();
  return or_null(sized(rank));
}

hl_options Arguments::options() {
  hl_options options = {};
  options.device = device_name();
  options.threads = choose_.usually(1);
  if (choose_.sometimes()) options.memory_limit = choose_.wild_integer();
  if (choose_.sometimes()) options.cancel = [](void* /*context*/) { return 1; };
  return options;
}

}  // namespace fuzz
