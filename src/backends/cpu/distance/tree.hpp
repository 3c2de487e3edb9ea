// A balanced k-d tree in blocks of kBranches, so that a block is a few vectors of each feature.
// Level 0 holds the rows. Entry j of any other level is the bounding box of block j of the level
// below.
#pragma once

#include <utility>

#include "backends/cpu/distance/search.hpp"

namespace hl::cpu {

constexpr int kBranchBits = 4;
constexpr i64 kBranches = 1 << kBranchBits;

class TreeTable {
 public:
  TreeTable(const CdistPlan& data, Address memory)
      : features_(data.shape.features), end_(memory + i64{sizeof(TableHeader)}) {
    for (i64 entries = data.shape.y_rows; levels_ == 0 || entries > 1;
         entries = ceil_div(entries, kBranches), ++levels_) {
      const i64 padded = round_up(entries, kBranches);
      entries_[levels_] = entries;
      corners_[levels_] =
          take(padded * features_ * size_of(data.measure.real) * (levels_ == 0 ? 1 : 2));
      labels_[levels_] = take(padded * size_of(HL_I32));
    }
  }

  [[nodiscard]] Address end() const { return end_; }
  [[nodiscard]] int levels() const { return levels_; }
  [[nodiscard]] i64 entries(int level) const { return entries_[level]; }

  // A block's low corners, feature by feature. A row is a box with both corners in one place.
  template <class T>
  [[nodiscard]] T* lows(int level, i64 block) const {
    return corners_[level].as<T>() + block * kBranches * features_ * (level == 0 ? 1 : 2);
  }
  template <class T>
  [[nodiscard]] T* highs(int level, i64 block) const {
    return lows<T>(level, block) + (level == 0 ? 0 : kBranches * features_);
  }

  // On level 0, each row's number. Above it, whether a box's rows are all the same. Their blocks
  // then come in the order of their numbers.
  [[nodiscard]] std::int32_t* labels(int level) const { return labels_[level].as<std::int32_t>(); }

 private:
  static constexpr int kMostLevels = 32 / kBranchBits;

  Address take(i64 bytes) { return std::exchange(end_, end_ + bytes); }

  i64 features_;
  Address end_;
  int levels_ = 0;
  i64 entries_[kMostLevels] = {};
  Address corners_[kMostLevels], labels_[kMostLevels];
};

}  // namespace hl::cpu
