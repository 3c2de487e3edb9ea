// The formulas of the Mahalanobis distance. See metrics.h.

// ---- On whitened rows ----
// This is the Euclidean formula. It runs in float64 on narrower data, so no square is out of range.
// A squared distance below the limit stored with x may be mostly rounding error from the whitening.
// The engines then call whiten_difference instead.

HL_STEP(whitened) { euclidean_fast_step(sums, x, y, w, parameter); }
HL_FINISH(whitened) { return sums[0]; }

// `size` is the sum of |x[j]| sqrt(VI[j][j]), which bounds the terms that were rounded.
HL_FORMULA real whitening_limit(real size) { return size * size * (real)0x1p-60F; }

// The squared distance of two whitened rows, from the difference of their original features. It
// takes scalars. The factor is lower triangular, so equal features at the end cost nothing.
HL_FORMULA real whiten_difference(const HL_GLOBAL real* factor, const HL_GLOBAL real* x,
                                  const HL_GLOBAL real* y, i64 features) {
  x += features;
  y += features;
  i64 end = features;
  while (end > 0 && x[end - 1] == y[end - 1]) --end;
  real square = 0;
  for (i64 k = 0; k < end; ++k) {
    real diff = 0;
    for (i64 j = k; j < end; ++j) diff += (x[j] - y[j]) * factor[j * features + k];
    square += diff * diff;
  }
  return square;
}

// ---- On projected rows, for any VI ----
// The squared distance is (x - y) . (VI x - VI y), on rows from `project`, which hold VI x in twice
// the precision of the type. The second sum bounds the terms of the first, and so distinguishes a
// square that was rounded below 0 from one that is really negative.

HL_FORMULA real root_of_form(const real* sums) {
  const real slack = sums[1] * HL_BY_PRECISION(1e-5, 1e-12);
  return square_root(
      choose(sums[0] < (real)0, choose((real)0 <= sums[0] + slack, (real)0, (real)NAN), sums[0]));
}

HL_FORMULA real projected_diff(const real* x, const real* y) {
  return (x[1] - y[1]) + (x[2] - y[2]);
}

HL_FORMULA void add_to_form(real* sums, real diff, real projected, real bound) {
  sums[0] = multiply_add(diff, projected, sums[0]);
  sums[1] = multiply_add(diff * bound, diff, sums[1]);
}

HL_STEP(mahalanobis_fast) { add_to_form(sums, x[0] - y[0], projected_diff(x, y), x[3]); }
HL_FINISH(mahalanobis_fast) { return root_of_form(sums); }

// The exact formula keeps its two sums in multiples of the square of a unit. The unit is stored as
// the third sum, and is a power of two that grows with the largest difference seen.
HL_FORMULA void change_unit_of_form(real* sums, real unit) {
  const real change = sums[2] * inverse_of_unit(unit);
  sums[0] = sums[0] * (change * change);
  sums[1] = sums[1] * (change * change);
  sums[2] = unit;
}
HL_STEP(mahalanobis) {
  const real diff = x[0] - y[0];
  const real projected = projected_diff(x, y);
  change_unit_of_form(sums, larger_size(sums[2], larger_size(unit_for(diff), unit_for(projected))));
  const real scale = inverse_of_unit(sums[2]);
  add_to_form(sums, diff * scale, projected * scale, x[3]);
}
HL_MERGE(merge_forms) {
  change_unit_of_form(totals, larger_size(totals[2], sums[2]));
  change_unit_of_form(sums, totals[2]);
  add_sums(totals, sums, 2, parameter);
}
HL_FINISH(mahalanobis) { return root_of_form(sums) * sums[2]; }

// One feature's contribution to a row's limit, from the terms that it adds to VI x. A feature whose
// column of VI is zero has scale 0, and its bound is the sum of the magnitudes in its row.
HL_FORMULA real part_of_limit(real value, real scale, real bound) {
  const real size = choose(scale == (real)0, value * bound, value * scale * larger(bound, (real)1));
  return magnitude(size) * HL_BY_PRECISION(0x1p-24, 0x1p-56);
}

// ---- On projected rows that overflowed, or that are far larger than their difference ----
// These take scalars. A pair is computed again from the difference of its original features if the
// exact formula is not finite, or if the distance and every feature's difference are below the
// limit stored after x's `length` values. Rounding VI x may then have lost the difference or made
// the square negative, so NaN counts as below the limit.

