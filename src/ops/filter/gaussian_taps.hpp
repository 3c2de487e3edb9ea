// The weights of a Gaussian along one axis.
#pragma once

#include <vector>

#include "backends/context.hpp"

namespace hl {

struct Gaussian {
  double sigma;
  double radius;  // a whole number
  int order;      // of its derivative
};

// Sampled out to `radius`, a whole number, and normalised, as in scipy.ndimage. Taps that always
// meet the same pixel of an axis of `length`, or its constant border, are added together. So there
// are at most 2 length + 1, centred, and their cost does not grow with sigma either.
std::vector<double> gaussian_taps(Gaussian gaussian, i64 length, int border, Context& context);

}  // namespace hl
