// The filters of a call that has several: one for each channel or sample, or a bank.
#pragma once

#include <memory>

#include "ops/filter/weights.hpp"
#include "runtime/call.hpp"

namespace hl {

class FilterSet {
 public:
  // The first `leading` axes of `weights` tell the filters apart, and line up with the axes of
  // `numbers` that are longer than 1.
  FilterSet(const View& weights, int leading, const View& numbers);

  // Has the result's axes, and length 1 on those that share a filter. Its strides count filters, so
  // the offset of any part of it is the number of that part's first filter.
  [[nodiscard]] const View& numbers() const { return numbers_; }
  [[nodiscard]] i64 count() const { return numbers_.count(); }
  [[nodiscard]] const View& all() const { return all_; }

  [[nodiscard]] std::shared_ptr<const Weights> at(i64 number) const;

  // Empty until they are read.
  [[nodiscard]] std::span<const std::shared_ptr<const Weights>> on_host() const { return on_host_; }

  // Takes all(), or a copy of it, on the host.
  void read(const View& copy);

  // Reads weights that are on the host. Many of them go to a GPU unread instead, if `may_upload`:
  // it prepares them far sooner.
  void bring_to(Call& call, bool may_upload);

 private:
  [[nodiscard]] View view_of(i64 number) const;

  View all_;
  int leading_;
  View numbers_;
  std::vector<std::shared_ptr<const Weights>> on_host_;
};

}  // namespace hl
