#include "ops/filter/filter_set.hpp"

#include "runtime/devices.hpp"

namespace hl {
namespace {

constexpr i64 kLeastUploadedFilters = 64;

// Whether float32 holds the weights and their ratios, so that they have no say in the precision.
bool are_ordinary(const View& weights, Context& context) {
  const Context::Scope scope(context);
  const View dense = copy_of(weights, HL_F64, kHost, context);
  const double* values = dense.address.as<double>();
  i64 extreme = 0;
  for (i64 k = 0, count = dense.count(); k < count; ++k) {
    const double size = std::abs(values[k]);
    extreme += size == 0 || (size > 1e-15 && size < 1e15) ? 0 : 1;
  }
  return extreme == 0;
}

}  // namespace

FilterSet::FilterSet(const View& weights, int leading, const View& numbers)
    : all_(weights), leading_(leading), numbers_(numbers) {}

std::shared_ptr<const Weights> FilterSet::at(i64 number) const {
  return on_host_.empty() ? std::make_shared<Weights>(view_of(number)) : on_host_[number];
}

void FilterSet::read(const View& copy) {
  all_ = copy;
  on_host_.reserve(count());
  for (i64 number = 0; number < count(); ++number)
    on_host_.push_back(std::make_shared<Weights>(view_of(number)));
}

void FilterSet::bring_to(Call& call, bool may_upload) {
  if (!all_.on_host() || !on_host_.empty()) return;
  if (!may_upload || call.device() == kHost || !call.has_work() || call.is_chunked() ||
      count() < kLeastUploadedFilters || !are_ordinary(all_, call.context())) {
    return read(all_);
  }
  all_ = copy_of(all_,
                 all_.dtype == HL_F64 && !info_of(call.device()).has_float64 ? HL_F32 : all_.dtype,
                 call.device(), call.context());
}

View FilterSet::view_of(i64 number) const {
  View view = all_;
  for (int axis = leading_ - 1; axis >= 0; --axis) {
    view = view.sliced(axis, number % all_.extents[axis], 1).without_axis(axis);
    number /= all_.extents[axis];
  }
  return view;
}

}  // namespace hl
