#include "ops/distance/metric.hpp"

#include <cfloat>
#include <climits>

#include "backends/gpu/grid.hpp"
#include "core/strided_loop.hpp"
#include "ops/distance/default_scales.hpp"
#include "ops/distance/formula_metric.hpp"
#include "ops/distance/wide_integers.hpp"
#include "runtime/devices.hpp"

namespace hl {

enum class Takes { nothing, weights, variances, matrix };

struct MetricInfo {
  std::string_view name;
  std::string_view spaced_names;
  Metric metric;
  Takes takes;
  int preparation;
  Formula plain;
  Formula weighted;
  Gradient gradient;
};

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

// Below the first, Minkowski's p has a formula of its own, in float64. The general one keeps
// float32's bound down to the second, which serves a device that has no float64.
constexpr double kSmallPower = 0.25;
constexpr double kLeastSinglePower = 0.125;

// The products of weights beyond this, or below its inverse, are outside the range of float32.
constexpr double kLargestSingleWeight = 0x1p60;

// With fewer rows than this for each feature, factorising VI takes longer than whitening saves.
constexpr double kRowsToWhiten = 1.0 / 32;
// Without float64, a VI is refused unless the pivots of its balanced form are above this.
constexpr double kLeastSinglePivot = 0x1p-8;

// A projected row is followed by its limit (formulas/distance/mahalanobis.h), padded to one pack.
i64 padded_length(int kind, i64 features, hl_dtype real) {
  return prepared_length(kind, features, real) +
         (kind == kProjected ? kPackBytes / size_of(real) : 0);
}

i64 whitened_offset(i64 features) {
  return padded_length(kProjected, features, HL_F64) * size_of(HL_F64);
}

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

void refuse_negatives(const View& values, const char* name) {
  const std::span<const double> all(values.address.as<double>(), values.count());
  const auto found = std::ranges::find_if(all, [](double value) { return value < 0; });
  if (found != all.end()) {
    fail(HL_ERROR_VALUE, name, " must be non-negative, but ", name, "[", found - all.begin(),
         "] is ", *found);
  }
}

bool suit_float32(const View& weights) {
  const std::span<const double> all(weights.address.as<double>(), weights.count());
  return std::ranges::none_of(all, [](double weight) {
    return std::isfinite(weight) && weight > 0 &&
           (weight > kLargestSingleWeight || weight < 1 / kLargestSingleWeight);
  });
}

bool takes_bits(const MetricInfo& info) {
  return info.metric == metric_hamming || info.preparation == kPacked;
}

// Whether the rounding of a value to float64 can be most of what the metric measures.
bool takes_differences(const MetricInfo& info) {
  return !takes_bits(info) && info.metric != metric_neg_inner_product &&
         info.preparation != kUnitLength && info.preparation != kUnitSum;
}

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

Comparer::Comparer(const MetricRequest& request, const Recipe& recipe, Call& call)
    : request_(request), call_(call), features_(request.x_.last_extent()), recipe_(recipe) {
  check_integers(request.x_);
  if (request.graph_) take_graph();
}

Comparer::Comparer(const MetricRequest& request, Call& call, Shortcut shortcut)
    : Comparer(request,
               {request.formula_,
                request.x_.last_extent() > 0 ? request.preparation_ : kAsGiven,
                request.real(),
                {}},
               call) {
  if (&request.x_ != &request.y_) check_integers(request.y_);
  if (recipe_.formula == Formula::minkowski_fast &&
      request.power() < (info_of(call.device()).has_float64 ? kSmallPower : kLeastSinglePower)) {
    recipe_.formula = Formula::minkowski_small_p;
    recipe_.real = HL_F64;
  }
  if (request.graph_) return;
  if (features_ == 0) {
    // Empty rows are not projected, so they lack the limit that Mahalanobis's formula reads.
    if (request.preparation_ == kProjected) recipe_.formula = Formula::euclidean_fast;
    return;
  }
  request.info_->takes == Takes::matrix ? prepare_matrix(shortcut) : prepare_weights();
}

Comparer Comparer::untiled() const {
  Comparer other = *this;
  if (request_.has_one_pass_form() || (recipe_.formula == Formula::dot && features_ == 0)) {
    other.recipe_.formula = Formula::cosine;
    other.recipe_.kind = kAsGiven;
  }
  if (user_) {
    other.recipe_.formula = Formula::user_rows;
    other.recipe_.kind = kAsGiven;
  }
  // Only the default V needs the longer exact form.
  if (recipe_.formula == Formula::seuclidean_fast && request_.array() != nullptr)
    other.recipe_.formula = Formula::euclidean;
  return other;
}

void Comparer::check_integers(const Argument& rows) const {
  if (takes_differences(*request_.info_))
    refuse_rounded_integers(rows, request_.name(), call_.context());
}

std::vector<View> Comparer::sample() const {
  if (request_.sample_ == Sample::y_alone || &request_.x_ == &request_.y_) return {request_.y_};
  return {request_.x_, request_.y_};
}

void Comparer::prepare_weights() {
  Context& context = call_.context();
  const Argument* array = request_.array();
  const bool are_variances = request_.info_->takes == Takes::variances;
  if (array == nullptr) {
    if (!are_variances) return;
    const View spreads = inverse_spreads(sample(), recipe_.real,
                                         call_.is_chunked() ? kHost : call_.device(), context);
    recipe_.weights = call_.input(spreads, recipe_.real, Rows::dense);
    return;
  }

  // They are recoded where they are: on the host that is in float64, and after a check.
  const hl_dtype dtype = array->on_host() || array->dtype == HL_F64 ? HL_F64 : recipe_.real;
  const View weights = copy_of(*array, dtype, array->device, context);
  if (weights.on_host()) refuse_negatives(weights, array->name);
  const int kind = are_variances                                ? kInverseRoots
                   : info_of(recipe_.formula).has(kRootWeights) ? kRootsOfWeights
                                                                : kPlainWeights;
  const Runs runs = one_run(weights.count(), dtype);
  backend_of(weights.device)
      .prepare({weights.address, weights.address, runs, kind, dtype, dtype, {}}, context);
  // To look at weights on a GPU would be to wait for it, so there the dtype decides.
  const bool are_wide = weights.on_host() ? !suit_float32(weights) : dtype == HL_F64;
  if (are_wide && info_of(call_.device()).has_float64) recipe_.real = HL_F64;
  recipe_.weights = call_.input(weights, recipe_.real, Rows::dense);
}

void Comparer::take_graph() {
  const FormulaMetric& graph = *request_.graph_;
  if (graph.needs_float64() && info_of(call_.device()).has_float64) recipe_.real = HL_F64;
  user_ = std::make_shared<UserMetric>(graph.on_device(recipe_.real, call_));
  const std::vector<i64>& numbers = user_->parameters;
  if (call_.device() == kHost || !user_->forms->tiled || numbers.empty()) return;
  const View given = View::dense(std::array{std::ssize(numbers)}, HL_F64, kHost,
                                 {const_cast<i64*>(numbers.data())});
  parameters_ = copy_of(given, recipe_.real, call_.device(), call_.context()).address;
}

// Correlated features cancel in any form of this distance, so it is computed in float64. That
// leaves narrower rows enough spare digits to be whitened once, and then compared by the Euclidean
// formula. Wider rows are whitened only for a screen to read.
void Comparer::prepare_matrix(Shortcut shortcut) {
  Context& context = call_.context();
  const Argument* array = request_.array();
  if (info_of(call_.device()).has_float64) recipe_.real = HL_F64;
  if (array != nullptr && !array->on_host()) {
    const View balanced = temporary(std::array{features_ + kExtraRows, features_}, recipe_.real,
                                    call_.device(), context);
    call_.backend().prepare({call_.dense_input(*array, recipe_.real).address,
                             balanced.address,
                             one_run(features_, recipe_.real),
                             kBalanced,
                             recipe_.real,
                             recipe_.real,
                             {}},
                            context);
    recipe_.weights = balanced;
    return;
  }
  InverseCovariance inverse = array != nullptr
                                  ? InverseCovariance{copy_of(*array, HL_F64, kHost, context),
                                                      std::vector<double>(features_, 1)}
                                  : inverse_covariance(sample(), context);
  inverse.balance();
  if (recipe_.real == HL_F32 && !inverse.cholesky_factor(kLeastSinglePivot, context)) {
    fail(HL_ERROR_DEVICE, info_of(call_.device()).model,
         " has no float64, which mahalanobis needs for a VI this close to singular; use another "
         "device");
  }
  const auto features = static_cast<double>(features_);
  const double rows = static_cast<double>(request_.x_.count() + request_.y_.count()) / features;
  std::optional<View> matrix;
  if (recipe_.real != request_.real() && rows >= kRowsToWhiten * features) {
    matrix = inverse.cholesky_factor(4 * features * DBL_EPSILON, context);
  }
  if (matrix) {
    recipe_.kind = kWhitened;
    recipe_.formula = Formula::whitened;
  }
  recipe_.weights = call_.dense_input(matrix ? *matrix : inverse.projection(context), recipe_.real);
  if (shortcut != Shortcut::screen || request_.real() != HL_F64) return;
  if (const auto factor = inverse.factor_for_screen(context))
    recipe_.whitening = call_.dense_input(*factor, HL_F64);
}

i64 Comparer::stored_length() const {
  if (recipe_.kind == kByFormula) return request_.prepared_values();
  const bool has_both = recipe_.whitening.address.base != nullptr;
  return padded_length(recipe_.kind, features_, recipe_.real) +
         (has_both ? padded_length(kWhitened, features_, HL_F64) : 0);
}

View Comparer::rows(const View& given, Address memory) const {
  View rows = call_.input(given, given.dtype, Rows::last_dense);
  if (recipe_.kind == kAsGiven) {
    if (recipe_.formula == Formula::hamming_int64) rows.dtype = recipe_.real;
    return rows;
  }
  View shaped = rows;
  shaped.extents[rows.ndim - 1] = stored_length();
  const View prepared =
      memory.base != nullptr
          ? View::dense(shaped.shape(), recipe_.real, call_.device(), memory)
          : temporary(shaped.shape(), recipe_.real, call_.device(), call_.context());
  if (recipe_.kind == kByFormula) {
    prepare_rows(*user_, rows, prepared, call_);
    return prepared.sliced(rows.ndim - 1, 0, features_ * user_->forms->tiled->width);
  }
  if (recipe_.kind == kPackedBytes) {
    View bytes = prepared;
    bytes.dtype = HL_U8;
    bytes.extents = rows.extents;
    bytes.strides[rows.ndim - 1] = 1;
    if (features_ % size_of(recipe_.real) != 0)
      fill(prepared.sliced(rows.ndim - 1, prepared.last_extent() - 1, 1), 0, call_.context());
    transfer(rows, bytes, call_.context());
    return prepared;
  }
  View strided = prepared;
  strided.extents = rows.extents;
  for_each_runs(std::array{rows, strided}, [&](const Runs& runs, const auto& part) {
    call_.backend().prepare({part[0].address, part[1].address, runs, recipe_.kind, rows.dtype,
                             recipe_.real, recipe_.weights.address},
                            call_.context());
    if (recipe_.whitening.address.base == nullptr) return;
    call_.backend().prepare({part[0].address, part[1].address + whitened_offset(features_), runs,
                             kWhitened, rows.dtype, HL_F64, recipe_.whitening.address},
                            call_.context());
  });
  if (recipe_.kind == kProjected) strided.extents[rows.ndim - 1] = features_ * kProjectedWidth;
  return recipe_.kind == kWhitened || recipe_.kind == kProjected ? strided : prepared;
}

i64 Comparer::row_bytes() const { return features_ * size_of(request_.real()) + prepared_bytes(); }

i64 Comparer::prepared_bytes() const {
  return recipe_.kind == kAsGiven ? 0 : stored_length() * size_of(recipe_.real);
}

Measure Comparer::measure(const View& x_rows, const View& y_rows) const {
  return {
      request_.metric(),
      recipe_.formula,
      request_.metric() == metric_minkowski
          ? request_.power()
          : static_cast<double>(features_ * (request_.is_packed_ ? CHAR_BIT : 1)),
      info_of(recipe_.formula).has(kWeighted) ? recipe_.weights.address : parameters_,
      x_rows.dtype,
      y_rows.dtype,
      recipe_.real,
      request_.real(),
      recipe_.kind == kWhitened || recipe_.kind == kProjected ? recipe_.weights.address : Address{},
      user_ ? user_->forms->operations : info_of(recipe_.formula).operations,
      user_.get()};
}

CdistPlan Comparer::plan(const View& x, const View& y, const View& out, i64 entries) const {
  const i64 y_rows = y.extents[0] / entries;
  return {x.address,
          y.address,
          out.address,
          {x.extents[0] / entries, y_rows, x.last_extent(), x.strides[0], y.strides[0],
           out.strides[0], entries, y_rows * y.strides[0]},
          measure(x, y)};
}

std::optional<CdistPlan> Comparer::for_shortcut(CdistPlan plan) const {
  if (recipe_.whitening.address.base != nullptr) {
    plan.x = plan.x + whitened_offset(features_);
    plan.y = plan.y + whitened_offset(features_);
    plan.shape.features = features_;
    plan.measure.formula = Formula::whitened;
    plan.measure.factor = recipe_.whitening.address;
  }
  if (!info_of(plan.measure.formula).has(kForProducts | kForTrees)) return std::nullopt;
  return plan;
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
