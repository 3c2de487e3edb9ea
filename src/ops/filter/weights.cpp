#include "ops/filter/weights.hpp"

#include <algorithm>
#include <utility>

#include "formulas/scalar.hpp"
#include "runtime/streaming/transfer.hpp"

namespace hl {
namespace {

#include "formulas/filter/formulas.inc"
using Kinds = FilterFormulas<double>;

// The fraction of each precision's error bounds that the factors may use up: a tenth.
constexpr double kFloatMisfit = 1e-6;
constexpr double kDoubleMisfit = 1e-14;
constexpr double kFloatWorstMisfit = 1e-5;
constexpr double kDoubleWorstMisfit = 1e-11;

// The sums are interleaved so that they vectorise. A large filter's would otherwise take as long
// as the FFT on a GPU.
Weights::Totals totals_of(std::span<const double> weights) {
  constexpr std::size_t kLanes = 4;
  using Lanes = std::array<double, kLanes>;
  Lanes gain{}, sum{}, lost{}, largest{}, lowest{}, least;
  least.fill(INFINITY);
  const auto add = [&](const double* some) {
    for (std::size_t k = 0; k < kLanes; ++k) {
      const double size = std::abs(some[k]);
      const double term = some[k] + lost[k];
      const double more = sum[k] + term;
      lost[k] = term - (more - sum[k]);
      sum[k] = more;
      gain[k] += size;
      largest[k] = std::max(largest[k], size);
      lowest[k] = std::min(lowest[k], some[k]);
      least[k] = std::min(least[k], size > 0 ? size : INFINITY);
    }
  };
  const std::size_t whole = weights.size() / kLanes * kLanes;
  for (std::size_t first = 0; first < whole; first += kLanes) add(&weights[first]);
  Lanes rest{};
  std::ranges::copy(weights.subspan(whole), rest.begin());
  add(rest.data());
  const auto total = [](const Lanes& lanes) {
    return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
  };
  return {total(gain),
          total(sum),
          std::ranges::max(largest),
          std::ranges::min(least),
          std::ranges::min(lowest) < 0,
          std::ranges::all_of(weights,
                              [](double it) { return std::isfinite(it) && std::rint(it) == it; })};
}

Weights::Totals product_of(const Weights::Totals& a, const Weights::Totals& b) {
  return {a.gain * b.gain,
          a.sum * b.sum,
          a.largest * b.largest,
          a.least * b.least,
          a.has_negatives || b.has_negatives,
          false};
}

int kind_of(const Weights::Totals& totals, hl_dtype precision) {
  // A difference is judged at a gain of 1, which float32 can hold.
  const double unit = totals.has_negatives ? totals.gain : 1;
  const double sum = std::min(totals.sum / unit, 2.0);
  const double gain = std::min(totals.gain / unit, 2.0);
  return precision == HL_F64
             ? Kinds::kind_of_weights(gain, sum, totals.has_negatives)
             : FilterFormulas<float>::kind_of_weights(
                   static_cast<float>(gain), static_cast<float>(sum), totals.has_negatives);
}

std::vector<double> over_sum(std::vector<double> weights) {
  const double sum = totals_of(weights).sum;
  for (double& weight : weights) weight /= sum;
  return weights;
}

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

// Writes the taps of a filter, or of one of its factors, and what the header says of them.
template <class T>
struct TapWriter {
  using Formulas = FilterFormulas<T>;

  // Returns the power of two that undoes their scaling.
  template <class WeightAt>
  T write(const Weights::Totals& totals, int kind, i64 rows, i64 columns, i64 first_tap,
          int rule_field, const WeightAt& weight_at) {
    const T gain = static_cast<T>(std::min<double>(totals.gain, std::numeric_limits<T>::max()));
    const int exponent = kind == Kinds::kAverage      ? 1
                         : std::isfinite(totals.gain) ? scalar::restoring_exponent(gain)
                                                      : 0;
    double scale = std::ldexp(1.0, -exponent);
    if (kind == Kinds::kAverage && is_wider_than_needed) scale /= totals.sum;

    const i64 centre = rows / 2 * columns + columns / 2;
    const T largest = static_cast<T>(totals.largest * scale);
    i64 rank = INT64_MAX;
    const i64 given = places.empty() ? rows : std::ssize(places);
    i64 zeros = (rows - given) * columns;
    for (i64 k = 0; k < given; ++k) {
      const i64 i = places.empty() ? k : places[k];
      T* row = header + first_tap + i * weights_pitch(columns);
      int row_zeros = 0, anchors = 0;
      for (i64 j = 0; j < columns; ++j) row[j] = static_cast<T>(weight_at(k, j) * scale);
      for (i64 j = 0; j < columns; ++j) {
        row_zeros += row[j] == 0 ? 1 : 0;
        anchors |= std::abs(row[j]) == largest ? 1 : 0;
      }
      zeros += row_zeros;
      for (i64 j = 0; anchors != 0 && j < columns; ++j) {
        if (std::abs(row[j]) == largest)
          rank = std::min(rank, Formulas::anchor_rank(i * columns + j, centre));
      }
    }
    if (zeros > 0) header[kHasZeros] = 1;
    header[kGain] = static_cast<T>(totals.gain * scale);
    header[kLargest] = largest;
    header[kLeast] = static_cast<T>(std::min(totals.least, totals.largest) * scale);
    header[kNonZeros] = static_cast<T>(rows * columns - zeros);
    const i64 anchor = rank == INT64_MAX ? centre : Formulas::tap_of_rank(rank, centre);
    Formulas::write_rule(
        Formulas::flat_rule(needs_rules ? kind : Kinds::kOtherWeights, header[kGain],
                            static_cast<T>(totals.sum * scale), largest, rows * columns, anchor),
        header + rule_field);
    return std::ldexp(T{1}, exponent);
  }

