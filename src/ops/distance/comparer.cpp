#include "ops/distance/comparer.hpp"

#include <cfloat>
#include <climits>

#include "backends/gpu/grid.hpp"
#include "core/strided_loop.hpp"
#include "ops/distance/default_scales.hpp"
#include "ops/distance/formula_metric.hpp"
#include "ops/distance/metric_info.hpp"
#include "ops/distance/wide_integers.hpp"
#include "runtime/devices.hpp"

namespace hl {
namespace {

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

// Whether the rounding of a value to float64 can be most of what the metric measures.
bool takes_differences(const MetricInfo& info) {
  return !takes_bits(info) && info.metric != metric_neg_inner_product &&
         info.preparation != kUnitLength && info.preparation != kUnitSum;
}

}  // namespace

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
