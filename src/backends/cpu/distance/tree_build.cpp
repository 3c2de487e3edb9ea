// Builds a tree, by splitting the rows again and again along their widest feature.
#include <bit>

#include "backends/cpu/distance/tree.hpp"

namespace hl::cpu {
namespace {

// The widest feature is judged on this many rows.
constexpr i64 kSampledRows = 16;
// Parts of up to this many rows are split to the end by one task.
constexpr i64 kTaskRows = 4096;

template <class T>
class Builder {
 public:
  Builder(const CdistPlan& data, Address table, Backend& backend, Context& context)
      : data_(data),
        table_(data, table),
        context_(context),
        rows_(data.shape.y_rows),
        features_(data.shape.features),
        points_(context.scratch(backend, rows_ * features_ * i64{sizeof(T)}).template as<T>()),
        order_(context.scratch(backend, rows_ * i64{sizeof(Key)}).template as<Key>()) {}

  void run() const {
    const double work = 200 * static_cast<double>(rows_);
    const hl_dtype dtype = data_.measure.y_dtype;
    parallel_for(context_, ceil_div(rows_, kTaskRows), work, [&](i64 task) {
      const i64 first = task * kTaskRows;
      const i64 count = std::min(kTaskRows, rows_ - first);
      for (i64 row = first; row < first + count; ++row) {
        load_run(dtype, (data_.y + row * data_.shape.y_step).as(), size_of(dtype), features_,
                 points_ + row * features_);
        order_[row].row = static_cast<std::int32_t>(row);
      }
    });
    for (auto size = static_cast<i64>(std::bit_ceil(static_cast<std::uint64_t>(rows_)));
         size > kTaskRows; size /= 2)
      parallel_for(context_, ceil_div(rows_, size), work,
                   [&](i64 part) { split(part * size, size); });
    parallel_for(context_, ceil_div(rows_, kTaskRows), work, [&](i64 task) {
      const i64 end = std::min((task + 1) * kTaskRows, rows_);
      for (i64 size = kTaskRows; size > kBranches; size /= 2) {
        for (i64 first = task * kTaskRows; first < end; first += size) split(first, size);
      }
      for (i64 slot = task * kTaskRows; slot < round_up(end, kBranches); ++slot) store_row(slot);
    });
    for (int level = 1; level < table_.levels(); ++level) {
      const i64 blocks = ceil_div(table_.entries(level), kBranches);
      parallel_for(context_, blocks, 4096 * static_cast<double>(blocks), [&](i64 block) {
        for (i64 lane = 0; lane < kBranches; ++lane) store_box(level, block, lane);
      });
    }
  }

  struct Key {
    T value;
    std::int32_t row;
  };

 private:
  [[nodiscard]] T value_of(const Key& key, i64 feature) const {
    return points_[key.row * features_ + feature];
  }

  [[nodiscard]] i64 widest_feature(std::span<const Key> keys) const {
    const T* weights = data_.measure.weights.as<T>();
    i64 widest = 0;
    T most = 0;
    for (i64 feature = 0; feature < features_; ++feature) {
      T low = INFINITY;
      T high = -INFINITY;
      for (i64 j = 0; j < kSampledRows; ++j) {
        const T value = value_of(keys[j * (std::ssize(keys) - 1) / (kSampledRows - 1)], feature);
        low = std::min(low, value);
        high = std::max(high, value);
      }
      const T width = (high - low) * (weights != nullptr ? std::abs(weights[feature]) : 1);
      if (width > most) widest = feature;
      most = std::max(most, width);
    }
    return widest;
  }

  // Puts the lower half of `size` slots, some of which may lie past the end, before the upper.
  void split(i64 first, i64 size) const {
    const std::span keys(order_ + first, std::min(size, rows_ - first));
    if (std::ssize(keys) <= size / 2) return;
    const i64 feature = widest_feature(keys);
    for (Key& key : keys)
      key.value = std::isnan(value_of(key, feature)) ? INFINITY : value_of(key, feature);
    std::nth_element(keys.begin(), keys.begin() + size / 2, keys.end(),
                     [](const Key& a, const Key& b) {
                       return a.value != b.value ? a.value < b.value : a.row < b.row;
                     });
  }

  // The last row, and the last box, repeat to fill their blocks.
  void store_row(i64 slot) const {
    const Key& key = order_[std::min(slot, rows_ - 1)];
    table_.labels(0)[slot] = key.row;
    for (i64 feature = 0; feature < features_; ++feature)
      table_.lows<T>(0, slot / kBranches)[feature * kBranches + slot % kBranches] =
          value_of(key, feature);
  }

  // A box need not hold a row with NaN, whose distances come last. But it is then no single point.
  void store_box(int level, i64 block, i64 lane) const {
    const i64 child = std::min(block * kBranches + lane, table_.entries(level) - 1);
    bool is_point = true;
    for (i64 start = 0; start < features_ * kBranches; start += kBranches) {
      T low = std::numeric_limits<T>::max();
      T high = -INFINITY;
      for (i64 j = start; j < start + kBranches; ++j) {
        const T top = table_.highs<T>(level - 1, child)[j];
        low = std::min(low, table_.lows<T>(level - 1, child)[j]);
        high = std::isnan(top) ? INFINITY : std::max(high, top);
      }
      table_.lows<T>(level, block)[start + lane] = low;
      table_.highs<T>(level, block)[start + lane] = high;
      is_point = is_point && low == high;
    }
    table_.labels(level)[block * kBranches + lane] = is_point;
  }

  const CdistPlan& data_;
  TreeTable table_;
  Context& context_;
  i64 rows_, features_;
  T* points_;
  Key* order_;
};

}  // namespace

i64 tree_bytes(const CdistPlan& data) { return TreeTable(data, {}).end().offset; }

i64 tree_scratch_bytes(const CdistPlan& data) {
  return data.shape.y_rows * (data.shape.features + 2) * size_of(data.measure.real);
}

void build_tree(const CdistPlan& data, Address table, Backend& backend, Context& context) {
  const Context::Scope scope(context);
  visit_real(data.measure.real,
             [&]<class T>(T) { Builder<T>(data, table, backend, context).run(); });
}

}  // namespace hl::cpu
