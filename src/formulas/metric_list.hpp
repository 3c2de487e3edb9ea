// The lists that name the metrics and their formulas. The API and every back end are generated
// from them.
#pragma once

#include "backends/plans.hpp"

// X(metric, aliases, the array that it takes, what is first done to the rows,
//   its formula without weights, and with them)
// clang-format off
#define HL_METRICS(X) \
  X(braycurtis,     "",                         weights,   kAsGiven,    contrast,      braycurtis) \
  X(canberra,       "",                         weights,   kAsGiven,    quotients,     canberra) \
  X(chebyshev,      "chebychev cheby cheb ch",  weights,   kAsGiven,    chebyshev,     chebyshev) \
  X(cityblock,      "cblock cb c manhattan l1", weights,   kAsGiven,    gaps,          cityblock) \
  X(correlation,    "co",                       weights,   kCentred,    dot,           dot) \
  X(cosine,         "cos",                      weights,   kUnitLength, dot,           dot) \
  X(dice,           "",                         weights,   kPacked,     bits,          truths) \
  X(euclidean,      "euclid eu e l2",           weights,   kAsGiven,    squares,       scaled) \
  X(hamming,        "matching hamm ha h",       weights,   kAsGiven,    hamming,       hamming) \
  X(jaccard,        "jacc ja j",                weights,   kPacked,     bits,          truths) \
  X(jensenshannon,  "js",                       nothing,   kUnitSum,    jensenshannon, jensenshannon) \
  X(mahalanobis,    "mahal mah",                matrix,    kProjected,  mahalanobis,   mahalanobis) \
  X(minkowski,      "pnorm mi m",               weights,   kAsGiven,    minkowski,     minkowski) \
  X(rogerstanimoto, "",                         weights,   kPacked,     bits,          truths) \
  X(russellrao,     "",                         weights,   kPacked,     bits,          truths) \
  X(seuclidean,     "se s",                     variances, kAsGiven,    scaled,        scaled) \
  X(sokalsneath,    "",                         weights,   kPacked,     bits,          truths) \
  X(sqeuclidean,    "sqeuclid sqe",             weights,   kAsGiven,    squares,       scaled) \
  X(yule,           "",                         weights,   kPacked,     bits,          truths)

// X(formula in metrics.h, its exact and general form, which is what paired rows use,
//   how many sums it keeps, how many values a step takes from each row, about how many operations
//   that is for each, what it does to a value on loading, how its sums merge, traits)
#define HL_FORMULAS(X) \
  X(bits,          bits,          3, 1, 6,  as_it_is,  add_counts,     kNeverRounds) \
  X(braycurtis,    braycurtis,    4, 1, 8,  as_it_is,  add_sums,       kWeighted) \
  X(canberra,      canberra,      1, 1, 16, as_it_is,  add_sums,       kWeighted) \
  X(chebyshev,     chebyshev,     1, 1, 3,  if_chosen, keep_largest,   kWeighted | kNeverRounds) \
  X(cityblock,     cityblock,     1, 1, 2,  as_it_is,  add_sums,       kWeighted) \
  X(contrast,      braycurtis,    2, 1, 4,  as_it_is,  add_sums,       kOrdinaryOnly) \
  X(cosine,        cosine,        5, 1, 20, masked,    merge_products, kWeighted | kNotForTiles) \
  X(dot,           dot,           1, 1, 1,  as_it_is,  add_sums,       0) \
  X(euclidean,     euclidean,     3, 1, 12, as_it_is,  add_sums,       kWeighted | kRootWeights) \
  X(gaps,          cityblock,     1, 1, 2,  as_it_is,  add_sums,       0) \
  X(hamming,       hamming,       2, 1, 3,  as_it_is,  add_sums,       kWeighted) \
  X(jensenshannon, jensenshannon, 1, 2, 14, as_it_is,  add_sums,       kSquared) \
  X(mahalanobis,   mahalanobis,   2, 4, 2,  as_it_is,  add_sums,       kSquared) \
  X(minkowski,     minkowski,     2, 1, 40, masked,    merge_powers,   kWeighted) \
  X(quotients,     canberra,      1, 2, 5,  lift_zero, add_sums,       kOrdinaryOnly) \
  X(scaled,        euclidean,     1, 1, 3,  as_it_is,  add_sums,       kWeighted | kRootWeights | kSquared | kOrdinaryOnly) \
  X(squares,       euclidean,     1, 1, 2,  as_it_is,  add_sums,       kSquared | kOrdinaryOnly) \
  X(truths,        truths,        4, 1, 5,  truth_of,  add_sums,       kWeighted)
// clang-format on

namespace hl {

#define HL_ENUMERATOR(name, ...) metric_##name,
enum Metric : int { HL_METRICS(HL_ENUMERATOR) };
#undef HL_ENUMERATOR

#define HL_ENUMERATOR(name, ...) name,
enum class Formula : int { HL_FORMULAS(HL_ENUMERATOR) };
#undef HL_ENUMERATOR

constexpr int kWeighted = 1;     // it reads a weight for each feature
constexpr int kRootWeights = 2;  // which is the root of the caller's
constexpr int kSquared = 4;      // it gives the square, so that knn can skip most roots
constexpr int kNeverRounds = 8;  // its sums need not be kept short
constexpr int kNotForTiles = 16;
constexpr int kOrdinaryOnly = 32;  // if a value is extreme, the exact formula takes over

struct FormulaInfo {
  const char* name;
  Formula exact;
  int sums;
  int width;
  int operations;
  const char* load;
  const char* merge;
  int traits;

  [[nodiscard]] constexpr bool has(int trait) const { return (traits & trait) != 0; }
  // Unrolling a long formula gains nothing, and overflows the instruction cache.
  [[nodiscard]] constexpr bool is_long() const { return operations >= 12; }
};

#define HL_ROW(name, exact, sums, width, operations, load, merge, traits) \
  {#name, Formula::exact, sums, width, operations, #load, #merge, traits},
inline constexpr FormulaInfo kFormulas[] = {HL_FORMULAS(HL_ROW)};
#undef HL_ROW

constexpr const FormulaInfo& info_of(Formula formula) {
  return kFormulas[static_cast<int>(formula)];
}

}  // namespace hl
