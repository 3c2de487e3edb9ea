#include "api/weights.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "api/transfer.hpp"
#include "formulas/scalar.hpp"

namespace hl {
namespace {

// The share of each precision's error bound that the factors may use up: a tenth.
constexpr double kFloatMisfit = 1e-6;
constexpr double kDoubleMisfit = 1e-14;

double gain_of(std::span<const double> weights) {
  return std::transform_reduce(weights.begin(), weights.end(), 0.0, std::plus(),
                               [](double weight) { return std::abs(weight); });
}

double largest_of(std::span<const double> weights) {
  double largest = 0;
  for (const double weight : weights) largest = std::max(largest, std::abs(weight));
  return largest;
}

int sign_of(double value) { return int{value > 0} - int{value < 0}; }

// What to divide a column by. If it holds small multiples of one number, that number keeps both
// factors exact, so that a filter of whole numbers gives the same sums by either method.
double unit_of(std::span<const double> column, double largest) {
  constexpr double kMostUnits = 1 << 20;
  double unit = 0;
  for (const double weight : column) {
    for (double rest = std::abs(weight); rest > 0;) {
      if (rest * kMostUnits < largest) return largest;
      unit = std::exchange(rest, std::fmod(unit, rest));
    }
  }
  return unit;
}

}  // namespace

Weights::Weights(const View& view)
    : rows_(view.extents[0]), columns_(view.extents[1]), misfit_(INFINITY) {
  if (!view.on_host()) {
    resident_ = view;
    return;
  }
  values_.resize(view.count());
  hl_options options = {};
  options.threads = 1;
  Context context(options, true);
  transfer(view, View::dense(view.shape(), HL_F64, kHost, {values_.data()}), context);
  largest_ = largest_of(values_);
  gain_ = gain_of(values_);
  if (are_finite() && rows_ > 1 && columns_ > 1) factorise();
}

Weights::Weights(std::vector<double> column, std::vector<double> row)
    : rows_(std::ssize(column)),
      columns_(std::ssize(row)),
      column_(std::move(column)),
      row_(std::move(row)),
      misfit_(0),
      largest_(largest_of(column_) * largest_of(row_)),
      gain_(gain_of(column_) * gain_of(row_)) {
  move_gain_to_column();
}

// The factors are the column and the row through the largest weight.
void Weights::factorise() {
  const i64 pivot = std::ranges::find(values_, largest_, [](double it) { return std::abs(it); }) -
                    values_.begin();
  for (i64 i = 0; i < rows_; ++i) column_.push_back(values_[i * columns_ + pivot % columns_]);
  row_.assign(&values_[pivot - pivot % columns_], &values_[pivot - pivot % columns_] + columns_);
  if (largest_ == 0) {
    misfit_ = 0;
    return;
  }
  const double unit = unit_of(column_, largest_);
  for (double& weight : column_) weight /= unit;
  for (double& weight : row_) weight /= column_[pivot / columns_];

  double misfit = 0;
  for (i64 i = 0; i < rows_ && misfit <= kFloatMisfit * gain_; ++i) {
    for (i64 j = 0; j < columns_; ++j) {
      const double weight = values_[i * columns_ + j];
      misfit += std::abs(weight - column_[i] * row_[j]);
      if (sign_of(weight) != sign_of(column_[i]) * sign_of(row_[j])) factors_keep_signs_ = false;
    }
  }
  misfit_ = misfit / gain_;
  move_gain_to_column();
}

void Weights::move_gain_to_column() {
  const double scale = std::ldexp(1.0, scalar::restoring_exponent(gain_of(row_)));
  for (double& weight : row_) weight /= scale;
  for (double& weight : column_) weight *= scale;
}

Weights Weights::transposed() const {
  Weights other = *this;
  std::swap(other.rows_, other.columns_);
  std::swap(other.column_, other.row_);
  other.move_gain_to_column();
  if (resident_) other.resident_ = resident_->moved_to_end(0);
  for (i64 cell = 0; cell < std::ssize(values_); ++cell) {
    other.values_[cell % columns_ * rows_ + cell / columns_] = values_[cell];
  }
  return other;
}

bool Weights::fit_float32() const {
  return largest_ == 0 || std::isinf(largest_) ||
         (largest_ >= 1e-30 && largest_ <= std::numeric_limits<float>::max());
}

bool Weights::are_finite() const { return std::isfinite(gain_); }

bool Weights::have_rank_one(hl_dtype real) const {
  return misfit_ <= (real == HL_F32 ? kFloatMisfit : kDoubleMisfit);
}

double Weights::least_share() const {
  const auto least = [](const std::vector<double>& factor) {
    double found = INFINITY;
    for (const double weight : factor) {
      if (weight != 0) found = std::min(found, weight);
    }
    return std::max(found, 0.0);
  };
  const double share = least(column_) * least(row_);
  return share > 0 ? std::min(share, 1.0) : 0;
}

std::vector<std::byte> Weights::prepared(const FilterPlan& plan) const {
  std::vector<std::byte> bytes(plan.prepared_weights() * size_of(plan.real));
  visit_real(plan.real, [&]<class T>(T) {
    T* header = reinterpret_cast<T*>(bytes.data());
    const bool is_separable = plan.method == HL_METHOD_SEPARABLE;
    const double gain = is_separable ? gain_of(column_) : gain_;
    const T bounded = static_cast<T>(std::min<double>(gain, std::numeric_limits<T>::max()));
    header[kRestore] =
        std::ldexp(T{1}, std::isfinite(gain) ? scalar::restoring_exponent(bounded) : 0);
    header[kIsNotFinite] = are_finite() ? 0 : 1;
    bool has_zeros = false;
    bool has_negatives = false;
    const auto write = [&](i64 cell, double weight) {
      header[kFirstTap + cell] = static_cast<T>(weight);
      has_zeros |= static_cast<T>(weight) == 0;
      has_negatives |= weight < 0;
    };
    const double scale = 1.0 / header[kRestore];
    for (i64 i = 0; i < rows_; ++i) {
      if (is_separable) write(i, column_[i] * scale);
      for (i64 j = 0; j < columns_ && !is_separable; ++j) {
        const double weight = values_.empty() ? column_[i] * row_[j] : values_[i * columns_ + j];
        write(i * weights_pitch(columns_) + j, weight * scale);
      }
    }
    for (i64 j = 0; j < columns_ && is_separable; ++j) write(padded_taps(rows_) + j, row_[j]);
    header[kHasZeros] = has_zeros ? 1 : 0;
    header[kHasNegatives] = has_negatives ? 1 : 0;
  });
  return bytes;
}

}  // namespace hl
