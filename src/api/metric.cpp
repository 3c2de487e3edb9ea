#include "api/metric.hpp"

#include "api/devices.hpp"
#include "api/statistics.hpp"
#include "api/walks.hpp"
#include "formulas/metric_list.hpp"

namespace hl {

enum class Takes { nothing, weights, variances, matrix };

struct MetricInfo {
  Metric metric;
  std::string_view name;
  std::string_view spaced_names;
  Takes takes;
  int preparation;
  Formula plain;
  Formula weighted;
};

namespace {

#define HL_ROW(name, aliases, takes, preparation, plain, weighted)         \
  {metric_##name, #name,          " " #name " " aliases " ", Takes::takes, \
   preparation,   Formula::plain, Formula::weighted},
constexpr MetricInfo kMetrics[] = {HL_METRICS(HL_ROW)};
#undef HL_ROW

// Counts of packed bits are exact in float32 up to here.
constexpr i64 kMostPackedSingles = i64{1} << 24;

const MetricInfo& find_metric(const char* name) {
  if (name == nullptr) return kMetrics[metric_euclidean];
  std::string word = lower_case(name);
  const bool is_one_word = !word.empty() && word.find(' ') == std::string::npos;
  word = " " + word + " ";
  for (const MetricInfo& row : kMetrics) {
    if (is_one_word && row.spaced_names.find(word) != std::string_view::npos) return row;
  }
  std::string known;
  for (const MetricInfo& row : kMetrics) known.append(known.empty() ? "" : ", ").append(row.name);
  fail(HL_ERROR_VALUE, "unknown metric '", name, "'; the metrics are ", known);
}

bool is_single(hl_dtype dtype) { return is_float(dtype) && fits_float32(dtype); }

void refuse_negatives(const View& values, const char* name) {
  const std::span<const double> all(values.address.as<double>(), values.count());
  const auto found = std::ranges::find_if(all, [](double value) { return value < 0; });
  if (found != all.end()) {
    fail(HL_ERROR_VALUE, name, " must be non-negative, but ", name, "[", found - all.begin(),
         "] is ", *found);
  }
}

}  // namespace

hl_dtype real_of_rows(const View& x, const View& y) {
  return is_single(x.dtype) && is_single(y.dtype) ? HL_F32 : HL_F64;
}

MetricRequest::MetricRequest(const hl_metric* given, const Argument& x, const Argument& y)
    : x_(x), y_(y), real_(real_of_rows(x, y)) {
  const hl_metric metric = read_sized(given, "metric");
  info_ = &find_metric(metric.name);
  if (x.last_extent() != y.last_extent()) {
    fail(HL_ERROR_VALUE, x.name, " of shape ", text_of(x.shape()), " and ", y.name, " of shape ",
         text_of(y.shape()), " differ in the number of features, which is the last axis");
  }
  read_array(metric);
  if (info_->metric == metric_minkowski) {
    const double p = metric.p == 0 ? 2 : metric.p;
    if (!(p > 0)) fail(HL_ERROR_VALUE, "p must be greater than 0, but is ", p);
    // Beyond this no sum of powers differs from its largest one.
    constexpr double kLargestPower = 1e20;
    power_ = p;
    info_ = &kMetrics[p == 1              ? metric_cityblock
                      : p == 2            ? metric_euclidean
                      : p > kLargestPower ? metric_chebyshev
                                          : metric_minkowski];
  } else if (metric.p != 0) {
    fail(HL_ERROR_TYPE, "the metric ", info_->name, " takes no p");
  }
  choose_formula();
}

Metric MetricRequest::metric() const { return info_->metric; }
std::string_view MetricRequest::name() const { return info_->name; }

void MetricRequest::read_array(const hl_metric& given) {
  const std::tuple<Takes, const char*, const hl_array*> arrays[] = {
      {Takes::weights, "w", given.w},
      {Takes::variances, "V", given.V},
      {Takes::matrix, "VI", given.VI}};
  const std::array<i64, 2> square = {x_.last_extent(), x_.last_extent()};
  for (const auto& [role, name, array] : arrays) {
    if (array == nullptr) continue;
    if (role != info_->takes) fail(HL_ERROR_TYPE, "the metric ", info_->name, " takes no ", name);
    const Shape wanted(square.data(), role == Takes::matrix ? 2 : 1);
    if (!std::ranges::equal(array_.emplace(array, name).shape(), wanted)) {
      fail(HL_ERROR_VALUE, name, " has shape ", text_of(array_->shape()), ", but rows of ",
           square[0], " features need shape ", text_of(wanted));
    }
  }
}

void MetricRequest::choose_formula() {
  const bool is_too_long = real_ == HL_F32 && x_.last_extent() > kMostPackedSingles;
  formula_ =
      array_ || (info_->preparation == kPacked && is_too_long) ? info_->weighted : info_->plain;
  if (formula_ == Formula::hamming && !array_ && x_.dtype == HL_BOOL && y_.dtype == HL_BOOL) {
    formula_ = Formula::bits;
  }
  preparation_ = formula_ == Formula::bits       ? kPacked
                 : info_->preparation == kPacked ? kAsGiven
                                                 : info_->preparation;
}

double MetricRequest::operations_for_pair() const {
  const i64 values = prepared_length(preparation_, x_.last_extent(), real_);
  const int precision = real_ == HL_F32 ? 1 : 2;
  return static_cast<double>(values) * info_of(formula_).operations * precision;
}

Address MetricRequest::weights_for(Formula formula, Call& call) const {
  Context& context = call.context();
  const std::array<View, 2> both = {x_, y_};
  const std::span tables(both.data(), &x_ == &y_ ? 1 : 2);
  if (info_->takes == Takes::matrix) {
    const View matrix = array_ ? View(*array_) : inverse_covariance(tables, context);
    return call.dense_input(matrix, real_).address;
  }
  if (!array_ && info_->takes != Takes::variances) return {};
  if (!array_) {
    const View spreads =
        inverse_spreads(tables, real_, call.is_banded() ? kHost : call.device(), context);
    return call.input(spreads, real_, Rows::dense).address;
  }

  // They are recoded where they are: on the host that is in float64, and after a check.
  const hl_dtype dtype = array_->on_host() ? HL_F64 : real_;
  const View weights = copy_of(*array_, dtype, array_->device, context);
  if (weights.on_host()) refuse_negatives(weights, array_->name);
  const int kind = info_->takes == Takes::variances     ? kInverseRoots
                   : info_of(formula).has(kRootWeights) ? kRootsOfWeights
                                                        : kPlainWeights;
  const Runs runs = one_run(weights.count(), dtype);
  backend_of(weights.device)
      .prepare({weights.address, weights.address, runs, kind, dtype, dtype, {}}, context);
  return call.input(weights, real_, Rows::dense).address;
}

Comparer::Comparer(const MetricRequest& request, bool is_tiled, Call& call)
    : request_(request),
      call_(call),
      features_(request.x_.last_extent()),
      formula_(request.formula_),
      kind_(features_ > 0 ? request.preparation_ : kAsGiven) {
  if (!is_tiled && (request.has_one_pass_form() || (formula_ == Formula::dot && features_ == 0))) {
    formula_ = Formula::cosine;
    kind_ = kAsGiven;
  }
  if (features_ > 0) weights_ = request.weights_for(formula_, call);
}

View Comparer::rows(const View& given) const {
  const hl_dtype real = request_.real();
  const bool is_read_as_it_is = real == HL_F32 || kind_ == kPacked || kind_ == kProjected;
  const View rows = call_.input(given, is_read_as_it_is ? given.dtype : real, Rows::last_dense);
  if (kind_ == kAsGiven) return rows;
  View shaped = rows;
  shaped.extents[rows.ndim - 1] = prepared_length(kind_, features_, real);
  const View prepared = temporary(shaped.shape(), real, call_.device(), call_.context());
  View walked = prepared;
  walked.extents = rows.extents;
  for_each_runs(std::array{rows, walked}, [&](const Runs& runs, const auto& part) {
    call_.backend().prepare(
        {part[0].address, part[1].address, runs, kind_, rows.dtype, real, weights_},
        call_.context());
  });
  return prepared;
}

i64 Comparer::row_bytes() const {
  const hl_dtype real = request_.real();
  return (features_ + (kind_ == kAsGiven ? 0 : prepared_length(kind_, features_, real))) *
         size_of(real);
}

Measure Comparer::measure(const View& x_rows, const View& y_rows) const {
  return {request_.metric(),
          formula_,
          formula_ == Formula::minkowski ? request_.power() : static_cast<double>(features_),
          info_of(formula_).has(kWeighted) ? weights_ : Address{},
          x_rows.dtype,
          y_rows.dtype,
          request_.real()};
}

}  // namespace hl
