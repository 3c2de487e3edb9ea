// The lists that name the metrics and their formulas. The operations and every back end are
// generated from them.
#pragma once

#include "formulas/distance/shapes.hpp"

// X(metric, aliases, the array that it takes, what is first done to the rows,
//   its formula without weights, and with them, its case of gradients.h or `none`)
// Those with `user_rows` are graphs. formulas/expr/named.cpp has those, and the graphs from which
// any other gradient is taken.
// clang-format off
#define HL_METRICS(X) \
  X(braycurtis,     "",                         weights,   kAsGiven,    braycurtis_fast,  braycurtis_weighted_fast, braycurtis) \
  X(canberra,       "",                         weights,   kAsGiven,    canberra_fast,    canberra_weighted_fast,   canberra) \
  X(chebyshev,      "chebychev cheby cheb ch",  weights,   kAsGiven,    chebyshev,        chebyshev,                chebyshev) \
  X(chisquare,      "",                         nothing,   kAsGiven,    user_rows,        user_rows,                none) \
  X(cityblock,      "cblock cb c manhattan l1", weights,   kAsGiven,    cityblock_fast,   cityblock_weighted_fast,  cityblock) \
  X(correlation,    "co",                       weights,   kCentred,    dot,              dot,                      cosine) \
  X(cosine,         "cos",                      weights,   kUnitLength, dot,              dot,                      cosine) \
  X(dice,           "",                         weights,   kPacked,     bits,             truths,                   none) \
  X(euclidean,      "euclid eu e l2",           weights,   kAsGiven,    euclidean_fast,   seuclidean_fast,          euclidean) \
  X(hamming,        "matching hamm ha h",       weights,   kAsGiven,    hamming,          hamming,                  none) \
  X(haversine,      "",                         nothing,   kAsGiven,    user_rows,        user_rows,                none) \
  X(hellinger,      "",                         nothing,   kAsGiven,    user_rows,        user_rows,                none) \
  X(jaccard,        "jacc ja j",                weights,   kPacked,     bits,             truths,                   none) \
  X(jensenshannon,  "js",                       nothing,   kUnitSum,    jensenshannon,    jensenshannon,            none) \
  X(kullback_leibler, "",                       nothing,   kAsGiven,    user_rows,        user_rows,                none) \
  X(mahalanobis,    "mahal mah",                matrix,    kProjected,  mahalanobis_fast, mahalanobis_fast,         euclidean) \
  X(minkowski,      "pnorm mi m",               weights,   kAsGiven,    minkowski_fast,   minkowski_fast,           minkowski) \
  X(nan_euclidean,  "",                         nothing,   kAsGiven,    user_rows,        user_rows,                none) \
  X(neg_inner_product, "",                      nothing,   kAsGiven,    inner_fast,       inner_fast,               cosine) \
  X(rogerstanimoto, "",                         weights,   kPacked,     bits,             truths,                   none) \
  X(russellrao,     "",                         weights,   kPacked,     bits,             truths,                   none) \
  X(seuclidean,     "se s",                     variances, kAsGiven,    seuclidean_fast,  seuclidean_fast,          euclidean) \
  X(sokalsneath,    "",                         weights,   kPacked,     bits,             truths,                   none) \
  X(sqeuclidean,    "sqeuclid sqe",             weights,   kAsGiven,    euclidean_fast,   seuclidean_fast,          euclidean) \
  X(yule,           "",                         weights,   kPacked,     bits,             truths,                   none)