  T* header;
  std::span<const i64> places;  // of the rows that are not zero, if the others are left out
  bool needs_rules;
  bool is_wider_than_needed;  // so the sums would show that an average's weights were rounded
};

}  // namespace

Weights::Weights(const View& view)
    : rows_(view.count() / view.last_extent()), columns_(view.last_extent()), misfit_(INFINITY) {
  if (!view.on_host()) {
    resident_ = view;
    return;
  }
  values_.resize(view.count());
  hl_options options = {};
  options.threads = 1;
  Context context(options, true);
  transfer(view, View::dense(view.shape(), HL_F64, kHost, {values_.data()}), context);
  totals_ = totals_of(values_);
  unit_ = totals_.are_whole ? 1 : 0;
  if (are_finite() && rows_ > 1 && columns_ > 1) factorise();
}

Weights::Weights(std::vector<double> column, std::vector<double> row)
    : rows_(std::ssize(column)),
      columns_(std::ssize(row)),
      column_(std::move(column)),
      row_(std::move(row)),
      totals_(product_of(totals_of(column_), totals_of(row_))),
      misfit_(0) {
  move_gain_to_column();
}

// The factors are the column and the row through the largest weight.
void Weights::factorise() {
  const double largest = totals_.largest;
  const i64 pivot =
      std::ranges::find(values_, largest, [](double it) { return std::abs(it); }) - values_.begin();
  for (i64 i = 0; i < rows_; ++i) column_.push_back(values_[i * columns_ + pivot % columns_]);
  row_.assign(&values_[pivot - pivot % columns_], &values_[pivot - pivot % columns_] + columns_);
  if (largest == 0) {
    misfit_ = 0;
    return;
  }
  const double unit = unit_of(column_, largest);
  for (double& weight : column_) weight /= unit;
  for (double& weight : row_) weight /= column_[pivot / columns_];

  double misfit = 0;
  for (i64 i = 0; i < rows_ && misfit <= kFloatMisfit * totals_.gain; ++i) {
    for (i64 j = 0; j < columns_; ++j) {
      const double weight = values_[i * columns_ + j];
      const double error = std::abs(weight - column_[i] * row_[j]);
      misfit += error;
      if (error > worst_misfit_ * std::abs(weight)) worst_misfit_ = error / std::abs(weight);
      if (weight == 0 && column_[i] != 0 && row_[j] != 0) worst_misfit_ = INFINITY;
    }
  }
  misfit_ = misfit / totals_.gain;
  if (misfit > kFloatMisfit * totals_.gain) return;
  const auto is_multiple = [&](double weight) { return std::fmod(weight, unit_) == 0; };
  if (unit_ > 0 && misfit == 0 && totals_of(column_).are_whole &&
      std::ranges::all_of(row_, is_multiple))
    row_unit_ = unit_;
  move_gain_to_column();
}

void Weights::move_gain_to_column() {
  const double scale = std::ldexp(1.0, scalar::restoring_exponent(totals_of(row_).gain));
  for (double& weight : row_) weight /= scale;
  for (double& weight : column_) weight *= scale;
  row_unit_ /= scale;
}

Weights Weights::transposed() const {
  Weights other = *this;
  std::swap(other.rows_, other.columns_);
  std::swap(other.column_, other.row_);
  if (row_unit_ > 0) other.row_unit_ = unit_ / row_unit_;
  other.move_gain_to_column();
  if (resident_) other.resident_ = resident_->moved_to_end(0);
  for (i64 cell = 0; cell < std::ssize(values_); ++cell) {
    other.values_[cell % columns_ * rows_ + cell / columns_] = values_[cell];
  }
  return other;
}

Weights Weights::reshaped(i64 columns) const {
  Weights other = *this;
  for (i64 cell = 0; !resident_ && values_.empty() && cell < rows_ * columns_; ++cell)
    other.values_.push_back(column_[cell / columns_] * row_[cell % columns_]);
  other.rows_ = rows_ * columns_ / columns;
  other.columns_ = columns;
  other.column_.clear();
  other.misfit_ = INFINITY;
  other.worst_misfit_ = other.row_unit_ = 0;
  if (!resident_ && are_finite() && other.rows_ > 1 && columns > 1) other.factorise();
  return other;
}

Weights Weights::spread_over(std::vector<i64> places) const {
  Weights other = *this;
  other.rows_ = places.back() + 1;
  other.places_ = std::move(places);
  other.misfit_ = INFINITY;
  return other;
}

bool Weights::fit_float32() const {
  const double largest = totals_.largest;
  return largest == 0 || std::isinf(largest) ||
         (largest >= 1e-30 && largest <= std::numeric_limits<float>::max());
}

bool Weights::underflow_float32() const {
  return are_finite() && totals_.least < totals_.gain * 2 * std::numeric_limits<float>::min();
}

// Scaling may make a factor of an integer filter sum to 1. It is then no average, since its sums
// must stay exact.
int Weights::kind(hl_dtype precision) const {
  const int kind = kind_of(totals_, precision);
  return kind == Kinds::kAverage && unit_ > 0 && unit_ < 1 ? Kinds::kOtherWeights : kind;
}

bool Weights::are_average(hl_dtype precision) const { return kind(precision) == Kinds::kAverage; }

bool Weights::are_difference(hl_dtype precision) const {
  return kind(precision) == Kinds::kDifference;
}

bool Weights::row_is_difference(hl_dtype precision) const {
  return kind_of(totals_of(row_), precision) == Kinds::kDifference;
}

bool Weights::have_rank_one(hl_dtype precision) const {
  return misfit_ <= (precision == HL_F32 ? kFloatMisfit : kDoubleMisfit);
}

bool Weights::separate_unseen(hl_dtype precision) const {
  return have_rank_one(precision) &&
         worst_misfit_ <= (precision == HL_F32 ? kFloatWorstMisfit : kDoubleWorstMisfit) &&
         (unit_ == 0 || row_unit_ > 0 || totals_.largest == 0) &&
         (!are_difference(precision) || row_is_difference(precision) ||
          kind_of(totals_of(column_), precision) == Kinds::kDifference);
}

std::pair<Weights, Weights> Weights::halves(hl_dtype precision) const {
  if (are_average(precision)) return {{over_sum(row_), {1}}, {over_sum(column_), {1}}};
  std::pair<Weights, Weights> halves = {{row_, {1}}, {column_, {1}}};
  if (row_unit_ > 0) {
    halves.first.unit_ = row_unit_;
    halves.first.pixel_unit_ = pixel_unit_;
    halves.second.pixel_unit_ = pixel_unit_ * row_unit_;
    halves.second.unit_ = unit_ / row_unit_;
  }
  return halves;
}

std::vector<std::byte> Weights::prepared(const FilterPlan& plan, hl_dtype precision,
                                         bool needs_rules) const {
  std::vector<std::byte> bytes(plan.prepared_weights() * size_of(plan.real));
  visit_real(plan.real, [&]<class T>(T) {
    T* header = reinterpret_cast<T*>(bytes.data());
    TapWriter<T> writer = {header, places_, needs_rules, plan.real != precision};
    if (plan.method == HL_METHOD_SEPARABLE) {
      // Only the filter's own rule is kept, by the factor or factors that it comes from.
      const auto write = [&](const Weights& half, i64 first_tap, int rule_field) {
        const int wanted = kind(precision);
        return writer.write(
            half.totals_, half.kind(precision) == wanted ? wanted : Kinds::kOtherWeights,
            half.rows_, 1, first_tap, rule_field, [&](i64 i, i64) { return half.column_[i]; });
      };
      const auto [row, column] = halves(precision);
      header[kRestore] = write(row, kFirstTap + padded_taps(rows_), kRowRule);
      header[kRestore] *= write(column, kFirstTap, kFlatRule);
    } else {
      header[kRestore] = writer.write(
          totals_, kind(precision), rows_, columns_, kFirstTap, kFlatRule, [&](i64 i, i64 j) {
            return values_.empty() ? column_[i] * row_[j] : values_[i * columns_ + j];
          });
    }
    header[kHasNegatives] = totals_.has_negatives ? 1 : 0;
    header[kIsNotFinite] = are_finite() ? 0 : 1;
    header[kPixelScale] = static_cast<T>(1 / pixel_unit_);
    header[kSumUnit] = static_cast<T>(unit_ * pixel_unit_ / header[kRestore]);
  });
  return bytes;
}

}  // namespace hl
