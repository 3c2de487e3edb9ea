// Rounds rows for the screen (see formulas/distance/screen.h). Each row becomes 16-bit integers
// times a step of its own, such that its length is kRoundedLength steps. An inner product of two
// rows is then exact in 32 bits.
#include "backends/cpu/distance/metrics-inl.hpp"
#include "backends/cpu/distance/sample.hpp"

HWY_BEFORE_NAMESPACE();
namespace hl::cpu::HWY_NAMESPACE {

constexpr float kRoundedLength = 30000;
// Rows are padded to whole vectors of any instruction set.
constexpr i64 kRoundedPadding = 32;

struct RoundedRow {
  Margins margins;
  float step;
};

// The header, the centre, each row's RoundedRow, and the rows.
struct ScreenTable {
  ScreenTable(const CdistPlan& data, Address memory)
      : pitch(round_up(data.shape.features, kRoundedPadding)),
        header(memory),
        centre(header + i64{sizeof(TableHeader)}),
        infos(centre + pitch * size_of(HL_F64)),
        rows(infos + round_up(data.shape.y_rows, 16) * i64{sizeof(RoundedRow)}),
        bytes(rows.offset - memory.offset + data.shape.y_rows * pitch * size_of(HL_I16)) {}

  i64 pitch;
  Address header, centre, infos, rows;
  i64 bytes;
};

template <class T>
class Rounder {
 public:
  Rounder(const CdistPlan& plan, const ScreenTable& table)
      : plan_(plan),
        measure_(plan.measure),
        features_(plan.shape.features),
        pitch_(table.pitch),
        centre_(table.centre.as<T>()),
        scale_(table.header.as<TableHeader>()->scale),
        weights_(info_of(measure_.formula).has(kRootWeights) ? measure_.weights.as<T>() : nullptr) {
  }

  // Fills in the table's centre and scale.
  void find_centre() const {
    const std::vector<Bulk> bulks = sample_features(plan_);
    T spread = 0;
    for (i64 k = 0; k < features_; ++k) {
      centre_[k] = is_inner(measure_.metric) ? 0 : static_cast<T>(bulks[k].median);
      const T own = std::max(static_cast<T>(bulks[k].high) - centre_[k],
                             centre_[k] - static_cast<T>(bulks[k].low));
      spread = std::max(spread, own * (weights_ != nullptr ? weights_[k] : 1));
    }
    scale_ = scale_for(spread);
  }

  // `buffer` must hold buffer_bytes().
  [[nodiscard]] i64 buffer_bytes() const { return pitch_ * (size_of(HL_F32) + i64{sizeof(T)}); }

  RoundedRow round_data(i64 row, std::int16_t* to, std::byte* buffer) const {
    const Address from = plan_.y + row * plan_.shape.y_step;
    return round(values_in(from, measure_.y_dtype, buffer), static_cast<T>(scale_), to, buffer);
  }

  // Also gives H for `distance`.
  RoundedRow round_query(i64 row, std::int16_t* to, std::byte* buffer, double& distance) const {
    const T* values = values_in(plan_.x + row * plan_.shape.x_step, measure_.x_dtype, buffer);
    double scale = scale_;
    if (is_inner(measure_.metric)) {
      // The margins are narrowest if the query is about as long as the rows.
      T largest = 0;
      for (i64 k = 0; k < features_; ++k) largest = std::max(largest, std::abs(values[k]));
      scale = scale_for(largest);
    }
    distance = scaled_distance(measure_.metric, distance, scale, scale_);
    return round(values, static_cast<T>(scale), to, buffer);
  }

 private:
  [[nodiscard]] double scale_for(T size) const {
    const int most = most_scaling(measure_.out_dtype == HL_F32);
    return size > 0 ? std::ldexp(1.0, -std::clamp(std::ilogb(size), -most, most)) : 1;
  }

  const T* values_in(Address row, hl_dtype dtype, std::byte* buffer) const {
    return values_of(row, dtype, 0, features_,
                     reinterpret_cast<T*>(buffer + pitch_ * size_of(HL_F32)));
  }

  void centre(const T* HWY_RESTRICT values, T scale, float* HWY_RESTRICT to) const {
    const i64 features = features_;
    const T* HWY_RESTRICT centre = centre_;
    const T* HWY_RESTRICT weights = weights_;
    if (weights == nullptr) {
      for (i64 k = 0; k < features; ++k)
        to[k] = static_cast<float>((values[k] - centre[k]) * scale);
    } else {
      // A negative weight stands for one that is out of range.
      for (i64 k = 0; k < features; ++k)
        to[k] = static_cast<float>((values[k] - centre[k]) *
                                   (weights[k] < 0 ? T(NAN) : weights[k]) * scale);
    }
    std::fill(to + features, to + pitch_, 0.0F);
  }

  // The ranking's absolute error.
  [[nodiscard]] float floor_of(const T* values) const {
    const double floor = is_angular(measure_.metric) ? angular_floor(sizeof(T) == 4)
                         : info_of(measure_.formula).has(kHasLimits)
                             ? values[limit_place(features_)]
                             : 0;
    return static_cast<float>(floor * scale_ * scale_);
  }

  RoundedRow round(const T* values, T scale, std::int16_t* to, std::byte* buffer) const {
    using V = Vec<float>;
    const hn::Rebind<std::int16_t, V::Tag> narrow;
    auto* centred = reinterpret_cast<float*>(buffer);
    centre(values, scale, centred);
    V squares[] = {V(0), V(0)};
    for (i64 k = 0; k < pitch_; k += 2 * V::kLanes) {
      for (i64 j = 0; j < 2; ++j) {
        const V value = V::load(centred + k + j * V::kLanes);
        squares[j] = multiply_add(value, value, squares[j]);
      }
    }
    const float square = sum_of_lanes(squares[0] + squares[1]);
    if (!(square < 0x1p50F)) {
      std::fill_n(to, pitch_, 0);
      const bool has_nan =
          std::any_of(values, values + features_, [](T it) { return std::isnan(it); });
      return {margins_of(measure_.metric, INFINITY, 0, 0, 0, has_nan), 0};
    }
    const float step = std::sqrt(std::max(square, 0x1p-40F)) / kRoundedLength;
    const V inverse(1 / step);
    V norm(0);
    V residual(0);
    for (i64 k = 0; k < pitch_; k += V::kLanes) {
      const V value = V::load(centred + k);
      const auto whole = hn::NearestInt((value * inverse).raw);
      hn::StoreU(hn::DemoteTo(narrow, whole), narrow, to + k);
      const V rounded = V(hn::ConvertTo(V::Tag(), whole)) * V(step);
      norm = multiply_add(rounded, rounded, norm);
      residual = multiply_add(value - rounded, value - rounded, residual);
    }
    const float summing = static_cast<float>(features_ + 16) * 0x1p-24F;
    return {margins_of(measure_.metric, sum_of_lanes(norm), sum_of_lanes(residual), summing,
                       floor_of(values), false),
            step};
  }

  const CdistPlan& plan_;
  const Measure& measure_;
  i64 features_;
  i64 pitch_;
  T* centre_;
  double& scale_;
  const T* weights_;
};

}  // namespace hl::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
