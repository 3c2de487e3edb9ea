// The bounds by which a screen discards rows. Rows are centred, scaled and rounded to 16 bits, and
// the inner product p of two such rows is then quick to find. Let H be half the squared distance of
// the scaled rows, or minus their inner product under neg_inner_product. Each row has two margins:
//
//   least(x) + least(y) - p <= sqrt(stretch) H      H <= sqrt(stretch) (most(x) + most(y) - p)
//
// Rounding moves a row by its residual e, and so a distance by at most e(x) + e(y). Since
// (a + b)^2 <= (1 + t) a^2 + (1 + 1 / t) b^2, with t = 2^-10, that error parts into the stretch and
// a term for each row. So a huge row widens only its own margins. For an inner product the error is
// at most e(x) |y| + |x| e(y) + e(x) e(y), which parts in the same way. The constants also cover
// the rounding of the centring, of these formulas, and of the ordinary formula that ranks the rows.

typedef struct Margins {
  float least;
  float most;
} Margins;

// The centre is the median of this many rows, so that outliers do not move it.
enum { kCentreRows = 31 };

// The largest power of two by which rows are scaled, either way. Within it, no distance that the
// margins tell apart underflows or overflows.
HL_FUNCTION int most_scaling(bool gives_float32) { return gives_float32 ? 32 : 400; }

HL_FUNCTION bool is_inner(i64 metric) { return metric == metric_neg_inner_product; }
HL_FUNCTION bool is_angular(i64 metric) {
  return metric == metric_cosine || metric == metric_correlation;
}
HL_FUNCTION float stretch_of(i64 metric) { return is_inner(metric) ? 1.0F : 1.0021F; }

// `norm` and `residual` are the squared lengths of the rounded row and of its error. `summing`
// bounds the error of p, as a share of the two norms. `floor` is the ranking's absolute error.
// A row that overflowed is never discarded. One with NaN always is, since its distances come last.
HL_FUNCTION Margins margins_of(i64 metric, float norm, float residual, float summing, float floor,
                               bool has_nan) {
  const float slack = norm * (summing + (is_inner(metric) ? 0x1.2p-13F : 0x1p-20F)) +
                      residual * (is_inner(metric) ? 2200.0F : 1100.0F) + (floor + 0x1p-30F);
  const float middle = is_inner(metric) ? 0.0F : norm * 0.5F;
  const bool is_bounded = slack + norm < 0x1p100F && !has_nan;
  const Margins margins = {is_bounded ? middle - slack
                           : has_nan  ? INFINITY
                                      : -INFINITY,
                           is_bounded ? middle + slack : INFINITY};
  return margins;
}

// A row can be as near as H only if p - least(y) is above this.
HL_FUNCTION float threshold_for(i64 metric, Margins query, float half_square) {
  return query.least - stretch_of(metric) * half_square;
}

// H for a distance, where the query and the data were multiplied by these scales. It takes scalars.
HL_FORMULA real scaled_distance(i64 metric, real distance, real query_scale, real data_scale) {
  if (is_inner(metric) || is_angular(metric)) return distance * query_scale * data_scale;
  return distance * query_scale *
         (metric == metric_sqeuclidean ? data_scale : distance * data_scale) / 2;
}

// The absolute error of 1 - cos, for each of its rows.
HL_FUNCTION float angular_floor(bool gives_float32) { return gives_float32 ? 1e-5F : 1e-12F; }
