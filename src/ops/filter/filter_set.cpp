#include "ops/filter/filter_set.hpp"

namespace hl {

FilterSet::FilterSet(const View& weights, int leading, const View& numbers)
    : all_(weights), leading_(leading), numbers_(numbers) {
  if (weights.on_host()) read(weights);
}

std::shared_ptr<const Weights> FilterSet::at(i64 number) const {
  return on_host_.empty() ? std::make_shared<Weights>(view_of(number)) : on_host_[number];
}

void FilterSet::read(const View& copy) {
  all_ = copy;
  on_host_.reserve(count());
  for (i64 number = 0; number < count(); ++number)
    on_host_.push_back(std::make_shared<Weights>(view_of(number)));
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