// X(formula, its exact form, which paired rows use and which repairs the pairs that fail a check,
//   the form that the tiles use if a value is extreme,
//   how many sums it keeps, how many values a step takes from each row, about how many operations
//   that is for each, what it does to a value on loading, how its sums merge, traits)
#define HL_FORMULAS(X) \
  X(bits,                     bits,                bits,                     3, 1, 6,  as_it_is,        add_counts,         kNeverRounds | kReadsBits) \
  X(braycurtis,               braycurtis,          braycurtis,               4, 1, 8,  as_it_is,        add_sums,           kNotForTiles) \
  X(braycurtis_fast,          braycurtis,          braycurtis_weighted_fast, 2, 1, 4,  as_it_is,        add_sums,           0) \
  X(braycurtis_weighted,      braycurtis_weighted, braycurtis_weighted,      6, 1, 40, as_it_is,        add_sums,           kWeighted | kNotForTiles) \
  X(braycurtis_weighted_fast, braycurtis_weighted, braycurtis_weighted_fast, 2, 1, 4,  as_it_is,        add_sums,           kWeighted | kChecked) \
  X(canberra,                 canberra,            canberra,                 1, 1, 16, as_it_is,        add_sums,           kNotForTiles) \
  X(canberra_fast,            canberra,            canberra_weighted_fast,   1, 2, 5,  lift_zero,       add_sums,           0) \
  X(canberra_weighted,        canberra_weighted,   canberra_weighted,        2, 1, 24, as_it_is,        add_sums,           kWeighted | kNotForTiles) \
  X(canberra_weighted_fast,   canberra_weighted,   canberra_weighted_fast,   1, 1, 8,  lift_subnormals, add_sums,           kWeighted | kChecked) \
  X(chebyshev,                chebyshev,           chebyshev,                1, 1, 3,  if_chosen,       keep_largest,       kWeighted | kNeverRounds | kForTrees) \
  X(chord,                    chord,               chord,                    1, 1, 2,  as_it_is,        add_sums,           kNotForTiles) \
  X(cityblock,                cityblock,           cityblock,                2, 1, 16, as_it_is,        add_sums,           kWeighted | kNotForTiles) \
  X(cityblock_fast,           cityblock_fast,      cityblock_fast,           1, 1, 2,  as_it_is,        add_sums,           kForTrees) \
  X(cityblock_weighted_fast,  cityblock,           cityblock_weighted_fast,  1, 1, 2,  as_it_is,        add_sums,           kWeighted | kChecked | kForTrees) \
  X(cosine,                   cosine,              cosine,                   5, 1, 20, masked,          merge_products,     kWeighted | kCancels | kNotForTiles) \
  X(cubes,                    minkowski,           cubes,                    1, 1, 3,  as_it_is,        add_sums,           kChecked | kAlwaysChecked | kForTrees) \
  X(differing_bits,           differing_bits,      differing_bits,           1, 1, 3,  as_it_is,        add_counts,         kNeverRounds | kReadsBits) \
  X(dot,                      chord,               dot,                      1, 1, 1,  as_it_is,        add_sums,           kCancels | kForProducts) \
  X(euclidean,                euclidean,           euclidean,                3, 1, 12, as_it_is,        add_sums,           kWeighted | kRootWeights | kNotForTiles) \
  X(euclidean_checked,        euclidean,           euclidean_checked,        1, 1, 2,  as_it_is,        add_sums,           kChecked | kForTrees | kForProducts) \
  X(euclidean_fast,           euclidean,           euclidean_checked,        1, 1, 2,  as_it_is,        add_sums,           kSquared | kForTrees | kForProducts) \
  X(hamming,                  hamming,             hamming,                  2, 1, 3,  as_it_is,        add_sums,           kWeighted) \
  X(hamming_int64,            hamming_int64,       hamming_int64,            2, 1, 3,  as_it_is,        add_sums,           kWeighted | kFloat64Only) \
  X(inner,                    inner,               inner,                    3, 1, 15, as_it_is,        add_sums,           kNotForTiles) \
  X(inner_fast,               inner,               inner_fast,               1, 1, 1,  as_it_is,        add_sums,           kChecked | kForProducts) \
  X(jensenshannon,            jensenshannon,       jensenshannon,            1, 2, 14, as_it_is,        add_sums,           kSquared) \
  X(mahalanobis,              mahalanobis,         mahalanobis,              3, 4, 5,  as_it_is,        merge_forms,        kNotForTiles) \
  X(mahalanobis_fast,         mahalanobis,         mahalanobis_fast,         2, 4, 2,  as_it_is,        add_sums,           kChecked) \
  X(minkowski,                minkowski,           minkowski,                2, 1, 50, masked,          merge_wide_powers,  kWeighted | kNotForTiles) \
  X(minkowski_fast,           minkowski,           minkowski_fast,           2, 1, 40, masked,          merge_powers,       kWeighted | kChecked | kForTrees) \
  X(minkowski_small_p,        minkowski_small_p,   minkowski_small_p,        3, 1, 70, masked,          merge_split_powers, kWeighted | kFloat64Only) \
  X(seuclidean,               seuclidean,          seuclidean,               3, 1, 16, as_it_is,        add_sums,           kWeighted | kRootWeights | kNotForTiles) \
  X(seuclidean_checked,       seuclidean,          seuclidean_checked,       1, 1, 3,  as_it_is,        add_sums,           kWeighted | kRootWeights | kChecked | kForTrees | kForProducts) \
  X(seuclidean_fast,          seuclidean,          seuclidean_checked,       1, 1, 3,  as_it_is,        add_sums,           kWeighted | kRootWeights | kSquared | kForTrees | kForProducts) \
  X(truths,                   truths,              truths,                   4, 1, 5,  truth_of,        add_sums,           kWeighted) \
  X(whitened,                 whitened,            whitened,                 1, 1, 2,  as_it_is,        add_sums,           kSquared | kFloat64Only | kHasLimits | kForProducts) \
  X(whole_powers,             minkowski,           whole_powers,             1, 1, 9,  masked,          add_sums,           kWeighted | kChecked | kAlwaysChecked | kForTrees)

