#include "ops/distance/metric.hpp"

#include "ops/distance/formula_metric.hpp"
#include "ops/distance/metric_info.hpp"
#include "ops/distance/wide_integers.hpp"

namespace hl {
namespace {

#define HL_ROW(name, aliases, takes, preparation, plain, weighted, gradient)                 \
  {#name,          " " #name " " aliases " ", metric_##name,      Takes::takes, preparation, \
   Formula::plain, Formula::weighted,         gradient_##gradient},
constexpr MetricInfo kMetrics[] = {HL_METRICS(HL_ROW)};
#undef HL_ROW
constexpr MetricInfo kOwnFormula = {"formula",          "",           metric_formula,
                                    Takes::nothing,     kAsGiven,     Formula::user_rows,
                                    Formula::user_rows, gradient_none};

// Counts of packed bits are exact in float32 up to here.
constexpr i64 kMostPackedSingles = i64{1} << 24;

std::string list_metrics() {
  std::string names;
  for (const MetricInfo& row : kMetrics) names.append(names.empty() ? "" : ", ").append(row.name);
  return names;
}

const MetricInfo& find_metric(const char* name) {
  if (name == nullptr) return kMetrics[metric_euclidean];
  std::string word = lower_case(name);
  const bool is_one_word = !word.empty() && word.find(' ') == std::string::npos;
  word = " " + word + " ";
  for (const MetricInfo& row : kMetrics) {
    if (is_one_word && row.spaced_names.find(word) != std::string_view::npos) return row;
  }
  fail(HL_ERROR_VALUE, "unknown metric '", name, "'; the metrics are ", list_metrics());
}

bool is_single(hl_dtype dtype) { return is_float(dtype) && fits_float32(dtype); }

}  // namespace

hl_dtype real_of_rows(const View& x, const View& y) {
  return is_single(x.dtype) && is_single(y.dtype) ? HL_F32 : HL_F64;
}

MetricRequest::MetricRequest(const hl_metric* given, const Argument& x, const Argument& y,
                             Sample sample)
    : x_(x), y_(y), sample_(sample), real_(real_of_rows(x, y)) {
  const hl_metric metric = read_sized(given, "metric");
  if (metric.formula != nullptr && metric.name != nullptr)
    fail(HL_ERROR_VALUE, "the metric has both a name and a formula");
  info_ = metric.formula != nullptr ? &kOwnFormula : &find_metric(metric.name);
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
  is_packed_ = metric.packed != 0;
  if (is_packed_) check_packed();
  choose_formula();
  if (formula_ != Formula::user_rows) return;
  graph_ = std::make_shared<FormulaMetric>(metric.formula, info_->metric, x, y, real_);
  if (const std::optional<expr::TiledMetric>& tiled = graph_->forms().tiled) {
    formula_ = tiled->formula;
    preparation_ = prepared_length(*tiled, x.last_extent()) > 0 ? kByFormula : kAsGiven;
  }
}

std::vector<const Argument*> MetricRequest::arrays() const {
  std::vector<const Argument*> all = {&x_};
  if (&x_ != &y_) all.push_back(&y_);
  if (array_) all.push_back(&*array_);
  for (const Argument& array : graph_ ? graph_->arrays() : std::span<const Argument>())
    all.push_back(&array);
  return all;
}

i64 MetricRequest::prepared_values() const {
  if (preparation_ == kByFormula) return prepared_length(*graph_->forms().tiled, x_.last_extent());
  return preparation_ == kAsGiven ? 0 : prepared_length(preparation_, x_.last_extent(), HL_F64);
}

void MetricRequest::note_kernels(Cost& cost) const {
  cost.add_to_kernels(formula_, real_);
  if (!graph_) return;
  cost.is_formula = true;
  for (const expr::Stage& stage : graph_->forms().together)
    cost.add_to_kernels(std::hash<std::string>()(stage.program.key));
}

int MetricRequest::operations() const {
  return graph_ ? graph_->forms().operations : info_of(formula_).operations;
}

Metric MetricRequest::metric() const { return info_->metric; }
std::string_view MetricRequest::name() const { return info_->name; }

Gradient MetricRequest::gradient() const { return info_->gradient; }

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

void MetricRequest::check_packed() const {
  if (!takes_bits(*info_))
    fail(HL_ERROR_TYPE, "the metric ", name(),
         " takes no packed bits; hamming and the boolean metrics do");
  if (array_) fail(HL_ERROR_TYPE, "packed bits take no w; unpack them to use weights");
  for (const Argument* rows : {&x_, &y_}) {
    if (rows->dtype != HL_U8)
      fail(HL_ERROR_TYPE, rows->name, " has dtype ", name_of(rows->dtype),
           ", but packed bits must be uint8");
  }
}

bool MetricRequest::suits(int trait) const {
  if (formula_ == Formula::minkowski_fast && power_ < kSmallPower) return false;
  return info_of(can_whiten() && real_ == HL_F32 ? Formula::whitened : formula_).has(trait);
}

bool MetricRequest::can_whiten() const {
  return preparation_ == kProjected && (!array_ || array_->on_host());
}

bool MetricRequest::needs_statistics() const {
  return !array_ && (info_->takes == Takes::variances || info_->takes == Takes::matrix);
}

void MetricRequest::choose_formula() {
  const bool is_too_long = real_ == HL_F32 && x_.last_extent() > kMostPackedSingles;
  formula_ =
      array_ || (info_->preparation == kPacked && is_too_long) ? info_->weighted : info_->plain;
  if (formula_ == Formula::hamming && !array_ &&
      (is_packed_ || (x_.dtype == HL_BOOL && y_.dtype == HL_BOOL))) {
    formula_ = Formula::differing_bits;
  }
  if (formula_ == Formula::minkowski_fast && power_ >= 3 && power_ <= 6 &&
      power_ == std::floor(power_)) {
    formula_ = power_ == 3 && !array_ ? Formula::cubes : Formula::whole_powers;
  }
  preparation_ = info_of(formula_).has(kReadsBits) ? (is_packed_ ? kPackedBytes : kPacked)
                 : info_->preparation == kPacked   ? kAsGiven
                                                   : info_->preparation;
  // Against any other dtype, an integer that float64 cannot hold is read as NaN, and so differs.
  if (formula_ == Formula::hamming && is_wide_integer(x_.dtype) && is_wide_integer(y_.dtype)) {
    formula_ = Formula::hamming_int64;
    if (x_.dtype != y_.dtype) preparation_ = kCommonIntegers;
  }
}

double MetricRequest::operations_for_pair() const {
  const i64 values = prepared_length(preparation_, x_.last_extent(), real_);
  const int precision = real_ == HL_F32 ? 1 : 2;
  return static_cast<double>(values) * operations() * precision;
}

}  // namespace hl

void hl_metric_init(hl_metric* metric, size_t size) { hl::init_sized(metric, size); }

int hl_metric_parameters(const char* name, const char** parameters) {
  using namespace hl;
  return entry("metric", [&] {
    constexpr const char* kArrays[] = {"", "w", "V", "VI"};  // in the order of Takes
    const MetricInfo& info = find_metric(name);
    required(parameters, "parameters") = info.metric == metric_minkowski ? "p w"
                                         : takes_bits(info)              ? "w packed"
                                                            : kArrays[static_cast<int>(info.takes)];
  });
}