HL_FORMULA bool is_below_limit(const HL_GLOBAL real* x, const HL_GLOBAL real* y, i64 length) {
  for (i64 k = 0; k < length; k += kProjectedWidth) {
    if (!(fabs(x[k] - y[k]) < x[length])) return false;
  }
  return true;
}

// Whether a result of the exact formula must be replaced by project_difference.
HL_FORMULA bool needs_difference(real distance, const HL_GLOBAL real* x, const HL_GLOBAL real* y,
                                 i64 length) {
  return !isfinite(distance) || (distance < x[length] && is_below_limit(x, y, length));
}

// A scale that is out of range is stored divided by 2^kLiftedBits, and negated to mark it.
enum { kLiftedBits = 128 };

// Writes a feature's four values. If the original value cannot be recovered from the first, it
// replaces the bound, which is then not needed: the feature's difference is 0 or not finite.
HL_FORMULA void store_projected(HL_GLOBAL real* to, real value, real scale, real high, real low,
                                real bound) {
  const real scaled = scale < 0 ? (real)INFINITY : value * scale;
  to[0] = scaled;
  to[1] = high;
  to[2] = low;
  to[3] = scale == 0 || isinf(scaled) ? value : bound;
}

HL_FORMULA real original_feature(const HL_GLOBAL real* row, i64 feature, real scale) {
  const HL_GLOBAL real* own = row + feature * kProjectedWidth;
  return scale == 0 || isinf(own[0]) ? own[3] : own[0] / scale;
}

// Splits a feature's scaled difference into the result times 2^exponent. The result is not finite
// if either value is not.
HL_FORMULA real split_diff(const HL_GLOBAL real* x, const HL_GLOBAL real* y, i64 feature,
                           real scale, int* exponent) {
  const real a = original_feature(x, feature, scale);
  const real b = original_feature(y, feature, scale);
  const bool is_halved = isinf(a - b);
  *exponent = (scale == 0 ? 0 : ilogb(scale)) + (scale < 0 ? kLiftedBits : 0) + (is_halved ? 1 : 0);
  return is_halved ? a / 2 - b / 2 : a - b;
}

// The distance from the original features. `matrix` is the balanced one that projected the rows.
HL_FORMULA real project_difference(const HL_GLOBAL real* matrix, const HL_GLOBAL real* x,
                                   const HL_GLOBAL real* y, i64 features) {
  i64 same = 0;  // how many leading values are equal and finite
  while (same < features * kProjectedWidth && x[same] - y[same] == 0) ++same;
  if (same == features * kProjectedWidth) return (real)0;
  const HL_GLOBAL real* scales = matrix + (features + kScalesRow) * features;
  const HL_GLOBAL real* bounds = matrix + (features + kBoundsRow) * features;
  int exponent = 0;
  int top = -4096;  // the exponent of the largest scaled difference
  for (i64 k = 0; k < features; ++k) {
    const real diff = split_diff(x, y, k, scales[k], &exponent);
    if (!isfinite(diff) || !isfinite(bounds[k])) return (real)NAN;
    if (diff != 0 && scales[k] != 0 && ilogb(diff) + exponent > top) top = ilogb(diff) + exponent;
  }
  real square = 0;
  real bound = 0;
  for (i64 j = 0; j < features; ++j) {
    const real diff = split_diff(x, y, j, scales[j], &exponent);
    if (diff == 0) continue;
    const real own = (real)ldexp(diff, exponent - top);
    const real scale = scales[j] == 0 ? (real)1 : scales[j];
    real sum = 0;
    for (i64 k = 0; k < features; ++k) {
      if (scales[k] == 0) continue;
      const real other = split_diff(x, y, k, scales[k], &exponent);
      sum += (real)ldexp(other, exponent - top) * (matrix[j * features + k] / scale);
    }
    if (sum != 0) square += own * sum;
    if (scales[j] != 0) bound += own * own * bounds[j];
  }
  const real slack = bound * (real)(sizeof(real) == 4 ? 1e-5F : 1e-12F);
  if (square < 0) return square + slack < 0 ? (real)NAN : (real)0;
  return (real)ldexp(sqrt(square), top);
}