// The same for the shapes that the engines have for a graph (formulas/expr/metric.hpp).
#define HL_USER_FORMULAS(X) \
  X(user_short,   user_rows, user_short,   1, 1, 11, as_it_is, add_sums, kIsUsers) \
  X(user_of_one,  user_rows, user_of_one,  4, 1, 12, as_it_is, add_sums, kIsUsers) \
  X(user_of_two,  user_rows, user_of_two,  4, 2, 12, as_it_is, add_sums, kIsUsers) \
  X(user_of_four, user_rows, user_of_four, 4, 4, 12, as_it_is, add_sums, kIsUsers) \
  X(user_rows,    user_rows, user_rows,    1, 1, 12, as_it_is, add_sums, kIsUsers | kNotForTiles)

// The cases of gradients.h.
#define HL_GRADIENTS(X) X(braycurtis) X(canberra) X(chebyshev) X(cityblock) X(cosine) X(euclidean) X(minkowski)
// clang-format on

namespace hl {

#define HL_ENUMERATOR(name, ...) metric_##name,
enum Metric : int { HL_METRICS(HL_ENUMERATOR) metric_formula };
#undef HL_ENUMERATOR

#define HL_ENUMERATOR(name, ...) name,
enum class Formula : int { HL_FORMULAS(HL_ENUMERATOR) HL_USER_FORMULAS(HL_ENUMERATOR) };
#undef HL_ENUMERATOR

#define HL_ENUMERATOR(name) gradient_##name,
enum Gradient : int { gradient_none, HL_GRADIENTS(HL_ENUMERATOR) };
#undef HL_ENUMERATOR

// Calls visitor(G{}), where G::value is the gradient.
template <class Visitor>
void visit_gradient(i64 gradient, const Visitor& visitor) {
#define HL_CASE(name) \
  if (gradient == gradient_##name) visitor(std::integral_constant<int, gradient_##name>{});
  HL_GRADIENTS(HL_CASE)
#undef HL_CASE
}

constexpr int kWeighted = 1;     // it reads a weight for each feature
constexpr int kRootWeights = 2;  // which is the root of the caller's
constexpr int kSquared = 4;      // it gives the square, so that knn can skip most roots
constexpr int kNeverRounds = 8;  // its sums need not be kept short
constexpr int kNotForTiles = 16;
constexpr int kFloat64Only = 32;
// The checks. A pair that fails one is computed again, alone. The first two never go with kSquared.
constexpr int kChecked = 64;     // if any value is extreme, results must pass out_of_range
constexpr int kCancels = 128;    // results must pass cancellation
constexpr int kHasLimits = 256;  // results must reach the limit that their row of x carries
// Its rows and results are always of dtype `real`, so the tiles need no code to convert them.
constexpr int kReadsBits = 512;
constexpr int kAlwaysChecked = 1024;  // it can leave the range on values that are not extreme
// No distance shrinks as a feature's difference grows, so a box's nearest point bounds its rows.
constexpr int kForTrees = 2048;
constexpr int kForProducts = 4096;  // it follows from the inner products of the rows
constexpr int kIsUsers = 8192;      // it stands for Measure::user

struct FormulaInfo {
  const char* name;
  Formula exact;
  Formula if_extreme;
  int sums;
  int width;
  int operations;
  int traits;
  const char* load;
  const char* merge;

  [[nodiscard]] constexpr bool has(int trait) const { return (traits & trait) != 0; }
  // Unrolling a long formula gains nothing, and overflows the instruction cache.
  [[nodiscard]] constexpr bool is_long() const { return operations >= 12; }
};

#define HL_ROW(name, exact, if_extreme, sums, width, operations, load, merge, traits) \
  {#name, Formula::exact, Formula::if_extreme, sums, width, operations, traits, #load, #merge},
inline constexpr FormulaInfo kFormulas[] = {HL_FORMULAS(HL_ROW) HL_USER_FORMULAS(HL_ROW)};
#undef HL_ROW

constexpr const FormulaInfo& info_of(Formula formula) {
  return kFormulas[static_cast<int>(formula)];
}

// The bytes of a row that a formula reads, unless the row is projected.
inline i64 read_bytes(Formula formula, i64 features, hl_dtype dtype) {
  if (info_of(formula).width == kProjectedWidth) return (features + 1) * size_of(dtype);
  return (info_of(formula).has(kHasLimits) ? limit_place(features) + 1 : features) * size_of(dtype);
}

// Whether the tiles must first look for extreme values.
constexpr bool needs_scan(Formula formula) {
  return info_of(info_of(formula).if_extreme).has(kChecked) &&
         !info_of(formula).has(kAlwaysChecked);
}

}  // namespace hl
